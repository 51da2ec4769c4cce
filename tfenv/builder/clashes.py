"""Packages that write the same file with different content: whose copy stays, and what the user is told."""

import ast
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from importlib.metadata import PathDistribution
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tfenv.builder.records import Record, read_records
from tfenv.findings import Finding, warning
from tfenv.resolver.plan import Build
from tfenv.util.package_lines import split_line
from tfenv.util.trees import link_or_copy
from tfenv.util.wording import counted, listing

Stubs = set[tuple[str, str]]  # the __init__.py files that only mark a namespace, each as its package and its path
_NAMESPACE_CALLS = {"extend_path", "declare_namespace", "__import__"}


@dataclass(frozen=True)
class Clashes:
    """Settles and reports the file clashes of one runtime."""

    build: Build
    stubs: Stubs  # `settle` adds those that it meets

    def settle(self, folder: Path, unpack_alone: Callable[[str], Path]) -> None:
        """Gives each contested file the copy of the package that ranks best.

        uv unpacks wheels in parallel, so chance would decide, and could mix the files of two libraries.
        """
        contested = _contested(read_records(folder))
        names = sorted({name for names in contested.values() for name in names})
        alone = {name: unpack_alone(name) for name in names}
        for path, writers in contested.items():
            self.stubs.update((name, path) for name in writers if _is_stub(alone[name] / path))
            owner = min(writers, key=lambda name: ((name, path) in self.stubs, self._rank(name)))
            (folder / path).unlink(missing_ok=True)
            link_or_copy(alone[owner] / path, folder / path)

    def findings(self, site: Path) -> list[Finding]:
        """One for each set of packages that clash in the finished runtime."""
        paths: defaultdict[tuple[str, ...], list[str]] = defaultdict(list)
        records = read_records(site)
        for path, writers in _contested(records).items():
            real = [name for name in writers if (name, path) not in self.stubs]
            if len({_content(records[name], path) for name in real}) > 1:
                paths[tuple(sorted(real, key=self._rank))].append(path)
        return [self._finding(names, files, records) for names, files in paths.items()]

    def _rank(self, name: str) -> tuple[bool, bool, bool, str]:
        """Lowest is best: TensorFlow, NVIDIA's wheels for its CUDA, what was asked for by name, and then the rest."""
        cuda = self.build.cuda
        is_own_cuda = bool(cuda and name.endswith(f"-cu{cuda.version.partition('.')[0]}"))
        asked = {canonicalize_name(Requirement(line).name) for line in self.build.packages.wheels}
        return name != self.build.distribution, not is_own_cuda, name not in asked, name

    def _finding(self, names: tuple[str, ...], paths: list[str], records: Mapping[str, Record]) -> Finding:
        owner, *others = names
        title = f"{listing(names)} write {counted(len(paths), 'file')} in the same place, with different content"
        cause = f"The runtime has the copy from {owner}, so {listing(others)} may not work as it should."
        if users := _dependants(others, records):
            cause += f" That is needed by {listing(users)}."
        fix = "Ask for only one of them, or deploy the two apart."
        if all(name.startswith("nvidia-") for name in names):
            fix = "Take the CPU build of the other framework, or one for TensorFlow's CUDA, or deploy the two apart."
        return warning("file-clash", title, cause, fix, paths[:10])


def _contested(records: Mapping[str, Record]) -> dict[str, list[str]]:
    """The files that packages give different content, each with all that write it."""
    writers: defaultdict[str, list[str]] = defaultdict(list)
    for name, record in records.items():
        for path in record.hashes:
            writers[path].append(name)
    shared = {path: names for path, names in writers.items() if len(names) > 1}
    return {path: names for path, names in shared.items() if len({_content(records[name], path) for name in names}) > 1}


def _content(record: Record, path: str) -> str:
    """What a file is compared by: its hash, or for a console script the function that it calls.

    A script's text will not do, because it names the Python that happened to install it.
    """
    if path.startswith("bin/"):
        for entry in PathDistribution(record.folder).entry_points.select(group="console_scripts"):
            if entry.name == os.path.basename(path).removesuffix(".exe"):
                return entry.value.replace(" ", "")
    return record.hashes[path]


def _is_stub(path: Path) -> bool:
    """Whether it is an __init__.py that does nothing, or only makes its folder a namespace."""
    if path.name != "__init__.py":
        return False
    try:
        return all(map(_is_stub_statement, ast.parse(path.read_bytes()).body))
    except (SyntaxError, ValueError, OSError):
        return False


def _is_stub_statement(node: ast.stmt) -> bool:
    if isinstance(node, ast.Try):
        handled = [statement for handler in node.handlers for statement in handler.body]
        return all(map(_is_stub_statement, [*node.body, *handled, *node.orelse, *node.finalbody]))
    if isinstance(node, ast.Import):
        return all(alias.name in ("pkgutil", "pkg_resources") for alias in node.names)
    if isinstance(node, ast.ImportFrom):
        return node.module in ("pkgutil", "pkg_resources", "__future__")
    if isinstance(node, ast.Expr | ast.Assign) and isinstance(node.value, ast.Call):
        return ast.unparse(node.value.func).rpartition(".")[2] in _NAMESPACE_CALLS
    return isinstance(node, ast.Pass) or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))


def _dependants(names: Iterable[str], records: Mapping[str, Record]) -> list[str]:
    wanted = set(names)
    return [name for name, record in records.items() if wanted & _needs(record)]


def _needs(record: Record) -> set[str]:
    lines = [line for line in PathDistribution(record.folder).requires or () if "extra" not in line.partition(";")[2]]
    return {canonicalize_name(split_line(line).name) for line in lines}
