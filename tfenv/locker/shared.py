"""One lock for several platforms and machines."""

from collections.abc import Sequence
from dataclasses import fields, replace

from packaging.version import Version

from tfenv.findings import Finding
from tfenv.host.model import Target
from tfenv.locker.locking import Locker
from tfenv.locker.planning import Planner, is_windows_gpu
from tfenv.locker.search import Found, Search, passing_over_conflicts
from tfenv.locker.selection import covers
from tfenv.profiles.model import Source
from tfenv.resolver.plan import Plan
from tfenv.runtime.request import check_env
from tfenv.storage.lockfile import Lock, LockedRuntime


def lock_targets(
    planner: Planner, locker: Locker, targets: Sequence[Target], machines: Sequence[Target]
) -> tuple[Lock, list[Finding]]:
    """Locks each target, and then whatever else the machines need."""
    check_env(planner.request.env)
    plans = planner.aligned(planner.for_targets(targets, machines), locker.earlier)
    found = _lock_alike(planner, locker, plans)
    runtimes = _with_one_version_each(locker, found)
    lock = Lock.shared(planner.request, [deciding_facts(target) for target in targets], (), runtimes)
    for machine in machines:
        lock = cover_machine(planner, locker, lock, machine)
    findings = [finding for each in found for finding in each.plan.findings]
    return lock, list(dict.fromkeys([*findings, *locker.notes_on(lock.runtimes)]))


def cover_machine(planner: Planner, locker: Locker, lock: Lock, machine: Target) -> Lock:
    """The lock with more runtimes if the machine needs them, as one with a GPU may. The others stay as they are."""
    if covers(lock.runtimes, planner.request.build, machine):
        return lock
    plan = planner.best_or_none(machine)
    if plan is None:
        return lock  # its own deploy says why
    on_platform = [locked.build for locked in lock.runtimes if locked.platform == machine.platform]
    plan = planner.like(plan, [*on_platform, *locker.earlier.builds_for(machine.platform)])
    digests = {locked.digest for locked in lock.runtimes}
    found = Search(planner, locker.beside(lock.runtimes)).lock(plan)
    own = [locked for locked in found.runtimes if locked.digest not in digests]
    if not own:
        return lock
    machines = (*lock.machines, deciding_facts(machine))
    return Lock.shared(planner.request, lock.targets, machines, (*lock.runtimes, *own))


def deciding_facts(machine: Target) -> Target:
    """What builds are chosen by, without what would tell one machine from another of its kind."""
    gpus = machine.gpus and tuple(dict.fromkeys(replace(gpu, uuid=None) for gpu in machine.gpus if gpu.usable))
    facts = {field.name: getattr(machine, field.name) for field in fields(Target)}
    return replace(Target(**facts), gpus=gpus)


def _lock_alike(planner: Planner, locker: Locker, plans: Sequence[Plan]) -> list[Found]:
    """Where one platform has to search, the others take the release and the Python that it finds, if they can."""
    found: list[Found] = []
    leaders: list[LockedRuntime] = []
    for plan in plans:
        if not _is_kept(locker, plan):
            plan = planner.like(plan, [locked.build for locked in leaders])
        result = Search(planner, locker.beside(_runtimes(found))).lock(plan)
        found.append(result)
        if result.plan.runtimes != plan.runtimes and not is_windows_gpu(plan):
            leaders = [result.runtimes[0]]
    return [_following(planner, locker, each, leaders) for each in found]


def _following(planner: Planner, locker: Locker, found: Found, leaders: Sequence[LockedRuntime]) -> Found:
    plan = planner.like(found.plan, [locked.build for locked in leaders])
    if plan is not found.plan and not _is_kept(locker, found.plan):
        with passing_over_conflicts(locker):
            return Search(planner, locker.beside(leaders)).exactly(plan)
    return found


def _is_kept(locker: Locker, plan: Plan) -> bool:
    return locker.earlier.same_build(plan.runtimes[0], plan.target) is not None


def _runtimes(found: Sequence[Found]) -> list[LockedRuntime]:
    return [locked for each in found for locked in each.runtimes]


def _with_one_version_each(locker: Locker, found: Sequence[Found]) -> list[LockedRuntime]:
    """Where one platform needs an older version of a package, the others are asked to take that too."""
    runtimes = _runtimes(found)
    return [_at_oldest(locker, locked, each.plan.target, runtimes) for each in found for locked in each.runtimes]


def _at_oldest(
    locker: Locker, locked: LockedRuntime, target: Target, runtimes: Sequence[LockedRuntime]
) -> LockedRuntime:
    if locker.earlier.same_build(locked.build, target):
        return locked
    peers = [other for other in runtimes if other.tensorflow == locked.tensorflow]
    wheels = [file for peer in peers for file in peer.from_source(Source.WHEEL)]
    oldest = {file.name: file for file in sorted(wheels, key=lambda file: Version(file.version), reverse=True)}
    # A version that this platform was locked at stays, though one that was added later could not take it.
    settled = locker.earlier.versions_on(locked.platform)
    oldest |= {file.name: file for file in locked.from_source(Source.WHEEL) if (file.name, file.version) in settled}
    if all(file.version == oldest[file.name].version for file in locked.from_source(Source.WHEEL)):
        return locked
    return locker.solve(locked.build, target, [*locked.from_source(Source.CONDA), *oldest.values()])
