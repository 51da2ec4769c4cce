"""What a front end gives the pipeline: a request, the lock file that goes with it, and how to deploy.

A shared lock is a project's, or one for several platforms. Each machine selects its runtimes from it. Any other lock is
for one deployment.
"""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from tfenv.deployer.options import DeployOptions
from tfenv.errors import TfenvError
from tfenv.host.model import Target
from tfenv.request.model import ParsedRequest
from tfenv.resolver.locking.freshness import request_changes
from tfenv.resolver.locking.pairs import with_solver_check
from tfenv.resolver.locking.planner import Planner
from tfenv.runtime.selection import Machine
from tfenv.storage.lockfile import Lock
from tfenv.util.drafts import Rewrite
from tfenv.util.files import read_optional
from tfenv.verifier.workload import OnMisses, accept


@dataclass(frozen=True)
class Scope:
    """What a shared lock has to hold."""

    request: ParsedRequest  # without the flags of one run
    targets: Sequence[Target]


@dataclass(frozen=True)
class LockFile:
    """A lock's path, and what lay there when the command began."""

    path: Path
    lock: Lock | None = None
    text: str | None = None

    @staticmethod
    def read(path: Path, options: DeployOptions) -> "LockFile":
        if not os.path.lexists(path):
            return LockFile(path)
        text = read_optional(path)
        try:
            return LockFile(path, Lock.read(path), text)
        except TfenvError as problem:
            if options.upgrade and problem.finding.code == "lock-damaged":  # nothing of it would be kept
                return LockFile(path, None, text)
            raise

    def platforms(self, named: Sequence[str], here: str) -> tuple[str, ...]:
        """The platforms that a project names, or else those that are locked, or else this machine's."""
        if named:
            return tuple(platform.lower() for platform in named)
        if self.lock:
            return tuple(self.lock.platforms)
        return (here,)

    def rewrites(self, lock: Lock) -> tuple[Rewrite, ...]:
        if lock == self.lock:
            return ()
        return (Rewrite(self.path, self.text, lock.text()),)


@dataclass(frozen=True, kw_only=True)
class Order:
    """One run of the pipeline, apart from the folder that it ends in."""

    request: ParsedRequest
    lock_file: LockFile
    scope: Scope | None = None  # None for a lock that is for one deployment, or that is deployed without its project
    options: DeployOptions
    prefix: Sequence[str]  # of suggested commands, as in `tfenv deploy DIR --offline`
    machine: Machine = field(default_factory=Machine.local)
    on_misses: OnMisses = accept

    @cached_property
    def departures(self) -> list[str]:
        """In words, how the flags of this run ask for something that the shared lock is not meant to hold."""
        if self.scope is None or self.scope.request == self.request:
            return []
        departures = request_changes(self.scope.request, self.request)
        hardware = replace(self.request.target, platforms=())
        if hardware.describes_hardware and hardware != replace(self.scope.request.target, platforms=()):
            departures.append("flags describe another machine")
        return departures

    @property
    def follows_shared_lock(self) -> bool:
        if self.scope is None or self.departures:
            return False
        named = {platform.lower() for platform in self.request.target.platforms}
        return named <= {target.platform for target in self.scope.targets}

    def planner(self, request: ParsedRequest) -> Planner:
        return with_solver_check(Planner(request, self.prefix), self.options.network)
