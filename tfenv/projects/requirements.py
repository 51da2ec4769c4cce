"""pip's requirements files, as people save them."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from tfenv.errors import bad_input
from tfenv.util.files import read_text
from tfenv.util.redaction import redact

_OPTION = re.compile(r"(-[a-z]|--[a-z-]+)[\s=]*(.*)")
_ALIASES = {"-r": "--requirement", "-c": "--constraint", "-i": "--index-url", "-f": "--find-links"}
_ALREADY_SO = ("--prefer-binary", "--only-binary", "--require-hashes")
_FILE_LIMIT = 100


@dataclass
class Requirements:
    packages: list[str] = field(default_factory=list)
    constraints: list[str] = field(default_factory=list)
    index_url: str | None = None
    extra_index_urls: list[str] = field(default_factory=list)
    find_links: list[str] = field(default_factory=list)
    seen: set[tuple[str, bool]] = field(default_factory=set)


def read_requirements(paths: list[Path]) -> Requirements:
    found = Requirements()
    for path in paths:
        _read(path, found, constraint=False)
    return found


def _read(path: Path, found: Requirements, constraint: bool) -> None:
    text = read_text(path, "requirements file")
    if (os.path.realpath(path), constraint) in found.seen:
        return
    found.seen.add((os.path.realpath(path), constraint))
    if len(found.seen) > _FILE_LIMIT:
        raise bad_input("bad-requirement", f"{path} is one of over {_FILE_LIMIT} requirements files", fix="Merge some.")
    pending = ""
    for number, raw in enumerate([*text.split("\n"), ""], 1):
        line = pending + re.sub(r"(^|\s)#.*", "", raw.replace("\u00a0", " ")).strip()
        pending = line[:-1] if line.endswith("\\") else ""
        if line and not pending:
            line = re.sub(r"\$\{(\w+)\}", lambda match: os.environ.get(match[1], match[0]), line)
            _take(line, f"{path}, line {number}", path.parent, found, constraint)


def _take(line: str, where: str, folder: Path, found: Requirements, constraint: bool) -> None:
    option = _OPTION.fullmatch(line)
    if not option:
        # The lock records a hash for every file, so the file's own are not needed.
        requirement = _requirement(re.sub(r"\s--hash[=\s]\S+", "", line).strip(), where, folder)
        (found.constraints if constraint else found.packages).append(requirement)
        return
    name, value = _ALIASES.get(option[1], option[1]), option[2].strip("\"'")
    if name in ("--requirement", "--constraint"):
        _read(folder / value.replace("\\", "/"), found, constraint or name == "--constraint")
    elif name == "--index-url":
        found.index_url = value
    elif name == "--extra-index-url":
        found.extra_index_urls.append(value)
    elif name == "--find-links":
        found.find_links.append(value if "://" in value else str((folder / value).absolute()))
    elif name not in _ALREADY_SO:
        cause = "A deployment holds only built wheels, from the indexes that are set for it."
        fix = "Remove the line. For a project of your own, build it (pip wheel --no-deps PATH) and list the .whl file."
        raise bad_input("bad-requirement", f"{where}: tfenv cannot follow {name}", cause, fix)


def _requirement(line: str, where: str, folder: Path) -> str:
    from packaging.requirements import InvalidRequirement, Requirement

    if line.endswith(".whl") and "://" not in line:
        return str((folder / line.replace("\\", "/")).absolute())
    try:
        return line if re.fullmatch(r"\w+://\S+\.whl", line) else str(Requirement(line))
    except InvalidRequirement as problem:
        fix = "Write one package a line, like pandas or pandas>=2."
        raise bad_input(
            "bad-requirement", f"{where}: {redact(line)[:200]!r} is not a package requirement", fix=fix
        ) from problem
