"""Tells the files of a Python project by their names."""

import enum
import os
import re
from dataclasses import dataclass
from pathlib import Path

from tfenv.util.files import list_folder, read_optional


class Kind(enum.Enum):
    METADATA = enum.auto()
    UV_LOCK = enum.auto()
    POETRY_LOCK = enum.auto()
    PDM_LOCK = enum.auto()
    PYLOCK = enum.auto()
    PIXI = enum.auto()
    PIPFILE = enum.auto()
    PIPFILE_LOCK = enum.auto()
    ENVIRONMENT = enum.auto()
    REQUIREMENTS = enum.auto()


class Purpose(enum.Enum):
    """What the words in a file's name say that it is for."""

    BASE = enum.auto()
    CPU = enum.auto()
    GPU = enum.auto()
    DEVELOPMENT = enum.auto()
    OTHER = enum.auto()


_BY_NAME = {
    "pyproject.toml": Kind.METADATA,
    "setup.cfg": Kind.METADATA,
    "setup.py": Kind.METADATA,
    "uv.lock": Kind.UV_LOCK,
    "poetry.lock": Kind.POETRY_LOCK,
    "pdm.lock": Kind.PDM_LOCK,
    "pixi.toml": Kind.PIXI,
    "pipfile": Kind.PIPFILE,
    "pipfile.lock": Kind.PIPFILE_LOCK,
}
_BY_ENDING = {
    ".yml": Kind.ENVIRONMENT,
    ".yaml": Kind.ENVIRONMENT,
    ".txt": Kind.REQUIREMENTS,
    ".in": Kind.REQUIREMENTS,
    ".pip": Kind.REQUIREMENTS,
}
_KIND_WORDS = {
    Kind.REQUIREMENTS: {"requirements", "requirement", "reqs", "requires"},
    Kind.ENVIRONMENT: {"environment", "env", "conda"},
}
_FOLDERS = ("requirements", "reqs", "environments", "envs", "conda")
_PLAIN_WORDS = {"base", "common", "core", "default", "main", "prod", "production", "runtime", "pip", "pylock"}
_DEVELOPMENT_WORDS = {"dev", "devel", "develop", "development", "test", "tests", "testing", "doc", "docs", "lint", "ci"}
_TOOL_WORDS = {"linting", "linters", "typing", "types", "mypy", "format", "coverage", "documentation", "release"}
_CONDA_LIST = re.compile(r"conda-[\w-]+\.lock|(spec-?file|spec-list|explicit)\.txt")  # as conda's tools name it
_GPU_WORDS = {"gpu", "cuda", "nvidia"}


@dataclass(frozen=True)
class ProjectFile:
    path: Path
    kind: Kind

    @property
    def purpose(self) -> Purpose:
        words = _words(self.path) - _PLAIN_WORDS - _KIND_WORDS[Kind.REQUIREMENTS] - _KIND_WORDS[Kind.ENVIRONMENT]
        if not words or self.path.name.lower() in _BY_NAME or _CONDA_LIST.fullmatch(self.path.name):
            return Purpose.BASE
        if words & _DEVELOPMENT_WORDS:
            return Purpose.DEVELOPMENT
        if words in ({"cpu"}, {"no", "gpu"}, {"nogpu"}):
            return Purpose.CPU
        if words <= _GPU_WORDS:
            return Purpose.GPU
        return Purpose.OTHER


def is_for_development(group: str) -> bool:
    """Whether the name of a group of dependencies says that the program itself does not need them."""
    return bool(set(re.findall(r"[a-z0-9]+", group.lower())) & (_DEVELOPMENT_WORDS | _TOOL_WORDS))


def kind_of(path: Path) -> Kind | None:
    """The kind of a file that the user named."""
    name = path.name.lower()
    if re.fullmatch(r"pylock\.([^.]+\.)?toml", name):
        return Kind.PYLOCK
    if _CONDA_LIST.fullmatch(name):
        return Kind.REQUIREMENTS
    return _BY_NAME.get(name) or _BY_ENDING.get(path.suffix.lower())


def is_code(path: Path) -> bool:
    """Whether a file that the user named is a script or a notebook."""
    return path.suffix.lower() in (".py", ".ipynb") and kind_of(path) is None


def files_in(root: Path) -> list[ProjectFile]:
    """The project's files, the plainest name of each kind first."""
    paths = [root / name for name in list_folder(root)]
    paths += [root / folder / name for folder in _FOLDERS for name in list_folder(root / folder)]
    found = []
    for path in paths:
        kind = kind_of(path)
        if kind and os.path.isfile(path) and _belongs(kind, path, root):
            found.append(ProjectFile(path, kind))
    return sorted(found, key=lambda file: (file.path.suffix == ".in", len(file.path.parts), len(file.path.name)))


def root_of(path: Path) -> Path:
    """The project's folder, given the folder itself or one of its files."""
    if os.path.isdir(path):
        return path
    if path.parent.name in _FOLDERS and kind_of(path) in _KIND_WORDS:
        return path.parent.parent
    return path.parent


def _belongs(kind: Kind, path: Path, root: Path) -> bool:
    if kind not in _KIND_WORDS or _CONDA_LIST.fullmatch(path.name):
        return path.parent == root
    if path.name.startswith("."):
        return False
    is_named = path.parent != root or bool(_words(path) & _KIND_WORDS[kind])
    if kind is Kind.ENVIRONMENT and path.stem != "environment":  # YAML serves many ends, and conda takes any name
        keys = set(re.findall(r"^(\w+):", read_optional(path) or "", re.MULTILINE))
        return "dependencies" in keys and (is_named or bool(keys & {"channels", "prefix"}))
    return is_named


def _words(path: Path) -> set[str]:
    return set(re.findall(r"[a-z0-9]+", path.stem.lower()))
