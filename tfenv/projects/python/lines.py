"""A project's package lines: read from text or from a tool's table, and what facts.toml knows of their names."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Any

from packaging.markers import InvalidMarker, Marker
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from tfenv.errors import bad_input
from tfenv.profiles import catalog
from tfenv.profiles.schema import Scoped
from tfenv.projects.python.documents import Node
from tfenv.util.credentials import redact
from tfenv.util.package_lines import PackageLine, split_line, without_hashes
from tfenv.util.toml import read_table

TENSORFLOW = "tensorflow"


@dataclass(frozen=True, kw_only=True)
class Bounds(Scoped):
    requires: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class CondaNames:
    native: tuple[str, ...]
    not_native: tuple[str, ...]
    minor_only: tuple[str, ...]
    renamed: dict[str, str]


@dataclass(frozen=True, kw_only=True)
class Facts:
    """The tables of facts.toml, which says what each means."""

    cuda: tuple[str, ...]
    tensorflow_aliases: tuple[str, ...]
    internals: tuple[str, ...]
    other_frameworks: tuple[str, ...]
    hosted: tuple[str, ...]
    first_strict_release: str
    left_out: dict[str, tuple[str, ...]]  # by reason
    misnamed: dict[str, str]
    implied: dict[str, tuple[str, ...]]  # by requirement
    one_system: dict[str, tuple[str, ...]]  # by sys_platform
    first_wheels: dict[str, str]
    conda: CondaNames
    bounds: tuple[Bounds, ...]


@cache
def facts() -> Facts:
    return read_table(Facts, Path(__file__).with_name("facts.toml"))


def is_among(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def group_of(name: str, groups: Mapping[str, Iterable[str]]) -> str | None:
    """The first key whose patterns match the name."""
    return next((key for key, patterns in groups.items() if is_among(name, patterns)), None)


def is_tensorflow_name(name: str) -> bool:
    """Whether a normalised name is one of TensorFlow's distributions, or an alias such as tf-nightly."""
    return name in catalog.distributions() or is_among(name, facts().tensorflow_aliases)


@dataclass(frozen=True)
class Line:
    """A PackageLine, with the two things that a project's file may say of it and pip's syntax does not carry."""

    parts: PackageLine  # with the specifier and the marker in their usual spelling
    name: str = ""  # normalised. A lock or a table also names a folder's package, which stays out of `parts`
    index: str = field(default="", compare=False)  # the name of the index that the package is tied to

    @classmethod
    def of(cls, parts: PackageLine) -> "Line":
        return cls(parts, canonicalize_name(parts.name))

    @classmethod
    def named(cls, name: str, specifier: str = "", marker: str = "") -> "Line":
        """A line from parts that are known to be valid."""
        return cls.of(PackageLine(name=name, specifier=specifier, marker=marker))

    @property
    def specifier(self) -> str:
        return self.parts.specifier

    @property
    def marker(self) -> str:
        return self.parts.marker

    @property
    def location(self) -> str:
        return self.parts.location

    @property
    def extras(self) -> list[str]:
        return re.findall(r"[\w.-]+", self.parts.extras)

    @property
    def is_tensorflow(self) -> bool:
        return is_tensorflow_name(self.name)

    @property
    def package(self) -> str:
        """The line's name, with one name for all of TensorFlow's distributions."""
        return TENSORFLOW if self.is_tensorflow else self.name

    def is_at(self, folder: Path) -> bool:
        """Whether the line installs this folder."""
        return self.parts.is_path and os.path.realpath(self.location) == os.path.realpath(folder)

    def with_parts(self, **parts: Any) -> "Line":
        """A copy with these fields of its PackageLine replaced. It keeps its hashes."""
        return replace(self, parts=replace(self.parts, **parts))

    def changed(self, *, name: str | None = None, specifier: str | None = None, marker: str | None = None) -> "Line":
        """A copy that asks for something else. It has no hashes, which were those of another file."""
        if specifier is None or self.location:
            specifier = self.specifier
        line = Line.named(name or self.name, specifier, _usual_marker(marker) if marker else self.marker)
        return replace(line.with_parts(extras=self.parts.extras, location=self.location), index=self.index)

    def only_where(self, marker: str) -> "Line":
        """A copy that applies only where both its own marker and this one do."""
        if not marker:
            return self
        return self.with_parts(marker=_usual_marker(all_of(self.marker, marker)))

    def from_place(self, place: "Line") -> "Line":
        """The line of a folder or an address, with this line's name, extras and marker."""
        extras = self.parts.extras or place.parts.extras
        return replace(place, name=self.name).with_parts(extras=extras, marker=self.marker or place.marker)

    def __str__(self) -> str:
        """The name and the specifier, for messages."""
        if self.name:
            return f"{self.name}{self.specifier}"
        return redact(str(self.parts))


def parse_line(text: str) -> Line:
    """The line that the text spells. Text that pip would refuse gives an empty line, which has no name."""
    parts = split_line(text)
    if parts.location:
        return Line.of(parts)
    try:
        requirement = Requirement(without_hashes(text))
    except (InvalidRequirement, RecursionError):
        return Line(PackageLine())
    specifier, marker = str(requirement.specifier), str(requirement.marker or "")
    return Line.of(replace(parts, extras=_bracketed(sorted(requirement.extras)), specifier=specifier, marker=marker))


def requirement_in(path: Path, text: str) -> Line:
    """The line that the text spells. Raises TfenvError unless it is one requirement with a name."""
    line = parse_line(text.strip())
    if not line.name or "\n" in text.strip():
        title = f"{path}: {redact(text)[:200]!r} is not a package requirement"
        raise bad_input("bad-requirement", title, fix="Write it like pandas or pandas>=2.")
    return line


def requirement_from(
    path: Path, name: str, *, extras: Iterable[str] = (), specifier: str = "", marker: str = "", url: str = ""
) -> Line:
    """The line whose parts a file gives under separate keys. Raises TfenvError unless they make a requirement."""
    parts = PackageLine(name=name, extras=_bracketed(extras), specifier=specifier, marker=marker, location=url)
    return requirement_in(path, str(parts))


def table_line(name: str, table: Node, specifier: str, marker: str) -> Line:
    """The line for a dependency's table in Poetry, Pipenv or pixi. Each has its own way to write a version."""
    place = place_in(table, name)
    extras = table["extras"].texts()
    line = requirement_from(table.path, name, extras=extras, specifier="" if place else specifier, marker=marker)
    return line.from_place(place) if place else line


def place_in(table: Node, name: str) -> Line | None:
    """The folder, repository or address that a dependency's table names, if any.

    uv, Poetry, Pipenv and pixi share most of these keys, and give none of them another meaning.
    """
    path = (table["path"] or table["file"]).text()
    if path and "://" not in path:
        return folder_line(table.path.parent, path, editable=bool(table["editable"] or table["develop"]))
    url = path or table["url"].text()
    subdirectory = table["subdirectory"].text()
    if table["git"]:
        revision = table["rev"] or table["tag"] or table["branch"] or table["ref"]
        url = git_address(table["git"].text(), revision.text(), subdirectory)
    elif url and subdirectory and "#subdirectory=" not in url:
        url += f"#subdirectory={subdirectory}"
    return requirement_from(table.path, name, url=url) if url else None


def folder_line(root: Path, relative: str, *, editable: bool, name: str = "") -> Line:
    """The line for a folder or an archive that a project's file names."""
    parts = split_line(os.path.abspath(root / relative.replace("\\", "/")))  # the path may end in extras
    return Line(replace(parts, editable=editable), canonicalize_name(name))


def git_address(repository: str, revision: str = "", subdirectory: str = "") -> str:
    """A repository's address as pip takes it. git's short form, user@host:path, becomes an ssh address."""
    if "://" not in repository:
        repository = "ssh://" + repository.replace(":", "/", 1)
    address = "git+" + repository.removeprefix("git+")
    if revision:
        address += f"@{revision}"
    if subdirectory:
        address += f"#subdirectory={subdirectory}"
    return address


def all_of(*markers: str) -> str:
    """The marker that is true where all of these are."""
    return " and ".join(f"({marker})" for marker in markers if marker)


def _usual_marker(marker: str) -> str:
    """The marker in its usual spelling. A malformed marker stays as it is, and is refused if its line is taken."""
    try:
        return str(Marker(marker))
    except (InvalidMarker, RecursionError):
        return marker


def _bracketed(extras: Iterable[str]) -> str:
    listed = ",".join(extras)
    return listed and f"[{listed}]"
