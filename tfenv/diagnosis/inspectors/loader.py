"""Follows the search that the system's loader makes for a library, and for all that it needs in turn."""

import os
import re
import shutil
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from tfenv.diagnosis.inspectors.natives import platform_of, runs_on
from tfenv.util import process
from tfenv.util.binaries import Binary, read_binary
from tfenv.util.files import list_folder

CACHE = "the ldconfig cache"
_CACHE_FILE = "/etc/ld.so.cache"
_DEFAULT_FOLDERS = ("/lib/{triplet}", "/usr/lib/{triplet}", "/lib64", "/usr/lib64", "/lib", "/usr/lib")
_TRIPLETS = {"linux-x64": "x86_64-linux-gnu", "linux-arm64": "aarch64-linux-gnu"}
_BUILT_INTO_WINDOWS = re.compile(r"(api|ext)-ms-", re.IGNORECASE)

Place = tuple[Path, str]  # a folder, and why it is searched


@dataclass(frozen=True)
class Lookup:
    name: str
    asker: Path | None
    hits: tuple[Place, ...]  # the files; the first is loaded, and shadows the rest
    searched: tuple[Place, ...]

    @property
    def path(self) -> Path | None:
        return self.hits[0][0] if self.hits else None

    def places(self) -> list[str]:
        """Every place that was searched, in order. Folders that do not exist are only counted."""
        lines = [f"searched {folder} ({why})" for folder, why in self.searched if os.path.exists(folder)]
        absent = len(self.searched) - len(lines)
        return lines + ([f"searched {absent} more folders that do not exist"] if absent else [])


@dataclass(frozen=True)
class Loader:
    """The loader of one process."""

    platform: str
    environ: Mapping[str, str]
    native: bool = True  # whether the system's own folders are those of this machine
    program: Path | None = None
    loaded: Mapping[str, Path] = field(default_factory=dict)  # in the process before TensorFlow asks
    _read: dict[Path, Binary] = field(default_factory=dict)

    def binary(self, path: Path) -> Binary:
        if path not in self._read:
            self._read[path] = read_binary(path)
        return self._read[path]

    def find(self, name: str, askers: tuple[Path, ...] = ()) -> Lookup:
        """`askers` are the library that asks, then those that loaded it."""
        places = self._windows_order(askers) if self.platform.startswith("win") else self._linux_order(askers)
        searched: dict[Path, str] = {}
        for folder, why in places:
            searched.setdefault(Path(os.path.normpath(folder)), why)
        hits = {os.path.realpath(self.loaded[name]): (self.loaded[name], "loaded first")} if name in self.loaded else {}
        for folder, why in searched.items():
            for path in map(Path, _system_cache().get(name, ())) if why == CACHE else self._in_folder(folder, name):
                built_for = platform_of(path)
                if os.path.isfile(path) and (built_for is None or runs_on(built_for, self.platform)):
                    hits.setdefault(os.path.realpath(path), (path, why))
        return Lookup(name, next(iter(askers), None), tuple(hits.values()), tuple(searched.items()))

    def closure(self, names: Iterable[str], askers: tuple[Path, ...]) -> list[Lookup]:
        """The libraries, in order, each followed by what it needs. A name is looked for once, as in a process."""
        found: dict[str, Lookup] = {}
        for first in names:
            queue = [(first, askers)]
            while queue and len(found) < 500:
                name, chain = queue.pop(0)
                if name.lower() in found or _BUILT_INTO_WINDOWS.match(name):
                    continue
                lookup = found[name.lower()] = self.find(name, chain)
                if lookup.path and lookup.hits[0][1] not in (CACHE, "system folder"):
                    queue += [(needed, (lookup.path, *chain)) for needed in self.binary(lookup.path).needed]
        return list(found.values())

    def _in_folder(self, folder: Path, name: str) -> list[Path]:
        if self.platform.startswith("win") and os.name != "nt":
            return [folder / entry for entry in list_folder(str(folder)) if entry.lower() == name.lower()]
        return [folder / name]

    def _variable(self, name: str) -> list[Place]:
        return [(Path(entry.strip('"')), name) for entry in self.environ.get(name, "").split(os.pathsep) if entry]

    def _linux_order(self, askers: tuple[Path, ...]) -> list[Place]:
        """As ld.so(8): RPATH is inherited and comes first, but a RUNPATH switches it off."""
        chain = [self.binary(path) for path in (*askers, *filter(None, [self.program]))]
        runpath = chain[0].runpath if chain and not chain[0].rpath else ()
        places = [(folder, "RPATH") for read in chain if read.rpath and not runpath for folder in read.runpath]
        places += self._variable("LD_LIBRARY_PATH") + [(folder, "RUNPATH") for folder in runpath]
        if self.native:
            places.append((Path(_CACHE_FILE), CACHE))
            triplet = _TRIPLETS.get(self.platform, "")
            places += [(Path(folder.format(triplet=triplet)), "system folder") for folder in _DEFAULT_FOLDERS]
        return places

    def _windows_order(self, askers: tuple[Path, ...]) -> list[Place]:
        places = [(path.parent, "beside the library") for path in askers]
        places += [(self.program.parent, "beside the program")] if self.program else []
        if self.native:
            windows = Path(self.environ.get("SYSTEMROOT", r"C:\Windows"))
            places += [(windows / "System32", "system folder"), (windows, "system folder")]
        return places + self._variable("PATH")


def _system_cache() -> dict[str, list[str]]:
    try:
        return _ask_ldconfig(os.stat(_CACHE_FILE).st_ctime_ns)
    except OSError:
        return {}


@lru_cache(1)
def _ask_ldconfig(version: int) -> dict[str, list[str]]:
    """Once for each version of the cache."""
    tool = shutil.which("ldconfig", path="/sbin:/usr/sbin:/usr/bin")
    return parse_ldconfig(process.run([tool, "-p"], timeout=10).stdout) if tool else {}


def parse_ldconfig(text: str) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for line in text.splitlines():
        entry, arrow, path = line.partition(" => ")
        if arrow and entry.strip():
            found.setdefault(entry.split()[0], []).append(path)
    return found
