"""deploy: resolve, lock, build, verify, switch."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tfenv.deployer.install import install
from tfenv.deployer.options import DeployOptions, folder_request
from tfenv.deployer.preconditions import check_deployable
from tfenv.deployer.register import check_registrable
from tfenv.deployer.resolve import resolve_request
from tfenv.deployer.update import DeployResult, FolderUpdate
from tfenv.errors import TfenvError, disk_errors
from tfenv.findings import info
from tfenv.host.model import Target
from tfenv.locker.locking import lock_plan
from tfenv.profiles.model import Profile
from tfenv.resolver.plan import Build, Plan
from tfenv.runtime.manifest import DEFAULT_DIR, deployment_dir
from tfenv.runtime.request import FolderRequest, Request, check_env
from tfenv.storage.lockfile import Lock


def deploy(
    directory: str | os.PathLike[str] | None = None,
    request: Request | Lock | None = None,
    target: Target | None = None,
    options: DeployOptions | None = None,
) -> DeployResult:
    """Builds and verifies the runtimes that a request or a lock asks for, then switches the folder to them.

    Raises TfenvError, and then any earlier deployment in the folder is as it was.
    """
    options = options or DeployOptions()
    folder = deployment_dir(directory)
    if isinstance(request, Lock):
        return deploy_lock(folder, request, options, request.folder_request().arguments())
    return deploy_request(folder, folder_request(request, options), target, options)


@disk_errors()
def deploy_request(
    folder: Path, request: FolderRequest, target: Target | None, options: DeployOptions, flags: Sequence[str] = ()
) -> DeployResult:
    """Deploys a request. `flags` say how to deploy, as --offline does, and suggested commands repeat them."""
    check_env(request.env)
    update = FolderUpdate(folder, options, [*flags, *request.arguments()])
    prefix = [*_deploy_command(folder), *flags]
    plan = resolve_request(request, target or _this_machine(update, request), prefix)
    plan = _keep_release(plan, request, update.earlier_lock(), prefix)
    _check_preconditions(update, plan.runtimes, request)
    update.findings += plan.findings
    with update.locked():
        lock = lock_plan(plan, request, options.network, options.progress, update.earlier_lock())
        return install(update, lock)


@disk_errors()
def deploy_lock(folder: Path, lock: Lock, options: DeployOptions, arguments: Sequence[str]) -> DeployResult:
    """Deploys exactly the files of a lock. `arguments` are the flags that a suggested command repeats."""
    check_env(options.env)
    update = FolderUpdate(folder, options, arguments)
    _check_preconditions(update, [locked.build for locked in lock.runtimes], None)
    request = replace(lock.folder_request(), env=lock.env | dict(options.env), slim=lock.slim or options.slim)
    with update.locked():
        return install(update, Lock.of(request, lock.runtimes))


def _deploy_command(folder: Path) -> list[str]:
    if folder == deployment_dir(None) == Path(DEFAULT_DIR):
        return ["tfenv", "deploy"]
    return ["tfenv", "deploy", os.fspath(folder)]


def _this_machine(update: FolderUpdate, request: FolderRequest) -> Target:
    if list(request.build.profiles) == [Profile.CPU]:
        return update.machine.system  # a driver that hangs must not hold up a CPU deployment
    return update.machine.with_gpus


def _keep_release(plan: Plan, request: FolderRequest, earlier: Lock | None, prefix: Sequence[str]) -> Plan:
    """The same command keeps its release, though a newer catalog or driver would now allow another."""
    if earlier is None or earlier.arguments != tuple(request.build.arguments()):
        return plan
    deployed = [locked.build for locked in earlier.runtimes]
    release = deployed[0].tensorflow
    best = plan.runtimes[0].tensorflow
    if release == best or any(build.tensorflow != release for build in deployed):
        return plan
    try:
        kept = resolve_request(request.with_build(tensorflow=f"=={release}"), plan.target, prefix)
    except TfenvError:
        return plan
    if not _profiles(kept.runtimes) == _profiles(plan.runtimes) == _profiles(deployed):
        return plan
    fix = request.command(*prefix, adding=["--upgrade"], label="To move to it")
    note = info("upgrade-available", f"TensorFlow {best} would also fit", fix=fix)
    return replace(kept, findings=(*plan.findings, note))


def _profiles(builds: Sequence[Build]) -> list[Profile]:
    return [build.profile for build in builds]


def _check_preconditions(update: FolderUpdate, builds: Sequence[Build], request: FolderRequest | None) -> None:
    for build in builds:
        check_deployable(update.folder, build.requires.platform, update.machine.system, request)
    if update.options.register_conda:
        check_registrable(update.folder, (build.python for build in builds))
