"""Locks a plan or, where the other requirements rule it out, the best release and Python that they allow."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from tfenv.errors import TfenvError
from tfenv.findings import info
from tfenv.locker.clash import clash, is_unknown_package
from tfenv.locker.companion_notes import strays
from tfenv.locker.holds import is_conflict
from tfenv.locker.locking import Locker
from tfenv.locker.pairs import MOST_TRIES, Sieve, catalog_badness, is_no_solution, ranked
from tfenv.locker.planning import Planner
from tfenv.profiles import catalog, companions
from tfenv.resolver.pins import Pins
from tfenv.resolver.plan import Build, Plan
from tfenv.runtime.request import check_env
from tfenv.sources.model import WheelForAnotherPython
from tfenv.storage.lockfile import Lock, LockedRuntime
from tfenv.util.versions import minor
from tfenv.util.wording import listing

_TRIES_FOR_COMPANIONS = 3


@dataclass(frozen=True)
class Found:
    plan: Plan
    runtimes: tuple[LockedRuntime, ...]


def lock_plan(planner: Planner, locker: Locker, plan: Plan) -> tuple[Lock, Plan]:
    """Names every file for one machine. The plan that comes back is the one that was locked, with all its findings."""
    check_env(planner.request.env)
    found = Search(planner, locker).lock(plan)
    findings = (*found.plan.findings, *locker.notes_on(found.runtimes))
    return Lock.of(planner.request, found.runtimes), replace(found.plan, findings=findings)


@dataclass(frozen=True)
class Search:
    planner: Planner
    locker: Locker

    def lock(self, plan: Plan) -> Found:
        """A plan that fits, or that an earlier lock has, costs no search."""
        try:
            found = self.exactly(plan)
        except TfenvError as problem:
            if not is_conflict(problem) or is_unknown_package(problem) or not plan.runtimes[0].python:
                raise
            found = self._search_other_pairs(plan, problem)
        return self._better_for_companions(found)

    def exactly(self, plan: Plan) -> Found:
        runtimes: list[LockedRuntime] = []
        for build in plan.runtimes:
            runtimes.append(self.locker.beside(runtimes).lock_build(build, plan.target))
        return Found(plan, tuple(runtimes))

    def _search_other_pairs(self, plan: Plan, problem: TfenvError) -> Found:
        failed = plan.runtimes[0]
        sieve = Sieve(self.locker, plan.target)
        others = [build for build in self.planner.pairs(plan) if build != failed]
        if others:
            self.locker.progress.step("Looking for a release and a Python that the requirements allow")
        builds = islice(sieve.promising(ranked(others, self._locked_release(plan))), MOST_TRIES)
        for found in self._each_that_locks(plan, builds, "the other requirements rule out", problem.finding.cause):
            return found
        if isinstance(problem, WheelForAnotherPython):  # and no pair spares the build
            try:
                return replace(self, locker=replace(self.locker, compiling=True)).exactly(plan)
            except TfenvError as failure:
                if not is_conflict(failure):
                    raise
        raise clash(self.planner, self.locker, plan, [problem, *sieve.complaints]) from problem

    def _better_for_companions(self, found: Found) -> Found:
        """The result, or another pair's if that has fewer mismatched companions.

        The solver accepts a companion that cannot be imported.
        """
        unfit = self._new_strays(found)
        if not unfit:
            return found
        builds = self._for_companions(found.plan, unfit)
        why = f"no version of {listing(unfit)} is known to work with"
        for other in self._each_that_locks(found.plan, builds, why, ""):
            if len(strays(other.runtimes[0])) < len(strays(found.runtimes[0])):
                return other
        return found

    def _new_strays(self, found: Found) -> dict[str, str]:
        """The mismatched companions that are worth a search, each with its version.

        Those that an earlier lock has with this release were searched for then. A pin of the user's may well work
        though the table has another version, so it moves no locked release.
        """
        lead = found.runtimes[0]
        earlier = [locked for locked in self.locker.earlier.runtimes if locked.tensorflow == lead.tensorflow]
        known = {entry for locked in earlier for entry in strays(locked).items()}
        unfit = {name: version for name, version in strays(lead).items() if (name, version) not in known}
        if self._locked_release(found.plan) is None:
            return unfit
        return {name: version for name, version in unfit.items() if not companions.versions_for(name, lead.tensorflow)}

    def _for_companions(self, plan: Plan, unfit: dict[str, str]) -> Iterator[Build]:
        """First other Pythons, where the table's version may only lack a wheel. Then releases that suit better."""
        lead = plan.runtimes[0]
        pins = Pins.in_build(lead)
        forced = [name for name in unfit if companions.fits(name, pins.on(name), lead.tensorflow)]
        others = [build for build in self.planner.pairs(plan) if build != lead]
        if any(_is_too_old(name, unfit[name], lead.tensorflow) for name in forced):
            yield from [build for build in others if build.tensorflow == lead.tensorflow][:_TRIES_FOR_COMPANIONS]
        lines = [*unfit, *(f"{name}=={unfit[name]}" for name in forced)]
        own = catalog_badness(lead, lines)
        better = [build for build in others if catalog_badness(build, lines) < own]
        yield from islice(Sieve(self.locker, plan.target).promising(ranked(better, None, lines)), _TRIES_FOR_COMPANIONS)

    def _each_that_locks(self, plan: Plan, builds: Iterable[Build], why: str, complaint: str) -> Iterator[Found]:
        for build in builds:
            other = self.planner.like(plan, [build])
            if (other.runtimes[0].tensorflow, other.runtimes[0].python) == (build.tensorflow, build.python):
                with passing_over_conflicts(self.locker):
                    yield self.exactly(_explained(other, plan, why, complaint))

    def _locked_release(self, plan: Plan) -> str | None:
        """The plan's minor release if an earlier lock has it. That stays if another Python is enough."""
        release = plan.runtimes[0].tensorflow
        if any(build.tensorflow == release for build in self.locker.earlier.builds_for(plan.target.platform)):
            return minor(release)
        return None


@contextlib.contextmanager
def passing_over_conflicts(locker: Locker) -> Iterator[None]:
    try:
        yield
    except TfenvError as problem:
        if not is_no_solution(problem, locker):
            raise


def _is_too_old(name: str, version: str, tensorflow: str) -> bool:
    return catalog.matches(version, companions.ceiling(companions.versions_for(name, tensorflow) or ""))


def _explained(plan: Plan, instead_of: Plan, why: str, complaint: str) -> Plan:
    cause = f"It is the best that fits: {why} {_pair(instead_of.runtimes)}."
    title = f"the requirements lead to {_pair(plan.runtimes)}"
    note = info("pair-searched", title, cause, evidence=filter(None, [complaint]))
    runtimes = tuple(replace(build, reasons=(cause,)) for build in plan.runtimes)
    return replace(plan, runtimes=runtimes, findings=(*plan.findings, note))


def _pair(builds: Sequence[Build]) -> str:
    return f"TensorFlow {builds[0].tensorflow} on Python {builds[0].python}"
