"""Keeps TensorFlow's dependencies to the minor series that were verified, wherever nothing needs a later one.

The solver gets a ceiling for each package, so it takes the newest patch, or an older version where a mirror lacks the
series. Like the companions' constraints, the ceilings are no part of the build.
"""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from packaging.version import Version

from tfenv.errors import TfenvError
from tfenv.profiles import catalog, companions
from tfenv.profiles.catalog import ceiling_of, verified_versions
from tfenv.profiles.model import Build, Kind, Source
from tfenv.resolver.locking.companions import is_conflict
from tfenv.resolver.locking.earlier import Earlier
from tfenv.resolver.pins import Pins
from tfenv.runtime.migration import is_added_by_profile
from tfenv.sources.locked_files import LockedFile
from tfenv.util.package_lines import Origin

log = logging.getLogger(__name__)

Resolve = Callable[[Sequence[str]], list[LockedFile]]  # solves a build's wheels under some more constraints


@dataclass(frozen=True)
class Ceilings:
    limits: Mapping[str, str] = field(default_factory=dict)  # specifiers by name
    is_upgrade: bool = False  # of single packages, which no ceiling on another may hold back

    @staticmethod
    def of(build: Build, earlier: Earlier, preferred: Sequence[LockedFile]) -> "Ceilings":
        """A `preferred` file, which an earlier lock has, raises its package's ceiling."""
        if not earlier.prefers_verified or build.kind is not Kind.PYTHON or build.source is Source.CONDA:
            return Ceilings()
        if build.packages.dates_all:
            return Ceilings()
        versions = verified_versions(build.tensorflow, build.wheel_python)
        for file in preferred:
            if file.source is Source.WHEEL and file.name in versions:
                versions[file.name] = max(versions[file.name], file.version, key=Version)
        free = {*earlier.upgrading, *catalog.pins().always_newest}
        limits = {name: ceiling_of(version) for name, version in versions.items() if name not in free}
        return Ceilings(limits, is_upgrade=bool(earlier.upgrading))

    def resolve(self, build: Build, resolve: Resolve, *, offline: bool) -> list[LockedFile]:
        """The wheels, under as many ceilings as fit. An error is always that of a run with no ceiling.

        With nothing of the user's, one run is enough. Otherwise the first run has no ceilings, and fixes the versions
        of all other packages: the solver would rather take an old one of those than report a conflict.
        """
        pins = Pins.in_build(build)
        limits = {name: limit for name, limit in self.limits.items() if companions.overlap(limit, pins.on(name))}
        fitting = _Fitting(resolve, offline, may_build=set(build.packages.from_source))
        if limits and limits == self.limits and not self.is_upgrade and _is_bare(build) and fitting.add_all(limits):
            return fitting.files
        fitting.files = resolve(())
        fitting.may_build |= {file.name for file in fitting.files if file.needs_build}
        others = [file for file in fitting.files if file.name not in limits and file.origin is Origin.INDEX]
        fitting.kept = {file.name: f"=={file.version}" for file in others}
        # The ceilings that these files meet come first, and those of packages that they lack come last.
        versions = {file.name: file.version for file in fitting.files}
        present = {name: limit for name, limit in limits.items() if name in versions}
        fitting.kept |= {name: limit for name, limit in present.items() if catalog.matches(versions[name], limit)}
        fitting.add_most({name: limit for name, limit in (present | limits).items() if name not in fitting.kept})
        return fitting.files


@dataclass
class _Fitting:
    """The limits that fit so far, and the files that the solver chose under them."""

    resolve: Resolve
    offline: bool
    may_build: set[str]  # a ceiling is never a reason to build another package from source
    kept: dict[str, str] = field(default_factory=dict)
    files: list[LockedFile] = field(default_factory=list)

    def add_most(self, limits: dict[str, str]) -> None:
        """Halves the limits until those that do not fit stand alone, so that one of them frees no other."""
        if all(catalog.matches(file.version, limits.get(file.name, "")) for file in self.files):
            self.kept |= limits
        elif not self.add_all(limits) and len(limits) > 1:
            pairs = list(limits.items())
            self.add_most(dict(pairs[: len(pairs) // 2]))
            self.add_most(dict(pairs[len(pairs) // 2 :]))

    def add_all(self, limits: dict[str, str]) -> bool:
        try:
            files = self.resolve([name + limit for name, limit in (self.kept | limits).items()])
        except TfenvError as problem:
            if not (self.offline or is_conflict(problem) or problem.finding.code == "source-build-failed"):
                raise
            log.info("the verified versions of %s do not all fit", ", ".join(limits))
            return False
        if any(file.needs_build and file.name not in self.may_build for file in files):
            return False
        self.files = files
        self.kept |= limits
        return True


def _is_bare(build: Build) -> bool:
    """Whether the build has no package but TensorFlow and those of its profile."""
    packages = build.packages
    return not (packages.wheel_files or packages.sources) and all(map(is_added_by_profile, packages.wheels[1:]))
