"""Where no release and Python fit: which requirements clash, and the smallest changes that the solver accepts."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import cast

from tfenv.errors import TfenvError
from tfenv.host.model import Target
from tfenv.profiles import catalog
from tfenv.request.changes import suggest
from tfenv.request.model import ParsedRequest
from tfenv.request.requirements import Requirement, is_tensorflow, parse_line
from tfenv.resolver.alternatives import for_any_release, release_label
from tfenv.resolver.locking.companions import is_named, wheel_versions
from tfenv.resolver.locking.locker import Locker
from tfenv.resolver.locking.pairs import try_request
from tfenv.resolver.locking.planner import Planner
from tfenv.resolver.plan import Plan
from tfenv.util.credentials import redact
from tfenv.util.package_lines import Origin, without_hashes
from tfenv.util.versions import minor
from tfenv.util.wording import listing

_MOST_SUSPECTS = 4  # each costs a search of its own
_MOST_ROUNDS = 6
_UNKNOWN = re.compile(r"was not found in the (package registry|provided package locations)")  # uv's words


@dataclass(frozen=True)
class _Remedy:
    party: str  # what it gives up, as the user wrote it
    label: str
    request: ParsedRequest


def is_unknown_package(problem: TfenvError) -> bool:
    """No release or Python helps with a name that no index has."""
    return _UNKNOWN.search(problem.finding.cause) is not None


def yielding(request: ParsedRequest, problem: TfenvError) -> list[Requirement]:
    """The lines that a failure names and that a deploy may change unasked: dispensable ones, and loose pins."""
    finding = problem.finding
    loose = (request.code.loose_pins if request.code else frozenset()) - set(request.inferred.lifted)
    lines = [line for line in request.other_lines if line.package in request.dispensable | loose and not line.location]
    # Without its own line, a dependency of TensorFlow would be there all the same.
    lines = [line for line in lines if line.specifier or line.package not in catalog.verified_names()]
    if not finding.subject:
        return [line for line in lines if is_named(line.package, finding.cause)]
    dependents = cast(list[str], problem.details.get("needed_by", []))  # of the package whose build failed
    own = [line for line in lines if line.package == finding.subject]
    return own or [line for line in lines if line.package in dependents]


def conflict_error(planner: Planner, locker: Locker, plan: Plan, complaints: Sequence[TfenvError]) -> TfenvError:
    """The error for a plan that failed with the first of the complaints, while all other pairs did with the rest."""
    request = planner.request
    suspects = _suspects(request, complaints)
    if not suspects or locker.network.offline or yielding(request, complaints[0]):
        return complaints[0]
    locker.progress.step("Looking for the smallest change that fits")
    trials = _Trials(request, plan.target, locker)
    remedies = list(trials.single_changes(suspects[:_MOST_SUSPECTS], plan.runtimes[0].tensorflow))
    parties = [remedy.party for remedy in remedies]
    if len(parties) < 2:
        parties = list(dict.fromkeys([*parties, *map(_shown, suspects), _release_in_words(request)]))[:2]
    remedies = remedies or list(trials.many_changes(suspects))
    commands = [suggest(request, remedy.request, planner.prefix, remedy.label) for remedy in remedies]
    finding = replace(complaints[0].finding, title=f"{listing(parties)} cannot be installed together")
    if commands:
        finding = finding.with_fix(commands, aligned=True)
    return TfenvError(finding, complaints[0].status, {"clash": parties})


@dataclass(frozen=True)
class _Trials:
    request: ParsedRequest
    target: Target
    locker: Locker

    def single_changes(self, suspects: Sequence[Requirement], release: str) -> Iterator[_Remedy]:
        """The single changes that fit, smallest first. What ends the conflict by giving way is a party to it."""
        yield from self._another_python()
        for line in suspects:
            yield from self._other_versions([line])
        yield from self._another_release(release)

    def many_changes(self, suspects: Sequence[Requirement]) -> Iterator[_Remedy]:
        """Loosens each line that the solver complains of, until it has no complaint."""
        lines = list(suspects)
        for _ in range(_MOST_ROUNDS):
            loose = _loosened(self.request, lines, {})
            trial = try_request(loose, self.target, self.locker)
            if trial.locked:
                yield self._remedy(lines, wheel_versions(trial.locked))
                return
            more = [line for line in _suspects(self.request, trial.complaints) if line not in lines]
            if not more:
                return
            lines += more

    def _another_python(self) -> Iterator[_Remedy]:
        python = self.request.python
        if not python:
            return
        if locked := try_request(replace(self.request, python=None), self.target, self.locker).locked:
            other = replace(self.request, python=locked.build.python)
            yield _Remedy(f"Python {python}", f"With Python {locked.build.python}", other)

    def _other_versions(self, lines: Sequence[Requirement]) -> Iterator[_Remedy]:
        if locked := try_request(_loosened(self.request, lines, {}), self.target, self.locker).locked:
            yield self._remedy(lines, wheel_versions(locked))

    def _another_release(self, release: str) -> Iterator[_Remedy]:
        unpinned = for_any_release(self.request)
        if unpinned == self.request:
            return
        if locked := try_request(unpinned, self.target, self.locker, near=release).locked:
            other = replace(unpinned, tensorflow=minor(locked.build.tensorflow))
            label = release_label(f"With TensorFlow {other.tensorflow}", self.request, other)
            yield _Remedy(_release_in_words(self.request), label, other)

    def _remedy(self, lines: Sequence[Requirement], versions: dict[str, str]) -> _Remedy:
        changes = [_describe_change(line, versions) for line in lines if not _stays(line, versions)]
        label = listing(changes)
        request = _loosened(self.request, lines, versions)
        return _Remedy(_shown(lines[0]), label[:1].upper() + label[1:], request)


def _suspects(request: ParsedRequest, complaints: Sequence[TfenvError]) -> list[Requirement]:
    """The user's lines that the solver names, those with a version first."""
    lines = [line for line in (*request.packages, *request.constraints) if line.package and not is_tensorflow(line)]
    named = [line for problem in complaints for line in lines if is_named(line.package, problem.finding.cause)]
    return sorted(dict.fromkeys(named), key=lambda line: not line.specifier)


def _loosened(request: ParsedRequest, lines: Sequence[Requirement], versions: dict[str, str]) -> ParsedRequest:
    replacements = {line: _replacement(line, versions) for line in lines}

    def changed(old: Sequence[Requirement]) -> tuple[Requirement, ...]:
        return tuple(dict.fromkeys(filter(None, (replacements.get(line, line) for line in old))))

    return replace(request, packages=changed(request.packages), constraints=changed(request.constraints))


def _replacement(line: Requirement, versions: dict[str, str]) -> Requirement | None:
    """The line at the version that was found, or else at any. A line that limits no version can only be dropped."""
    if line.origin is not Origin.INDEX or not line.specifier:
        return None
    if _stays(line, versions):
        return line
    specifier = f"=={versions[line.package]}" if line.package in versions else ""
    return parse_line(str(replace(line, specifier=specifier, hashes=())))


def _stays(line: Requirement, versions: dict[str, str]) -> bool:
    version = versions.get(line.package)
    return bool(version and line.specifier and catalog.matches(version, line.specifier))


def _describe_change(line: Requirement, versions: dict[str, str]) -> str:
    if replacement := _replacement(line, versions):
        return f"with {replacement.text}"
    return f"without {_shown(line)}"


def _shown(line: Requirement) -> str:
    return redact(without_hashes(line.text))


def _release_in_words(request: ParsedRequest) -> str:
    return f"TensorFlow {catalog.describe_specifier(request.specifier)}".strip()
