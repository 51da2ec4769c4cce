"""Where each CUDA library that a build opens resolves. Python installs and .NET apps share this."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from tfenv.diagnosis import knowledge
from tfenv.diagnosis.inspectors.build_info import BuildInfo
from tfenv.diagnosis.inspectors.loader import Loader, Lookup
from tfenv.diagnosis.inspectors.packages import Package
from tfenv.host.model import Host
from tfenv.profiles import catalog, cuda
from tfenv.profiles.catalog import Row
from tfenv.util.versions import minor, numbers

_TOOLKIT_FOLDERS = ("lib64", "lib", "bin", "bin/x64", "Library/bin", "targets/x86_64-linux/lib")


@dataclass(frozen=True)
class Search:
    build: Row  # of cuda.toml
    lookups: list[Lookup]
    elsewhere: dict[str, Path]  # by name: a copy in a folder that need not be searched

    @property
    def missing(self) -> list[Lookup]:
        return [lookup for lookup in self.lookups if not lookup.path and lookup.name not in self.elsewhere]

    @property
    def unreachable(self) -> list[Lookup]:
        return [lookup for lookup in self.lookups if not lookup.path and lookup.name in self.elsewhere]


def build_row(release: str, stated: BuildInfo) -> Row | None:
    """The catalog's row, or for a build of someone else's, one for the same CUDA and cuDNN."""

    def fits(row: Row) -> bool:
        pairs = ((stated.cuda, row["cuda"]), (stated.cudnn, row["cudnn"]))
        return all(not given or numbers(given)[:1] == numbers(known)[:1] for given, known in pairs)

    return next(filter(fits, [knowledge.old_cuda_build(release), *reversed(catalog.table("cuda")["builds"])]), None)


def search(build: Row, loader: Loader, asker: Path | None, host: Host, own: Iterable[Path]) -> Search:
    """`own` are the install's folders that may hold the libraries."""
    found = loader.closure(cuda.libraries(build, host.windows), (asker,) if asker else ())
    lookups = [lookup for lookup in found if knowledge.library_family(lookup.name) == "libraries"]
    folders = [*own, *(Path(toolkit.path, name) for toolkit in host.cuda_toolkits for name in _TOOLKIT_FOLDERS)]
    folders += [Path(copy.path).parent for copy in host.cudnn]
    elsewhere: dict[str, Path] = {}
    for lookup in lookups:
        if copies := [folder / lookup.name for folder in folders if os.path.isfile(folder / lookup.name)]:
            elsewhere[lookup.name] = copies[0]
    return Search(build, lookups, elsewhere)


def version_of(path: Path, host: Host, packages: Iterable[Package] = ()) -> str | None:
    """From the wheel that holds it, from cuDNN's headers, or from the file's full name."""
    real = Path(os.path.realpath(path))
    if real.parent.parent.parent.name == "nvidia":
        wheel = f"nvidia-{real.parent.parent.name.replace('_', '-')}-cu"
        if package := next((p for p in packages if p.name.startswith(wheel)), None):
            return package.version
    named = re.search(r"\.so\.(\d+\.[\d.]*\d)$", real.name)
    stated = next(
        (copy.version for copy in host.cudnn if Path(copy.path) == real and "." in (copy.version or "")), None
    )
    return stated or (named and named[1])


def describe(result: Search, host: Host, packages: Iterable[Package] = ()) -> Iterator[str]:
    for lookup in result.lookups:
        if not lookup.hits:
            yield f"{lookup.name}: not found"
        for index, (path, why) in enumerate(lookup.hits):
            version = version_of(path, host, packages) or "version unknown"
            yield f"{'  shadows' if index else lookup.name + ':'} {path} ({version}; {why})"


def needs_text(result: Search, release: str, host: Host) -> str:
    """What is wanted and what is there, as the cause of a finding."""
    text = f"TensorFlow {minor(release)} needs CUDA {result.build['cuda']} and cuDNN {result.build['cudnn']}, "
    text += "and uses no GPU if one library is missing."
    major = numbers(result.build["cuda"])[:1]
    others = [t.version for t in host.cuda_toolkits if t.version and numbers(t.version)[:1] != major]
    return text + (
        f" The installed CUDA {minor(others[0])} has other file names, and does not stand in." if others else ""
    )
