"""Takes packages as they stood on a day. A package with no usable version that old takes its oldest usable one.

uv's own --exclude-newer would refuse such a package, and would hide TensorFlow's verified dependencies. So each package
gets a ceiling of its own, which rises where it does not fit.
"""

import logging
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta
from functools import cache, partial
from typing import Protocol

from packaging.version import Version

from tfenv.errors import TfenvError
from tfenv.findings import Finding, option, warning
from tfenv.host.model import Target
from tfenv.profiles import catalog
from tfenv.profiles.dates import date_of
from tfenv.profiles.model import Build, Source
from tfenv.request.model import join_specifiers
from tfenv.resolver.locking.companions import is_conflict, is_named
from tfenv.resolver.locking.earlier import Earlier
from tfenv.resolver.pins import Pins
from tfenv.sources.locked_files import LockedFile
from tfenv.sources.network import Network
from tfenv.sources.uv.inputs import Interpreter, PythonPackages
from tfenv.sources.uv.wheels import versions_before
from tfenv.storage.lockfile import LockedRuntime
from tfenv.util.package_lines import Origin
from tfenv.util.wording import listing

log = logging.getLogger(__name__)
_MOST_ROUNDS = 12  # each reaches one level deeper into the dependencies of old versions
_MOST_NAMED = 8


class Resolve(Protocol):
    def __call__(self, more: Sequence[str], oldest: bool = False) -> list[LockedFile]:
        """Solves the wheels under some `more` constraints. With `oldest`, each package takes its oldest version."""


@dataclass
class Dating:
    day: date
    interpreter: Interpreter
    network: Network
    settled: set[str]  # the packages whose version a lock, an upgrade or the verified set decides
    ceilings: dict[str, str] = field(default_factory=dict)  # by name: the version of the day, or the oldest usable one
    floors: dict[str, str] = field(default_factory=dict)  # the same, or the solver would go back to suit a new NumPy
    leading: set[str] = field(default_factory=set)  # what is asked for, is built, or has no usable version that old
    first_wheels: dict[str, str] = field(default_factory=dict)  # to take if the source of the day does not build
    undated: set[str] = field(default_factory=set)  # the packages whose index gives no dates
    given_up: set[str] = field(default_factory=set)  # those of which no version near the day can be had

    @staticmethod
    def of(
        build: Build, target: Target, network: Network, preferred: Sequence[LockedFile], earlier: Earlier
    ) -> "Dating | None":
        if not build.packages.exclude_newer:
            return None
        settled = {*catalog.distributions(), *catalog.pins().always_newest, *earlier.upgrading}
        settled |= {file.name for file in preferred if file.source is Source.WHEEL}
        if not build.packages.dates_all:
            settled |= _dependencies_of(build)
        interpreter = Interpreter(target.platform, build.wheel_python, target.glibc)
        # The solver passes over a preferred version that has only source, where a later one has a wheel.
        built = {file.name: file.version for file in preferred if file.needs_build and file.origin is Origin.INDEX}
        day = date.fromisoformat(build.packages.exclude_newer)
        return Dating(day, interpreter, network, settled, ceilings=dict(built), floors=built)

    def limits(self, build: Build, resolve: Resolve) -> list[str]:
        """A constraint for each package that the build comes to need. Only the solve with no day raises."""
        files = self._solve(resolve) or resolve(self._limits())
        for _ in range(_MOST_ROUNDS):
            if not self._look_up(build, files):
                break
            files = self._solve(resolve) or files
        return self._limits()

    def notes(self, locked: LockedRuntime) -> Iterator[Finding]:
        present = {file.name for file in locked.files}
        if names := self.undated & present:
            cause = "The index, or the cache if there is no network, does not say when their files were uploaded."
            fix = f"Use a mirror that gives upload times (PEP 700), or choose versions with {option('--with')}."
            yield warning("no-upload-dates", self._not_dated(names), cause, fix)
        if names := self.given_up & present:
            yield warning("project-adjusted", self._not_dated(names), "Those versions do not build, or do not fit.")

    def _not_dated(self, names: Collection[str]) -> str:
        shown = listing(sorted(names)) if len(names) <= _MOST_NAMED else f"{len(names)} packages"
        return f"{shown} could not be taken as of {self.day}, and may be newer than the code"

    def _limits(self) -> list[str]:
        return [*(f"{name}<={version}" for name, version in self.ceilings.items()), *_at_least(self.floors)]

    def _look_up(self, build: Build, files: Sequence[LockedFile]) -> bool:
        """Asks the index for the versions of the day, for the packages that are new. False if none is."""
        pins = Pins.in_build(build)
        packages = PythonPackages.parse(build.packages)
        known = {*self.settled, *self.ceilings, *self.undated, *self.given_up}
        known |= {line.package for line in packages.own_wheels}
        files = [file for file in files if file.origin is Origin.INDEX and file.name not in known]
        files = [file for file in files if not pins.is_exact(file.name) and not packages.tied_index(file.name)]
        lines = {file.name: file.name + pins.on(file.name) for file in files if not _is_of_the_profile(file.name)}
        ask = partial(versions_before, interpreter=self.interpreter, network=self.network)
        # A package whose chosen version the index lacks is another one, such as the user's own in a folder of wheels.
        dated = ask([f"{file.name}=={file.version}" for file in files if file.name in lines], _after(date.max))
        self.undated |= lines.keys() - dated.keys()
        own = {*_dependencies_of(build), *build.packages.later}  # which are never older than the release
        found = ask([lines[name] for name in dated if name not in own], _after(self.day))
        found |= ask([lines[name] for name in dated if name in own], _after(max(self.day, date_of(build.tensorflow))))
        # The version of the day may have no wheel for this Python, and a younger package has no version at all.
        built = {file.name for file in files if file.needs_build}
        later = {name: join_specifiers(pins.on(name), f">={found.get(name, 0)}") for name in dated.keys() - built}
        usable = ask([name + limit for name, limit in later.items()], _after(date.max), wheels_only=True, oldest=True)
        # Pure Python needs no compiler, so a package that is asked for is built rather than taken years later.
        pure = {file.name for file in files if file.file.endswith("-none-any.whl")} & pins.names
        self.first_wheels |= {name: usable.pop(name) for name in pure & found.keys() & usable.keys()}
        self.ceilings |= found | usable
        self.floors |= found | usable
        self.leading |= {name for name in dated if name in pins.names | built or usable.get(name) != found.get(name)}
        self.settled |= dated.keys() - self.ceilings.keys()
        return bool(dated)

    def _solve(self, resolve: Resolve) -> list[LockedFile]:
        """The files with the versions of the day. Where those do not fit, ceilings rise, and then floors give way."""
        needed = cache(partial(self._oldest_needed, resolve))
        while self.ceilings:
            try:
                return resolve(self._limits())
            except TfenvError as problem:
                blamed = _blamed(problem, self.ceilings, self.network)
                is_clash = is_conflict(problem) and not problem.finding.subject  # and no failed build
                if not (is_clash and (self._raise_ceilings(blamed, needed()) or self._drop_floors(blamed))):
                    self._give_up(blamed)
        return []

    def _oldest_needed(self, resolve: Resolve) -> dict[str, Version]:
        """The oldest version of each package that the leading ones can do with."""
        floors = {name: version for name, version in self.floors.items() if name in self.leading}
        while floors:
            try:
                return {file.name: Version(file.version) for file in resolve(_at_least(floors), oldest=True)}
            except TfenvError as problem:
                for name in _blamed(problem, floors, self.network):
                    del floors[name]
        return {}

    def _raise_ceilings(self, names: Sequence[str], needed: Mapping[str, Version]) -> bool:
        low = [name for name in names if name in needed and Version(needed[name].public) > Version(self.ceilings[name])]
        self.ceilings |= {name: _with_its_patches(needed[name]) for name in low}
        return bool(low)

    def _drop_floors(self, names: Sequence[str]) -> bool:
        floored = self.floors.keys() & set(names)
        for name in floored - self.leading or floored:
            del self.floors[name]
        return bool(floored)

    def _give_up(self, names: Collection[str]) -> None:
        log.info("%s cannot be had as of %s", listing(names), self.day)
        for name in names:
            if (later := self.first_wheels.pop(name, "")) and later != self.ceilings[name]:
                self.ceilings[name] = self.floors[name] = later
                continue
            del self.ceilings[name]
            self.floors.pop(name, None)
            self.given_up.add(name)


def _blamed(problem: TfenvError, names: Collection[str], network: Network) -> list[str]:
    """The names that a conflict or a failed build points to, or else all. Any other error is raised."""
    finding = problem.finding
    if not (is_conflict(problem) or finding.subject or network.offline):
        raise problem
    if finding.subject in names:
        return [finding.subject]
    return [name for name in names if is_named(name, finding.cause)] or list(names)


def _with_its_patches(version: Version) -> str:
    """The ceiling that admits a version's later patches too. The first of a series has the most bugs."""
    if len(version.release) < 3 or version.release[:2] == (0, 0) or version.major > 999:
        return version.public
    return f"{version.major}.{version.minor}.9999"


def _at_least(versions: Mapping[str, str]) -> list[str]:
    return [f"{name}>={version}" for name, version in versions.items()]


def _after(day: date) -> date:
    return min(day, date.today()) + timedelta(days=1)


def _dependencies_of(build: Build) -> set[str]:
    """The packages that the release itself brings."""
    return set(catalog.verified_versions(build.tensorflow, build.wheel_python))


def _is_of_the_profile(name: str) -> bool:
    """Whether a package is part of CUDA or ROCm, whose versions the profile chooses."""
    return name.startswith(("nvidia-", "rocm-"))
