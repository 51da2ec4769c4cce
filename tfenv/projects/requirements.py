"""pip's requirements files, as people save them."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement

from tfenv.errors import bad_input
from tfenv.util.files import read_text
from tfenv.util.redaction import redact

_OPTION = re.compile(r"(-[a-z]|--[a-z-]+)[\s=]*(.*)")
_LONG_NAMES = {"-r": "--requirement", "-c": "--constraint", "-i": "--index-url", "-f": "--find-links"}
_ALWAYS_IN_FORCE = ("--prefer-binary", "--only-binary", "--require-hashes")
_FILE_LIMIT = 100


@dataclass
class Requirements:
    """All that some requirements files, and those that they include, ask for."""

    packages: list[str] = field(default_factory=list)
    constraints: list[str] = field(default_factory=list)
    index_url: str | None = None
    extra_index_urls: list[str] = field(default_factory=list)
    find_links: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _Line:
    """A line without its comment, joined with those that continue it."""

    text: str
    file: Path
    number: int

    @property
    def where(self) -> str:
        return f"{self.file}, line {self.number}"

    def path_to(self, relative: str) -> Path:
        return self.file.parent / relative.replace("\\", "/")


def read_requirements(paths: list[Path]) -> Requirements:
    reader = _Reader()
    for path in paths:
        reader.read(path, as_constraints=False)
    return reader.found


class _Reader:
    def __init__(self) -> None:
        self.found = Requirements()
        self._seen: set[tuple[str, bool]] = set()

    def read(self, path: Path, as_constraints: bool) -> None:
        text = read_text(path, "requirements file")
        key = (os.path.realpath(path), as_constraints)
        if key in self._seen:
            return
        self._seen.add(key)
        if len(self._seen) > _FILE_LIMIT:
            title = f"{path} is one of over {_FILE_LIMIT} requirements files"
            raise bad_input("bad-requirement", title, fix="Merge some.")
        for line in _lines(text, path):
            if option := _OPTION.fullmatch(line.text):
                name = _LONG_NAMES.get(option[1], option[1])
                self._apply_option(name, option[2].strip("\"'"), line, as_constraints)
            elif as_constraints:
                self.found.constraints.append(_requirement(line))
            else:
                self.found.packages.append(_requirement(line))

    def _apply_option(self, name: str, value: str, line: _Line, as_constraints: bool) -> None:
        if name == "--requirement":
            self.read(line.path_to(value), as_constraints)
        elif name == "--constraint":
            self.read(line.path_to(value), as_constraints=True)
        elif name == "--index-url":
            self.found.index_url = value
        elif name == "--extra-index-url":
            self.found.extra_index_urls.append(value)
        elif name == "--find-links":
            if "://" not in value:
                value = str((line.file.parent / value).absolute())
            self.found.find_links.append(value)
        elif name not in _ALWAYS_IN_FORCE:
            cause = "A deployment holds only built wheels, from the indexes that are set for it."
            fix = (
                "Remove the line. For a project of your own, build it (pip wheel --no-deps PATH) and list the "
                ".whl file."
            )
            raise bad_input("bad-requirement", f"{line.where}: tfenv cannot follow {name}", cause, fix)


def _lines(text: str, file: Path) -> Iterator[_Line]:
    joined = ""
    for number, raw in enumerate([*text.split("\n"), ""], 1):  # the empty line ends a continued last one
        plain = raw.replace("\u00a0", " ")  # text copied from a web page has no-break spaces
        joined += re.sub(r"(^|\s)#.*", "", plain).strip()
        if joined.endswith("\\"):
            joined = joined.removesuffix("\\")
        elif joined:
            yield _Line(_expand_variables(joined), file, number)
            joined = ""


def _expand_variables(text: str) -> str:
    return re.sub(r"\$\{(\w+)\}", lambda match: os.environ.get(match[1], match[0]), text)


def _requirement(line: _Line) -> str:
    """The line as --with takes it: a requirement, or a wheel's path or address."""
    # The lock records a hash for every file, so the line's own are not needed.
    text = re.sub(r"\s--hash[=\s]\S+", "", line.text).strip()
    if text.endswith(".whl") and "://" not in text:
        return str(line.path_to(text).absolute())
    if re.fullmatch(r"\w+://\S+\.whl", text):
        return text
    try:
        return str(Requirement(text))
    except InvalidRequirement as problem:
        title = f"{line.where}: {redact(text)[:200]!r} is not a package requirement"
        fix = "Write one package a line, like pandas or pandas>=2."
        raise bad_input("bad-requirement", title, fix=fix) from problem
