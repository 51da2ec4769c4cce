"""Walks a project's folders: which files are code, what each is for, and which modules are the project's own."""

import enum
import os
import posixpath
import re
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from tfenv.projects.code.guards import FRAMEWORKS
from tfenv.runtime.manifest import MANIFEST
from tfenv.util.files import any_length

CODE = (".py", ".ipynb")
_MOST_FOLDERS = 50_000
_NOT_THE_PROJECTS = {"build", "dist", "node_modules", "site-packages", "dist-packages", "__pycache__", "__MACOSX"}
_MARKS_OF_AN_ENVIRONMENT = {"pyvenv.cfg", "conda-meta", MANIFEST, ".tfenv"}
_MODULES = (*CODE, ".pyx", ".so", ".pyd", ".proto")
_README = re.compile(r"(?i)(read_?me|install(ation|ing)?)([._-][\w.-]*)?\.(md|markdown|rst|txt)|readme|(?-i:INSTALL)")
_DOCKERFILE = re.compile(r"(?i)(docker|container)file([._-](?!.*\.(md|py|dockerignore)$).*)?|.*\.dockerfile")
_REQUIREMENTS = re.compile(r"(?i).*(requirement|reqs).*\.(txt|in|pip)|environment.*\.ya?ml")
_MAY_MATTER = re.compile(r"(?i)read_?me|install|erfile|req|environment")
_TESTS = re.compile(r"(?i)(^|/)((unit|integration|e2e)[_-]?)?(tests?|testing|testdata)/")
_EXAMPLES = re.compile(r"(?i)(^|/)(docs?|documentation|docs_src|samples|([^/]*[_-])?(examples?|benchmarks?))/")
_TOOLING = {"setup.py", "noxfile.py", "versioneer.py", "ez_setup.py"}


class Role(enum.IntEnum):
    """What a file is for, as far as its path shows."""

    PROGRAM = 0
    EXAMPLE = 1  # docs and benchmarks too
    TOOLING = 2  # tests, and what builds the project


@dataclass(frozen=True)
class Folder:
    path: str  # from the root. It is empty or ends in a slash
    files: list[str]  # the sorted names of its regular files that are modules, instructions or requirements


def walk(root: Path, most_entries: int | None = None) -> Iterator[Folder]:
    """The project's folders, shallowest first, without hidden ones, environments, deployments and build output."""
    waiting = deque([""])
    for _ in range(_MOST_FOLDERS):
        if not waiting:
            return
        path = waiting.popleft()
        files, folders = [], []
        is_environment = False
        with suppress(OSError), os.scandir(any_length(os.path.join(root, path))) as entries:
            for entry in islice(entries, most_entries):
                name = entry.name
                is_environment |= name in _MARKS_OF_AN_ENVIRONMENT
                if name.startswith(".") or name in _NOT_THE_PROJECTS:
                    continue
                if entry.is_dir(follow_symlinks=False):
                    folders.append(name)
                    # virtualenv wrote no pyvenv.cfg before its release 20.
                    is_environment |= name in ("bin", "Scripts") and os.path.isfile(f"{entry.path}/activate_this.py")
                elif (name.lower().endswith(_MODULES) or _MAY_MATTER.search(name)) and os.path.isfile(entry):
                    files.append(name)
        if not path or not is_environment:
            waiting += [f"{path}{name}/" for name in sorted(folders)]
            yield Folder(path, sorted(files))


def role_of(file: str) -> Role:
    if _TESTS.search(file) or posixpath.basename(file) in _TOOLING:
        return Role.TOOLING
    return Role.EXAMPLE if _EXAMPLES.search(file) else Role.PROGRAM


def is_readme(name: str) -> bool:
    return bool(_README.fullmatch(name))


def is_dockerfile(name: str) -> bool:
    return bool(_DOCKERFILE.fullmatch(name))


def describes_setup(file: str) -> bool:
    """Whether a file is a README in the top two levels, a Dockerfile, or a list of packages in a subfolder."""
    depth, name = file.count("/"), posixpath.basename(file)
    return (depth < 2 and is_readme(name)) or is_dockerfile(name) or (depth > 0 and bool(_REQUIREMENTS.fullmatch(name)))


class OwnModules:
    """Tells the project's modules from those of packages. `is_published` says whether a known package has a name."""

    def __init__(self, root: Path, folders: list[Folder], is_published: Callable[[str], bool]) -> None:
        self._is_published = is_published
        self._packages = {folder.path for folder in folders if folder.path and "__init__.py" in folder.files}
        self._paths = {path.rstrip("/") for path in self._packages}  # of modules and packages, without endings
        self._homes: dict[str, list[str]] = defaultdict(list)  # by name, the folders with such a module or subfolder
        self._names = {os.path.basename(os.path.abspath(root)).replace("-", "_")}
        for folder in folders:
            if folder.path:
                name = posixpath.basename(folder.path[:-1])
                self._homes[name].append(folder.path[: -len(name) - 1])
            self._names.update(name.removesuffix(".ipynb") for name in folder.files if name.endswith(".ipynb"))
            for name in (module for file in folder.files for module in modules_of(file)):
                self._homes[name].append(folder.path)
                self._paths.add(folder.path + name)

    def has(self, name: str, importer: str) -> bool:
        """Whether a dotted name that a file imports is the project's."""
        top = name.partition(".")[0]
        if not top:
            return True
        if top not in self._homes and top not in self._names:
            return False
        if top not in FRAMEWORKS and not self._is_published(name):
            return True
        return any(self._is_found_in(home, name.split("."), importer) for home in self._homes.get(top, ()))

    def _is_found_in(self, home: str, parts: list[str], importer: str) -> bool:
        path = home + parts[0]
        is_above = importer.startswith(home)
        if importer == f"{path}.py":
            return False
        if parts[0] in FRAMEWORKS:  # many projects name an adapter or an example so, and few hold a copy
            return f"{path}/" in self._packages and home in ("", "src/")
        if home in self._packages and home != "src/" and (not is_above or importer.startswith(f"{path}/")):
            return False
        return any(home + "/".join(parts[:count]) in self._paths for count in range(1, len(parts) + 1))


def modules_of(file_name: str) -> list[str]:
    """The modules that a file is, or is compiled to."""
    stem = file_name.partition(".")[0]
    if file_name.endswith(".proto"):
        return [f"{stem}_pb2", f"{stem}_pb2_grpc"]
    return [stem] if file_name == f"{stem}.py" or file_name.endswith((".pyx", ".so", ".pyd")) else []
