"""The packages that may be behind a failed import, and the damage to their files."""

import csv
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from tfenv.builder.records import as_recorded
from tfenv.diagnosis.dependencies import closure
from tfenv.diagnosis.inspectors.install import Install
from tfenv.diagnosis.inspectors.install_files import missing_files
from tfenv.diagnosis.inspectors.packages import Package
from tfenv.util.files import read_optional
from tfenv.util.hashing import sha256_of

_FILE = re.compile(r'^ *File "(.+)", line \d+', re.MULTILINE)
_MISSING = re.compile(r"No module named '(\w+)")
# Tests are deleted to save space, and several wheels own the same folder of them.
_CODE = re.compile(
    r"(?!\.\.|/|(.*/)?(tests?|docs?|examples?|include|xla_aot_runtime_src)/).*\.(py|pyd|dll|dylib|so[.\d]*)"
)


@dataclass(frozen=True)
class Suspects:
    install: Install
    needed: tuple[Package, ...]  # what was imported, and all that it requires
    in_traceback: tuple[Package, ...]
    missing_modules: frozenset[str]
    damage: dict[Package, tuple[str, ...]]  # a line for each file
    lacks_own_files: bool  # some of TensorFlow's own files are gone


def read_suspects(install: Install, imported: Iterable[Package], traceback: str) -> Suspects:
    in_traceback = owners_of(_FILE.findall(traceback), install)
    needed = closure([*imported, *in_traceback], install.env)
    damage = {package: faults for package in needed if (faults := tuple(_damage(package)))}
    modules = frozenset(_MISSING.findall(traceback))
    return Suspects(install, tuple(needed), in_traceback, modules, damage, bool(missing_files(install.package)))


def owners_of(files: Iterable[str], install: Install) -> tuple[Package, ...]:
    """The packages that hold these files, in their order."""
    records = {package: "\n" + _record(package) for package in install.env.packages.values()}
    found = []
    for file in dict.fromkeys(files):
        relative = file.replace("\\", "/").rpartition("-packages/")[2]
        found += [package for package, record in records.items() if f"\n{relative}," in record]
    return tuple(dict.fromkeys(found))


def _record(package: Package) -> str:
    return (read_optional(package.info / "RECORD") or "").replace("\0", "")


def _damage(package: Package) -> Iterator[str]:
    """conda rewrites files as it installs them, so of its packages only those that are gone count."""
    for line in _record(package).splitlines():
        name, digest, size, *_ = (*_fields(line), "", "", "")
        if not _CODE.fullmatch(name):
            continue
        path = package.site / name
        if not os.path.isfile(path):
            yield f"missing: {name}"
        elif not package.from_conda and size not in ("", "0") and _differs(os.fspath(path), digest, size):
            yield f"changed: {name}"


def _fields(line: str) -> list[str]:
    try:
        return next(csv.reader([line]), [])
    except csv.Error:
        return []


def _differs(path: str, digest: str, size: str) -> bool:
    """Libraries are compared by size alone, since they run to gigabytes."""
    if str(os.path.getsize(path)) != size:
        return True
    if not path.endswith(".py") or not digest.startswith("sha256="):
        return False
    found = sha256_of(path)
    return digest.removeprefix("sha256=").rstrip("=") not in (found, as_recorded(found))
