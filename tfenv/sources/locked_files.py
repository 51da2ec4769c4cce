"""A file in a lock, the user's lines that speak of it, and the hash by which a lock knows a user's folder."""

import contextlib
import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatch
from pathlib import Path

from tfenv.profiles.model import Source
from tfenv.runtime.manifest import STATE
from tfenv.util.files import INSIDE, MB, PLAIN_NAME, read_optional
from tfenv.util.hashing import digest_of, sha256_of
from tfenv.util.package_lines import Origin, PackageLine
from tfenv.util.records import OMIT_DEFAULT, TRANSIENT, checked
from tfenv.util.toml import parse_toml

_METADATA = ("pyproject.toml", "setup.py", "setup.cfg", "requirements*.txt", "requirements/*.txt")
_NOT_SOURCE = (".*", "__pycache__", "*.egg-info", "*.pyc")
_NOT_SOURCE_AT_TOP = ("build", "dist", "*.lock", "tfenv.toml", "tf-runtime*")
_ENVIRONMENT_MARKS = (STATE, "pyvenv.cfg", "conda-meta")
_COMMIT = checked(re.compile(r"[0-9a-f]{40,64}").fullmatch, "a commit's full hash")


@dataclass(frozen=True, kw_only=True)
class LockedFile:
    """A file by its name and hash, so that any mirror can serve it."""

    source: Source
    name: str = field(metadata=PLAIN_NAME)
    version: str = field(metadata=PLAIN_NAME)
    file: str = field(metadata=INSIDE)  # for conda, with its platform folder; for archives, with their path
    sha256: str = field(metadata=checked(re.compile(r"[0-9a-f]{64}").fullmatch, "64 hexadecimal digits"))
    size: int | None = None
    published_hash: bool = True  # false where upstream gives none, and this is the one that was first seen
    noarch_python: bool = False
    # The user's own source. A folder's hash is of its content, and a repository's of its commit.
    origin: Origin = field(default=Origin.INDEX, metadata=OMIT_DEFAULT)
    location: str = field(default="", metadata=OMIT_DEFAULT)  # with no credential, and no path of one machine
    commit: str | None = field(default=None, metadata=OMIT_DEFAULT | _COMMIT)
    # For a package that is built from source, the requirements that led the solver to it.
    needed_by: tuple[str, ...] = field(default=(), compare=False, metadata=TRANSIENT)

    @property
    def needs_build(self) -> bool:
        return self.source is Source.WHEEL and not self.file.endswith(".whl")


def is_source_of(line: PackageLine, file: LockedFile) -> bool:
    """Whether the line names what was locked. A file or folder on this machine must also have the same content."""
    if (line.origin, line.for_sharing().location) != (file.origin, file.location):
        return False
    if line.is_folder:
        return folder_digest(line) == file.sha256
    if line.origin is Origin.ARCHIVE and line.is_local:
        return os.path.isfile(line.path) and sha256_of(line.path) == file.sha256
    return True


def hashed_lines(lines: Iterable[PackageLine], name: str) -> list[PackageLine]:
    """The user's lines that list hashes for a package from an index."""
    return [line for line in lines if line.hashes and not line.location and line.package == name]


def folder_digest(line: PackageLine) -> str:
    """The hash of a folder's sources. An editable project's sources are live, so only its metadata is hashed."""
    folder = Path(line.path)
    files = _sources(folder)
    if line.origin is Origin.EDITABLE:
        files = (path for pattern in _METADATA for path in folder.glob(pattern))
    return digest_of({path.relative_to(folder).as_posix(): _file_digest(path) for path in files if path.is_file()})


def _sources(folder: Path) -> Iterator[Path]:
    """Every file in the folder, except what builds, version control, environments and tfenv keep there."""
    for parent, folders, files in os.walk(folder):
        patterns: tuple[str, ...] = _NOT_SOURCE
        if parent == os.fspath(folder):
            patterns += _NOT_SOURCE_AT_TOP
        folders[:] = [name for name in _except(folders, patterns) if not _is_environment(Path(parent, name))]
        yield from (Path(parent, name) for name in _except(files, patterns))


def _except(names: list[str], patterns: tuple[str, ...]) -> list[str]:
    return [name for name in names if not any(fnmatch(name, pattern) for pattern in patterns)]


def _is_environment(folder: Path) -> bool:
    return any(os.path.exists(folder / mark) for mark in _ENVIRONMENT_MARKS)


def _file_digest(path: Path) -> str:
    if path.name == "pyproject.toml":
        with contextlib.suppress(ValueError, AttributeError, TypeError):  # the build says what is wrong with it
            return _without_own_table(path)
    if path.stat().st_size > 16 * MB:
        return sha256_of(path)
    return hashlib.sha256(path.read_bytes().replace(b"\r\n", b"\n")).hexdigest()  # git changes line ends on Windows


def _without_own_table(path: Path) -> str:
    """The hash of pyproject.toml without [tool.tfenv], which `tfenv add` edits after it has locked."""
    document = parse_toml(read_optional(path) or "")
    tools = document.pop("tool", {})
    tools.pop("tfenv", None)
    return digest_of([document, tools])
