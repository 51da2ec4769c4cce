"""The one way from a request to a deployment: lock, select, and sync, which installs, verifies and switches.

A front end in api/ reads flags, a project, a lock or a .NET build into an Order, and names the folder. Each step
returns its findings.
"""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from tfenv.deployer import lock_step
from tfenv.deployer.attempts import attempt
from tfenv.deployer.lock_step import Locked
from tfenv.deployer.options import DeployOptions, DeployResult
from tfenv.deployer.order import Order
from tfenv.deployer.preconditions import check_preconditions
from tfenv.deployer.runtimes import Wanted, find_existing, verify_runtimes
from tfenv.deployer.targets import described_target, target_of
from tfenv.deployer.update import Destination, FolderUpdate, deployed_lock, updating
from tfenv.errors import Exit, TfenvError, disk_errors
from tfenv.findings import Command, Finding, Fix, Severity, command_line, error, info, warning
from tfenv.host.model import Target
from tfenv.profiles.model import Build
from tfenv.request.model import ParsedRequest
from tfenv.resolver.locking.freshness import why_outdated
from tfenv.resolver.locking.selection import covers, runtimes_for, suits, system_error
from tfenv.runtime.manifest import Runtime, repair_command
from tfenv.runtime.selection import Machine
from tfenv.storage.folder import existing_manifest
from tfenv.storage.lockfile import SHARED_FORMAT, Lock, LockedRuntime
from tfenv.util.drafts import Rewrite
from tfenv.util.wording import listing

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Selected:
    """What one machine is to get."""

    request: ParsedRequest
    lock: Lock  # for this one deployment, with only that machine's runtimes
    findings: tuple[Finding, ...]
    rewrites: tuple[Rewrite, ...]  # of the project's files, which change with the switch or not at all


@disk_errors()
def deploy(order: Order, destination: Destination, rewrites: Sequence[Rewrite] = ()) -> DeployResult:
    """Locks, selects and syncs. If a step raises TfenvError, the folder and the project are as they were."""
    deployed = deployed_lock(destination.folder, existing_manifest(destination.folder, destination.arguments))
    check_builds = partial(check_preconditions, destination.folder, order.options, order.machine, order.request)

    def all_steps(order: Order) -> DeployResult:
        selected = lock_and_select(order, deployed, check_builds)
        selected = replace(selected, rewrites=(*rewrites, *selected.rewrites))
        return sync(selected, replace(destination, on_misses=order.on_misses), order.options, order.machine)

    return attempt(order, deployed, all_steps)


def lock_and_select(
    order: Order, deployed: Lock | None, check_builds: Callable[[Sequence[Build]], None] | None = None
) -> Selected:
    """The first two steps, which change nothing. A .NET build chooses its folder by their result."""
    locked = lock(order, deployed, check_builds)
    runtimes, of_selection = select(order, locked)
    rewrites = order.lock_file.rewrites(locked.lock) if order.follows_shared_lock else ()
    of_lock_file = _lock_updated(order) if rewrites else _lock_replaced(order, deployed, locked.lock)
    findings = (*order.request.notes, *locked.findings, *of_lock_file, *of_selection)
    return Selected(locked.request, Lock.of(locked.request.for_storage(), runtimes), findings, rewrites)


def lock(order: Order, deployed: Lock | None, check_builds: Callable[[Sequence[Build]], None] | None = None) -> Locked:
    """Step 1: names every file. A new lock keeps the versions of the earlier one, and of what is `deployed`."""
    if order.options.locked:
        return lock_step.insist(order, described_target(order.request.target) or order.machine.system)
    target = target_of(order.request, order.machine)
    if order.scope and order.follows_shared_lock:
        return lock_step.keep_or_update(order, order.scope, target, deployed)
    return lock_step.lock_for_machine(order, target, deployed, check_builds)


def select(order: Order, locked: Locked) -> tuple[tuple[LockedRuntime, ...], list[Finding]]:
    """Step 2: the runtimes that the machine takes from the lock. Raises TfenvError if none runs on it."""
    runtimes = locked.lock.runtimes
    if locked.lock.schema < SHARED_FORMAT and not order.follows_shared_lock:
        return runtimes, []  # a lock for one deployment leaves nothing to choose
    # A lock's own request may have variables that choose cards, or ask for the CPU alone, which spares the probes.
    target = target_of(replace(locked.request, target=order.request.target), order.machine)
    planner = order.planner(locked.request)
    selected = runtimes_for(runtimes, locked.request, target)
    findings = []
    if not any(suits(each, target) for each in selected):
        planner.best(target)  # where no build at all fits, the resolver says why
        raise TfenvError(_lacks_machine(selected, target), Exit.PROBLEM)
    if target.gpus and not covers(runtimes, locked.request, target):
        findings.append(replace(_lacks_machine(selected, target), severity=Severity.WARNING))
    elif plan := planner.best_or_none(target):
        findings += planner.like(plan, [selected[0].build]).findings
    log.info("this machine takes %s from the lock", listing(each.build.label for each in selected))
    reasons = ("The lock says exactly which files to install.",)
    return tuple(replace(each, build=replace(each.build, reasons=reasons)) for each in selected), findings


def sync(selected: Selected, destination: Destination, options: DeployOptions, machine: Machine) -> DeployResult:
    """Step 3: keeps the runtimes that are intact, installs the others, verifies them, and switches the folder."""
    lock = selected.lock
    check_preconditions(destination.folder, options, machine, None, [locked.build for locked in lock.runtimes])
    with updating(destination, options, machine, selected.request) as update:
        wanted = [find_existing(update, locked, lock.slim) for locked in lock.runtimes]
        is_repair = any(each.is_repair for each in wanted)
        missing = [each.locked for each in wanted if each.existing is None]
        download_bytes = _download_size(update, missing, lock.slim)
        changes = update.changes(lock)
        findings = [*update.left_over, *selected.findings, *(finding for each in wanted for finding in each.findings)]
        findings = list(dict.fromkeys([*findings, *_on_installing(update, lock, missing, is_repair)]))
        if missing or changes or options.dry_run:
            options.progress.changing(changes)
            options.progress.planned(lock, download_bytes, tuple(findings))
        if options.dry_run:
            changed = bool(changes) or not all(each.is_up_to_date for each in wanted)
            return DeployResult(update.folder, (), lock, changed, download_bytes, tuple(findings), changes)
        runtimes, of_runtimes = _install_and_verify(update, selected.request, wanted, download_bytes)
        result = update.switch_to(runtimes, lock, [*findings, *of_runtimes], selected.rewrites, is_repair=is_repair)
        return replace(result, download_bytes=download_bytes)


def _install_and_verify(
    update: FolderUpdate, request: ParsedRequest, wanted: Sequence[Wanted], download_bytes: int
) -> tuple[tuple[Runtime, ...], list[Finding]]:
    verify = partial(verify_runtimes, update, request, wanted)
    if all(each.is_up_to_date for each in wanted):
        return verify({})
    # Late, since a deploy with nothing to do would spend a quarter of its time on importing the installer.
    from tfenv.deployer.installing import install

    return install(update, request.for_storage(), wanted, download_bytes, verify)


def _download_size(update: FolderUpdate, missing: Sequence[LockedRuntime], slim: bool) -> int:
    if not missing:
        return 0
    from tfenv.deployer.installing import download_size

    return download_size(update, missing, slim)


def _lock_updated(order: Order) -> list[Finding]:
    saved = order.lock_file.lock
    reasons = why_outdated(saved, order.scope.request, order.scope.targets) if saved and order.scope else []
    cause = f"The reason: {reasons[0]}." if reasons else ""
    fix = "Commit it, so that everyone gets the same files."
    return [info("lock-updated", f"this writes {order.lock_file.path}", cause, fix)]


def _lock_replaced(order: Order, deployed: Lock | None, new: Lock) -> list[Finding]:
    """A warning if the folder's own lock file was changed, as `git pull` does, and is not what will be deployed."""
    file = order.lock_file
    if order.scope or order.options.upgrade or order.options.locked or file.lock is None:
        return []
    if any(other and other.digests == file.lock.digests for other in (deployed, new)):
        return []
    title = f"{file.path} is for other flags or another machine, and will be replaced"
    fix = repair_command(file.path.parent, label="To deploy that lock instead, restore it and run")
    return [warning("lock-replaced", title, "Its versions are kept where they fit.", fix)]


def _lacks_machine(selected: Sequence[LockedRuntime], target: Target) -> Finding:
    fix = Command.of("tfenv", "lock", label="To add a runtime for it, run this here")
    if problem := system_error(selected[0], target):
        return error("lock-lacks-machine", problem.title, problem.cause, fix)
    cards = listing(gpu.label for gpu in target.gpus or ())
    cause = f"It has {listing(locked.build.label for locked in selected)}."
    return error("lock-lacks-machine", f"the lock has no runtime that uses {cards}", cause, fix)


def _on_installing(
    update: FolderUpdate, lock: Lock, missing: Sequence[LockedRuntime], is_repair: bool
) -> Iterator[Finding]:
    files = {file.sha256: file for locked in missing for file in locked.files}.values()
    if names := listing(file.file.rpartition("/")[2] for file in files if not file.published_hash):
        cause = "The SHA-256 of the copy that was seen is recorded in the lock, and later deploys must match it."
        yield info("no-published-hash", f"upstream gives no hash for {names}", cause)
    if missing and update.current and not is_repair:
        yield _replacing(update, lock)


def _replacing(update: FolderUpdate, lock: Lock) -> Finding:
    labels = [runtime.label for runtime in update.current]
    title = f"this replaces {listing(labels)}"
    if labels == [locked.build.label for locked in lock.runtimes]:
        title = "this replaces the runtime with one of the same TensorFlow"
    fix: Fix = ""
    if update.options.keep_previous:
        fix = Command.of("tfenv", "rollback", update.folder, label="To go back afterwards")
    old = update.current[0]
    new = lock.runtimes[0].build
    if old.kind is new.kind and old.binding in (None, new.binding):
        return info("replacing", title, fix=fix)
    flags = command_line(*old.arguments) or "no flags"
    return warning("replacing", title, f"That was deployed with {flags}; an app built for it may not run on this.", fix)
