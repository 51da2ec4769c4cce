"""Unpacks a lock's wheels and conda packages as links into the cache, and checks wheels against their RECORD."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tfenv.builder.clashes import Clashes, Stubs
from tfenv.builder.records import as_recorded, read_records
from tfenv.errors import transfer_failed
from tfenv.profiles.model import Source
from tfenv.runtime.machine import Machine
from tfenv.sources import cache
from tfenv.sources.build_python import runtime_python
from tfenv.sources.conda import install_conda
from tfenv.sources.model import LockedFile
from tfenv.sources.network import Network
from tfenv.sources.wheels import Interpreter, forget, install_wheels
from tfenv.storage.inventory import files_of, take_inventory
from tfenv.storage.lockfile import LockedRuntime
from tfenv.util.progress import Reporter
from tfenv.util.trees import remove_tree
from tfenv.util.versions import numbers
from tfenv.util.wording import listing

Digests = Mapping[str, str]  # the SHA-256 of each file, by its path below a folder


def _hash_in_place(folder: Path) -> Digests:
    return {name: entry.sha256 for name, entry in files_of(take_inventory(folder, {})).items()}


@dataclass(frozen=True)
class Fetcher:
    """Fetches the packages of one runtime."""

    locked: LockedRuntime
    network: Network
    progress: Reporter
    stubs: Stubs = field(default_factory=set)

    @property
    def clashes(self) -> Clashes:
        return Clashes(self.locked.build, self.stubs)

    def conda(self, prefix: Path) -> None:
        if files := self.locked.from_source(Source.CONDA):
            platform = self.locked.build.requires.platform
            install_conda(files, platform, self.network, prefix, self.progress.detail, link=True)

    def wheels(
        self, files: Sequence[LockedFile], folder: Path, take: Callable[[Path], Digests] = _hash_in_place
    ) -> None:
        """Unpacks wheels into `folder`. `take` hashes its files, and may copy them. It is called again on damage."""
        self._unpack(files, folder)
        # uv serves a cached file that was edited or lost, even when it is told to check hashes.
        damaged = _damaged_packages(folder, [file.name for file in files], take(folder))
        if not damaged:
            return
        if self.network.offline:
            title = f"the cached copy of {listing(damaged)} is damaged"
            cause = "Its files differ from its own RECORD, and --offline forbids fetching it again."
            raise transfer_failed("cache-damaged", title, cause, "Deploy once without --offline.")
        self.progress.detail(f"The cached copy of {listing(damaged)} is damaged; fetching it again")
        remove_tree(folder)
        forget(damaged)
        self._unpack(files, folder)
        take(folder)  # what differs after a fresh download, whose hash uv has checked, was published that way

    def _unpack(self, files: Sequence[LockedFile], folder: Path) -> None:
        folder.mkdir(parents=True)
        if files:
            self._install(files, folder)
            with cache.scratch() as apart:
                by_name = {file.name: file for file in files}
                self.clashes.settle(folder, lambda name: self._install([by_name[name]], apart / name))

    def _install(self, files: Sequence[LockedFile], folder: Path) -> Path:
        build = self.locked.build
        interpreter = Interpreter(build.requires.platform, build.wheel_python, self._uv_glibc())
        install_wheels(files, build.packages, interpreter, self.network, folder, self.progress.detail, self._python)
        return folder

    def _python(self) -> str:
        """The runtime's own Python, without CUDA. Another platform's cannot run here, so it is one of that version."""
        build = self.locked.build
        files = [file for file in self.locked.from_source(Source.CONDA) if not file.name.startswith("cud")]
        if build.source is Source.CONDA or build.requires.platform != Machine.local().system.platform:
            files = []
        return runtime_python(build.wheel_python, self.network, files)

    def _uv_glibc(self) -> str:
        """A level that uv knows and that admits every locked wheel."""
        floor = (*numbers(self.locked.glibc or "2.28"), 0, 0)[1]
        if floor <= 28:
            return "2.28"
        return f"2.{max(floor, 31)}"


def _damaged_packages(folder: Path, names: list[str], digests: Digests) -> list[str]:
    """The packages whose files are not as their RECORD says. A file that several own may match any of them."""
    claims: defaultdict[str, dict[str, str]] = defaultdict(dict)  # for each file, each hash and who states it
    damaged = set(names)
    for package, record in read_records(folder).items():
        if record.hashes:
            damaged.discard(package)
        for name, digest in record.hashes.items():
            claims[name][digest] = package
    for name, owners in claims.items():
        if as_recorded(digests.get(name, "")) not in owners:
            damaged.update(owners.values())
    return sorted(damaged)
