"""From a plan to a lock."""

import logging
import os
from dataclasses import replace

from tfenv.locker.solving import choose_files
from tfenv.resolver.plan import Build, Plan
from tfenv.runtime.request import FolderRequest, check_env
from tfenv.sources.network import Network
from tfenv.storage.identity import build_identity
from tfenv.storage.lockfile import Lock, LockedRuntime
from tfenv.util.files import sha256_of
from tfenv.util.progress import Reporter

log = logging.getLogger(__name__)


def lock_plan(
    plan: Plan, request: FolderRequest, network: Network, progress: Reporter, earlier: Lock | None = None
) -> Lock:
    """Names every file of the plan. A build that `earlier` already has keeps its files, and needs no network."""
    check_env(request.env)
    runtimes = []
    for build in plan.runtimes:
        if earlier and (kept := _find(earlier, build)):
            log.info("%s keeps the files of the earlier lock", build.label)
            runtimes.append(replace(kept, build=build))
        else:
            progress.step(f"Choosing the packages for {build.label}")
            runtimes.append(choose_files(build, plan.target, network, progress))
    return Lock.of(request, tuple(runtimes))


def _find(lock: Lock, build: Build) -> LockedRuntime | None:
    """The lock's files for this build, unless one of the user's own wheels has changed since."""
    own_wheels = {sha256_of(path) for path in build.packages.locations if os.path.isfile(path)}
    for locked in lock.runtimes:
        hashes = {file.sha256 for file in locked.files}
        if build_identity(locked.build) == build_identity(build) and own_wheels <= hashes:
            return locked
    return None
