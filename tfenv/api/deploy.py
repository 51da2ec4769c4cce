"""The front ends for flags, a project and a lock, which give the pipeline an order and a folder; bundles; rollback."""

import contextlib
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tfenv.api.inputs import as_typed, flags_in, not_saved, read_inputs, read_request, read_with_flags
from tfenv.deployer import pipeline
from tfenv.deployer.bundles import deploy_bundle, pack_folder
from tfenv.deployer.options import DeployOptions, DeployResult
from tfenv.deployer.order import LockFile, Order, Scope
from tfenv.deployer.rollback import switch_back
from tfenv.deployer.targets import targets_on
from tfenv.deployer.update import Destination
from tfenv.errors import bad_input, disk_errors
from tfenv.findings import Finding, warning
from tfenv.host.model import WIN_X64, Platform, Target
from tfenv.models.needs import read_model_at
from tfenv.profiles.model import Kind
from tfenv.projects.advice import lasting_fixes, refusals_in
from tfenv.projects.code.repository import uses_tensorflow
from tfenv.projects.discovery import (
    PathName,
    Project,
    add_command,
    chosen_project,
    deploy_command,
    deployment_dir,
    project_of,
)
from tfenv.projects.project_file import read_settings
from tfenv.request.model import ParsedRequest
from tfenv.request.settings import Settings, package_name
from tfenv.runtime.manifest import LOCK, Runtime
from tfenv.runtime.request import FolderRequest, Request
from tfenv.runtime.selection import Machine
from tfenv.storage.folder import existing_manifest
from tfenv.storage.lockfile import Lock
from tfenv.util.drafts import Rewrite
from tfenv.util.wording import listing


def deploy(
    directory: PathName | None = None,
    request: Request | Lock | None = None,
    target: Target | None = None,
    options: DeployOptions | None = None,
    *,
    project: PathName | None = None,
) -> DeployResult:
    """Builds and verifies the runtimes that a request or a lock asks for, then switches the folder to them.

    With neither, and no target, it follows the project that is found from the folder `project`, or the working one.
    Raises TfenvError, and then any earlier deployment in the folder is as it was.
    """
    options = options or DeployOptions()
    if request is None and target is None:
        found = chosen_project(project)
        return deploy_settings(deployment_dir(directory, found), found, flags_in(options), options)
    if project is not None:
        raise bad_input("conflicting-flags", "project cannot go with a request or a target", fix="Drop one.")
    folder = deployment_dir(directory)
    if isinstance(request, Lock):
        return deploy_lock(folder, LockFile(Path(LOCK), request), options, request.folder_request().arguments(), target)
    return deploy_request(folder, read_request(request, options, [target] if target else []), options)


def deploy_settings(
    folder: Path, project: Project | None, flags: Settings, options: DeployOptions, how: Sequence[str] = ()
) -> DeployResult:
    """Deploys what the flags ask for, on top of the project if there is one.

    `how` are the other flags, such as --offline, which suggested commands repeat.
    """
    if project:
        return deploy_project(folder, project, flags, options, how)
    inputs = read_inputs(flags, options.network)
    request = inputs.request if options.locked else _noting(inputs.request, _code_not_read(folder, inputs.request, how))
    return deploy_request(folder, request, options.with_network(inputs.network), how)


@disk_errors()
def deploy_request(
    folder: Path, request: ParsedRequest, options: DeployOptions, how: Sequence[str] = (), *, is_edit: bool = False
) -> DeployResult:
    """Deploys with no project. With `is_edit`, the request was made from the folder's, so what it drops is meant."""
    destination = _destination(folder, [*how, *request.as_text().arguments()])
    manifest = existing_manifest(folder, destination.arguments)
    path = folder / LOCK
    if options.locked and (os.path.lexists(LOCK) or not os.path.lexists(path)):
        path = Path(LOCK)  # as `tfenv lock` writes it
    if manifest and not is_edit and not options.locked:
        request = _noting(request, _dropped_packages(folder, manifest.runtimes[0].request, request))
    prefix = [*deploy_command(folder), *how]
    order = Order(request=request, lock_file=LockFile.read(path, options), options=options, prefix=prefix)
    return pipeline.deploy(order, destination)


@disk_errors()
def deploy_project(
    folder: Path,
    project: Project,
    flags: Settings,
    options: DeployOptions,
    how: Sequence[str] = (),
    rewrites: Sequence[Rewrite] = (),
    adding: Settings | None = None,
) -> DeployResult:
    """Deploys a project from its lock. `rewrites` are the edit of `add` or `remove`, and `adding` what `add` got."""
    settings = read_settings(project)
    own, inputs = read_with_flags(settings, flags, options.network)
    machine = Machine.local()
    here = machine.system.platform
    request = inputs.request
    if request.target.describes_hardware:  # a project's lock is for plain machines, so this one's facts do not count
        given = targets_on(request.target.platforms or [here], request.target)
        request = replace(request, target=replace(request.target, given=tuple(given)))
    file = LockFile.read(project.lock_path, options)
    order = Order(
        request=request,
        lock_file=file,
        scope=Scope(own, targets_on(file.platforms(settings.platforms, here), own.target)),
        options=options.with_network(inputs.network),
        prefix=[*deploy_command(folder), *how],
        machine=machine,
    )
    typed = as_typed(flags)
    notes = []
    if not order.follows_shared_lock:
        notes.append(not_saved(project, typed, "The lock is as it was, and a plain deploy returns to it."))
    elif (request.env, request.slim) != (own.env, own.slim):
        notes.append(not_saved(project, typed, "A plain deploy returns to what the project says."))
    order = replace(order, request=_noting(request, notes))
    # Where flags already depart from the project, another command with flags is the nearest fix.
    lasting = (
        lasting_fixes(project, folder, adding or Settings()) if order.follows_shared_lock else contextlib.nullcontext()
    )
    with refusals_in(project), lasting:
        return pipeline.deploy(order, _destination(folder, [*how, *typed]), rewrites)


def deploy_lock(
    folder: Path, file: LockFile, options: DeployOptions, arguments: Sequence[str], target: Target | None = None
) -> DeployResult:
    """Deploys exactly the files of a lock. With no target, a lock that lacks this platform is deployed for another."""
    if options.upgrades:
        cause = "The lock already says what to deploy."
        raise bad_input("conflicting-flags", "a lock cannot go with an upgrade", cause, "Drop one.")
    machine = Machine.local()
    here = machine.system.platform
    notes = []
    if target is None and file.lock and here not in file.lock.platforms:
        target = Target(platform=WIN_X64 if WIN_X64 in file.lock.platforms else file.lock.platforms[0])
        notes.append(_for_another_platform(target.platform, here))
    request = replace(read_request(None, options, [target] if target else []), notes=tuple(notes))
    options = replace(options, locked=True)
    order = Order(request=request, lock_file=file, options=options, prefix=deploy_command(folder), machine=machine)
    return pipeline.deploy(order, _destination(folder, arguments))


def unpack(bundle: PathName, directory: PathName | None = None, options: DeployOptions | None = None) -> DeployResult:
    """Deploys a bundle: unpacks, checks every file, verifies and switches. Needs neither the network nor the cache."""
    options = options or DeployOptions()
    if options.dry_run:
        raise bad_input("conflicting-flags", "a bundle cannot be deployed as a dry run", fix="Drop dry_run.")
    if options.upgrades:
        cause = "The bundle already says what to deploy."
        raise bad_input("conflicting-flags", "a bundle cannot go with an upgrade", cause, "Drop one.")
    arguments = ["--from", os.fspath(bundle), *FolderRequest(env=flags_in(options).env).arguments()]
    return deploy_bundle(Path(bundle), _destination(deployment_dir(directory), arguments), options)


def pack(directory: PathName | None, output: PathName) -> Path:
    """Writes the current runtimes, checking each file as it goes in. A damaged deployment gives no bundle.

    Files that tfenv did not put there are left out.
    """
    return pack_folder(deployment_dir(directory), Path(output)).bundle


def rollback(directory: PathName | None = None) -> tuple[Runtime, ...]:
    """Goes back to the deployment before this one. A second rollback returns."""
    folder = deployment_dir(directory)
    return switch_back(folder, in_project=bool(project_of(folder)))


def _destination(folder: Path, arguments: Sequence[str]) -> Destination:
    return Destination(folder, arguments, bool(project_of(folder)), read_model_at)


def _noting(request: ParsedRequest, notes: Sequence[Finding]) -> ParsedRequest:
    return replace(request, notes=(*notes, *request.notes))


def _code_not_read(folder: Path, request: ParsedRequest, how: Sequence[str]) -> list[Finding]:
    """A pointer to --project, for a request that chooses no release and no package where code imports TensorFlow."""
    is_bare = not (request.code or request.specifier or request.lines or request.binding or request.model)
    if not is_bare or request.kind is not Kind.PYTHON or not uses_tensorflow(Path()):
        return []
    label = "For the release and the packages that it needs"
    fix = request.as_text().command(*deploy_command(folder), *how, adding=["--project", "."], label=label)
    return [warning("project-not-read", "the code in this folder imports TensorFlow, and was not read", fix=fix)]


def _dropped_packages(folder: Path, old: FolderRequest, new: ParsedRequest) -> list[Finding]:
    names = {package_name(line.text) for line in new.packages}
    dropped = [line for line in old.build.packages if package_name(line) not in names]
    if not dropped:
        return []
    title = f"this no longer asks for {listing(dropped)}"
    cause = "Flags describe the whole deployment. To keep what is there and add a package, use `tfenv add`."
    return [warning("packages-dropped", title, cause, add_command(folder, dropped, label="To have them back"))]


def _for_another_platform(platform: Platform, here: Platform) -> Finding:
    title = f"the lock is for {platform}, so this deployment will not run on this {here} machine"
    fix = f"Copy it to a {platform} machine. For one that runs here, lock again with --platform {here} as well."
    return warning("other-platform", title, fix=fix)
