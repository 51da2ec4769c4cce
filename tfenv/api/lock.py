"""The front ends that run only the lock step, for a request, for flags or for a project, and write the lock."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from tfenv.api.inputs import as_typed, not_saved, read_inputs, read_request, read_with_flags
from tfenv.deployer import pipeline
from tfenv.deployer.attempts import attempt
from tfenv.deployer.lock_step import Locked, keep_or_update
from tfenv.deployer.options import DeployOptions
from tfenv.deployer.order import LockFile, Order, Scope
from tfenv.deployer.targets import described_targets, target_of, targets_on
from tfenv.deployer.update import deployed_lock_in
from tfenv.errors import bad_input, disk_errors
from tfenv.findings import Finding
from tfenv.host.model import Target
from tfenv.projects.advice import refusals_in
from tfenv.projects.discovery import PathName, Project, deployment_dir, required_project
from tfenv.projects.editing import edited
from tfenv.projects.project_file import read_settings
from tfenv.request.model import ParsedRequest, parse_stored
from tfenv.request.settings import Settings, settings_of
from tfenv.resolver.locking.changes import Change, changes_between
from tfenv.runtime.manifest import LOCK
from tfenv.runtime.request import Request
from tfenv.runtime.selection import Machine
from tfenv.storage.lockfile import Lock
from tfenv.util.drafts import Rewrite, save


@dataclass(frozen=True)
class LockResult:
    path: Path
    lock: Lock
    changes: tuple[Change, ...]  # from the lock that it was made from, if any
    findings: tuple[Finding, ...]


def lock(
    request: Request | None = None,
    target: Target | Sequence[Target] | None = None,
    options: DeployOptions | None = None,
) -> Lock:
    """Resolves, then names every file by its hash. Works for any platform, or for several. Writes nothing."""
    options = _for_locking(options)
    if isinstance(target, Target):
        target = [target]
    parsed = read_request(request, options, target or ())
    return _lock_request(parsed, LockFile(Path(LOCK)), options, ("tfenv", "lock")).lock


def lock_project(
    project: PathName | None = None, options: DeployOptions | None = None, *, add_platforms: str | Sequence[str] = ()
) -> LockResult:
    """Brings the lock of the project that is found from a folder up to date, on every platform."""
    if isinstance(add_platforms, str):
        add_platforms = [add_platforms]
    return lock_in_project(required_project(project), Settings(), _for_locking(options), add_platforms)


def _for_locking(options: DeployOptions | None) -> DeployOptions:
    """The options without those for a deploy. A dry run's lock would lack what only a build from source shows."""
    return replace(options or DeployOptions(), dry_run=False, locked=False)


@disk_errors()
def lock_flags(flags: Settings, options: DeployOptions, output: Path, how: Sequence[str]) -> LockResult:
    """Locks what the flags ask for, with no project.

    The lock is made afresh, except that --upgrade-package starts from the one at `output`.
    """
    file = LockFile.read(output, options) if options.upgrade_packages else LockFile(output)
    if file.lock and not flags.given():
        inputs = read_inputs(_settings_in(file.lock, output), options.network)
        inputs = replace(inputs, request=replace(inputs.request, inferred=file.lock.request.inferred))
    else:
        inputs = read_inputs(flags, options.network)
    prefix = ["tfenv", "lock", "-o", os.fspath(output), *how]
    locked = _lock_request(inputs.request, file, options.with_network(inputs.network), prefix)
    locked.lock.write(output)
    return LockResult(output, locked.lock, _changes(file.lock, locked.lock), locked.findings)


def _settings_in(lock: Lock, path: Path) -> Settings:
    asked = parse_stored(lock.folder_request())
    if (asked.ties or asked.overrides) and not asked.files.project:
        cause = "It was made from a project's indexes or overrides, and does not say where that project is."
        raise bad_input("no-project", f"{path} cannot be upgraded alone", cause, "Add --project PATH.")
    if lock.targets:
        return replace(settings_of(asked), platforms=tuple(lock.platforms))
    return settings_of(asked)


@disk_errors()
def _lock_request(request: ParsedRequest, file: LockFile, options: DeployOptions, prefix: Sequence[str]) -> Locked:
    order = Order(request=request, lock_file=file, options=options, prefix=prefix)
    targets = described_targets(request.target)
    if len(targets) > 1:
        return _lock_shared(replace(order, scope=Scope(request, targets)), None, None)
    return attempt(order, None, lambda order: _with_notes(order, pipeline.lock(order, None)))


def _lock_shared(order: Order, here: Target | None, deployed: Lock | None) -> Locked:
    def step(order: Order) -> Locked:
        assert order.scope is not None
        return _with_notes(order, keep_or_update(order, order.scope, here, deployed))

    return attempt(order, deployed, step)


def _with_notes(order: Order, locked: Locked) -> Locked:
    return replace(locked, findings=tuple(dict.fromkeys((*order.request.notes, *locked.findings))))


@disk_errors()
def lock_in_project(
    project: Project,
    flags: Settings,
    options: DeployOptions,
    add_platforms: Sequence[str] = (),
    output: Path | None = None,
    how: Sequence[str] = (),
) -> LockResult:
    """Updates a project's lock.

    `add_platforms` are saved in the project's file. Those among the flags go into this lock only.
    """
    settings = read_settings(project)
    _, inputs = read_with_flags(settings, flags, options.network)
    request = inputs.request
    saved = LockFile.read(project.lock_path, options)
    machine = Machine.local()
    platforms = _platforms(saved, settings, [*add_platforms, *flags.platforms], machine.system.platform)
    scope = Scope(request, targets_on(platforms, request.target))
    here = None
    if not request.target.describes_hardware and machine.system.platform in platforms:
        here = target_of(request.for_this_machine(), machine)
    options = options.with_network(inputs.network)
    order = Order(request=request, lock_file=saved, scope=scope, options=options, prefix=["tfenv", "lock", *how])
    with refusals_in(project):
        locked = _lock_shared(order, here, deployed_lock_in(deployment_dir(None, project)))
    written = locked.lock
    findings = list(locked.findings)
    if typed := as_typed(flags):
        findings.append(not_saved(project, typed, "The lock has it until the next deploy follows the project."))
    rewrites = _platform_edit(project, settings, saved, add_platforms, machine.system.platform)
    if output is None:
        save([*rewrites, *saved.rewrites(written)])
    else:
        save(rewrites)
        written.write(output)
    return LockResult(output or saved.path, written, _changes(saved.lock, written), tuple(findings))


def _platforms(saved: LockFile, settings: Settings, more: Sequence[str], here: str) -> tuple[str, ...]:
    """The platforms to lock. Where the project names no platform, a plain `tfenv lock` adds this machine's."""
    platforms = [*saved.platforms(settings.platforms, here), *(platform.lower() for platform in more)]
    if not more and not settings.platforms:
        platforms.append(here)
    return tuple(dict.fromkeys(platforms))


def _platform_edit(
    project: Project, settings: Settings, saved: LockFile, added: Sequence[str], here: str
) -> list[Rewrite]:
    if not added:
        return []
    changed = edited(project, settings, replace(settings, platforms=_platforms(saved, settings, added, here)))
    read_settings(changed)  # refuses one beside `target`
    return [Rewrite(project.path, project.text, changed.text)]


def _changes(earlier: Lock | None, written: Lock) -> tuple[Change, ...]:
    if earlier is None:
        return ()
    return changes_between(earlier.runtimes, written.runtimes)
