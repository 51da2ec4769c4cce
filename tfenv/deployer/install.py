"""Brings a folder to what a lock says: keeps the runtimes that are intact, and builds or rewires the others."""

import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace

from tfenv.builder.build import Builder, Built
from tfenv.builder.closure import lacking_libraries
from tfenv.builder.editables import moved_editables
from tfenv.deployer.building import download_size, folder_name, new_runtimes
from tfenv.deployer.preconditions import check_deployable
from tfenv.deployer.register import check_registrable
from tfenv.deployer.stack import stack_digest
from tfenv.deployer.update import DeployResult, FolderUpdate
from tfenv.findings import Command, Finding, Fix, command_line, info, warning
from tfenv.profiles.model import Kind
from tfenv.resolver.plan import Build
from tfenv.runtime.activation import root_of
from tfenv.runtime.devices import device_problem
from tfenv.runtime.manifest import Runtime, Verified
from tfenv.runtime.request import FolderRequest
from tfenv.sources.model import LockedFile
from tfenv.storage import identity
from tfenv.storage.duplicates import unshare
from tfenv.storage.folder import claim_name
from tfenv.storage.integrity import changed_files, mark_intact
from tfenv.storage.lockfile import Lock, LockedRuntime
from tfenv.util.wording import listing

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Slot:
    """A runtime that the lock wants, and the intact one in the folder that was built from the same files."""

    locked: LockedRuntime
    existing: Runtime | None
    is_up_to_date: bool


def check_preconditions(update: FolderUpdate, builds: Sequence[Build], request: FolderRequest | None) -> None:
    for build in builds:
        will_run = update.options.verify or build.kind is Kind.PYTHON  # Python compiles its own bytecode
        check_deployable(update.folder, build.requires.platform, update.machine.system, request, will_run=will_run)
    if update.options.register_conda:
        check_registrable(update.folder, (build.python for build in builds))


def install(update: FolderUpdate, lock: Lock, asked: FolderRequest) -> DeployResult:
    """Deploys the lock's runtimes. `asked` is the lock's request before it was stripped of its paths."""
    update.asked = update.options.skipping_in(asked)
    request = update.options.skipping_in(lock.folder_request())
    slots = [_slot(update, locked, lock.slim) for locked in lock.runtimes]
    missing = [slot.locked for slot in slots if slot.existing is None]
    files = {file.sha256: file for locked in missing for file in locked.files}.values()
    download_bytes = download_size(update, missing, lock.slim)
    if unpublished := [file for file in files if not file.published_hash]:
        update.findings.append(_no_published_hash(unpublished))
    if missing and update.current and not update.is_repair:
        update.findings.append(_replacing(update, lock))
    changes = update.changes(lock)
    if missing or changes or update.options.dry_run:
        update.findings = list(dict.fromkeys(update.findings))
        update.options.progress.changing(changes)
        update.options.progress.planned(lock, download_bytes, tuple(update.findings))
    if update.options.dry_run:
        changed = bool(changes) or not all(slot.is_up_to_date for slot in slots)
        return DeployResult(update.folder, (), lock, changed, download_bytes, tuple(update.findings), changes)
    rewired = _rewire(update, request, slots)
    with new_runtimes(update, request, missing, download_bytes) as built:
        new = built | rewired
        runtimes = tuple(_verified(update, slot, request, new) for slot in slots)
    for slot, runtime in zip(slots, runtimes, strict=True):
        if not slot.is_up_to_date:
            mark_intact(update.folder, runtime)  # not sooner: a link from the cache sets a file's change time
    return update.finish(runtimes, lock, download_bytes)


def _slot(update: FolderUpdate, locked: LockedRuntime, slim: bool) -> _Slot:
    existing = _find_intact(update, locked, slim)
    if existing is None or existing.recipe_revision >= identity.RECIPE_REVISION:
        return _Slot(locked, existing, is_up_to_date=existing is not None)
    if os.access(update.folder / "runtimes", os.W_OK):
        return _Slot(locked, existing, is_up_to_date=False)
    title = f"{existing.label} keeps the wiring of an earlier tfenv"
    cause = "The folder is read-only. It works as it did, without later fixes."
    update.findings.append(warning("wiring-outdated", title, cause, "Deploy again where the folder can be written."))
    return _Slot(locked, existing, is_up_to_date=True)


def _find_intact(update: FolderUpdate, locked: LockedRuntime, slim: bool) -> Runtime | None:
    """A runtime in the folder that was built from the same files and still has them."""
    for runtime in (*update.current, *update.previous):
        if runtime.slim != slim or not locked.is_source_of(runtime):
            continue
        faults = _reasons_to_rebuild(update, runtime) or moved_editables(root_of(update.folder, runtime), locked)
        if not faults:
            log.info("%s was built from the same files, and is kept", runtime.path)
            return runtime
        if runtime in update.current and not update.options.dry_run:
            update.is_repair = True
            title = f"{runtime.label} is being rebuilt"
            update.findings.append(info("repairing", title, f"The reason: {faults[0]}.", evidence=faults[1:20]))
    log.info("no intact runtime in %s has the digest %s", update.folder, locked.digest[:8])
    return None


def _reasons_to_rebuild(update: FolderUpdate, runtime: Runtime) -> list[str]:
    if update.options.rebuild:
        return ["--rebuild was given"]
    if runtime.recipe_revision < identity.RECIPE_REVISION:
        lacking = lacking_libraries(root_of(update.folder, runtime), runtime)
        if lacking and os.access(update.folder / "runtimes", os.W_OK):  # wiring cannot bring a file
            return [f"it lacks {name}" for name in lacking]
    if update.options.dry_run:
        return []
    return changed_files(update.folder, runtime)


def _no_published_hash(files: list[LockedFile]) -> Finding:
    names = listing(file.file.rpartition("/")[2] for file in files)
    cause = "The SHA-256 of the copy that was seen is recorded in the lock, and later deploys must match it."
    return info("no-published-hash", f"upstream gives no hash for {names}", cause)


def _replacing(update: FolderUpdate, lock: Lock) -> Finding:
    title = f"this replaces {listing(runtime.label for runtime in update.current)}"
    fix: Fix = ""
    if update.options.keep_previous:
        fix = Command.of("tfenv", "rollback", update.folder, label="To go back afterwards")
    old = update.current[0]
    new = lock.runtimes[0].build
    if old.kind is new.kind and old.binding in (None, new.binding):
        return info("replacing", title, fix=fix)
    flags = command_line(*old.arguments) or "no flags"
    return warning("replacing", title, f"That was deployed with {flags}; an app built for it may not run on this.", fix)


def _rewire(update: FolderUpdate, request: FolderRequest, slots: list[_Slot]) -> dict[str, Built]:
    """Wires the runtimes of an earlier recipe revision anew. Returns them by digest."""
    builder = Builder(request, update.options.network, update.options.progress)
    built = {}
    for slot in slots:
        if slot.existing is None or slot.is_up_to_date:
            continue
        update.is_repair |= slot.existing in update.current
        root = claim_name(update.folder, folder_name(slot.locked, request))
        old_root = root_of(update.folder, slot.existing)
        built[slot.locked.digest] = builder.rewire(slot.locked, slot.existing, old_root, root)
    return built


def _verified(update: FolderUpdate, slot: _Slot, request: FolderRequest, new: dict[str, Built]) -> Runtime:
    if slot.existing and slot.is_up_to_date:
        return _keep(update, slot.existing, request)
    built = new[slot.locked.digest]
    update.findings += built.findings
    return update.verify(built.runtime)


def _keep(update: FolderUpdate, old: Runtime, request: FolderRequest) -> Runtime:
    if update.options.wants_copies and unshare(root_of(update.folder, old)):
        update.options.progress.step(f"{old.label} now has copies of its own")
    runtime = old.with_request(request)
    has_another_stack = _has_another_stack(update, old, request)
    if has_another_stack and old.stack_digest:  # with --no-verify, what it says would stay, and be wrong
        words = "It was not verified with these packages and this model."
        runtime = replace(runtime, verified=Verified.NO, verification=words, not_shown=(), stack_digest="")
    if has_another_stack or _could_verify_more(update, old, request):
        return update.verify(runtime)
    return runtime


def _has_another_stack(update: FolderUpdate, runtime: Runtime, request: FolderRequest) -> bool:
    """Whether its verification was of other packages or another model, or is from before those were verified."""
    if not update.machine.system.runs(runtime.requires.platform):
        return False
    if not runtime.stack_digest and not os.access(update.folder, os.W_OK):
        return False
    return runtime.stack_digest != stack_digest(update.folder, request)


def _could_verify_more(update: FolderUpdate, runtime: Runtime, request: FolderRequest) -> bool:
    """Whether verifying a runtime that is already there could now show more, or something else."""
    if not update.machine.system.runs(runtime.requires.platform):
        return False
    if runtime.env != request.env or runtime.verified is Verified.NO:
        return True
    return runtime.verified is Verified.LOADED and not device_problem(update.folder, runtime, update.machine)
