"""pip's requirements files, as people save them and as `pip freeze` writes them."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from packaging.utils import parse_wheel_filename

from tfenv.errors import TfenvError, bad_input
from tfenv.findings import Finding, info, warning
from tfenv.request.requirements import is_tensorflow, parse_constraints, parse_line
from tfenv.sources.network import Network, PackageIndex
from tfenv.util.credentials import REFERENCE, expand_variables, redact
from tfenv.util.files import TEXT_LIMIT, TooLarge, file_name_of, read_text, size_errors
from tfenv.util.package_lines import PROJECT_FILES, Origin, PackageLine, split_line
from tfenv.util.wording import counted

_OPTION = re.compile(r"(-[a-z]|--[a-z-]+)=?(.*)")
_LONG_NAMES = {"-r": "--requirement", "-c": "--constraint", "-i": "--index-url", "-f": "--find-links"}
_SWITCHES = ("--pre", "--no-index", "--require-hashes", "--prefer-binary")
_WITHOUT_EFFECT = ("--no-binary", "--only-binary", "--use-feature")
_WITH_VALUE = (*_LONG_NAMES.values(), "--extra-index-url", "--trusted-host")
_FILE_LIMIT = 100
MOST_PACKAGES = 2000
_MOST_HASHES = 50_000
_MOST_LINES = 200_000
# conda-build works in NAME_MILLISECONDS/work, and rattler-build in rattler-build_NAME_SECONDS/work.
_BUILD_FOLDER = re.compile(r"_\d{10,13}/work\b|/(conda-bld|feedstock_root|build_artifacts|croot|rattler-build_[^/]*)/")


@dataclass
class Requirements:
    """All that some requirements files, and those that they include, ask for."""

    packages: list[str] = field(default_factory=list)
    constraints: list[str] = field(default_factory=list)
    index_url: str | None = None
    extra_index_urls: list[str] = field(default_factory=list)
    find_links: list[str] = field(default_factory=list)
    trusted_hosts: list[str] = field(default_factory=list)
    indexes: list[PackageIndex] = field(default_factory=list)  # those of a project
    ties: list[str] = field(default_factory=list)
    overrides: list[str] = field(default_factory=list)
    no_index: bool = False
    pre: bool = False
    files: list[Path] = field(default_factory=list)  # all that were read, included ones too
    notes: list[Finding] = field(default_factory=list)  # the lines that were not taken as they stand

    def applied_to(self, network: Network) -> Network:
        """The network with the files' indexes added. An --index-url on the command line wins."""
        return replace(
            network,
            index_url=network.index_url or self.index_url,
            extra_index_urls=(*network.extra_index_urls, *self.extra_index_urls),
            find_links=(*network.find_links, *self.find_links),
            trusted_hosts=(*network.trusted_hosts, *self.trusted_hosts),
            indexes=(*network.indexes, *self.indexes),
            no_index=network.no_index or (self.no_index and not network.index_url),
        )


@dataclass(frozen=True)
class ParsedRequirements:
    """A requirements file for the readers of a project, which go on working with its lines."""

    packages: list[PackageLine]
    constraints: list[PackageLine]
    options: Requirements  # all the rest, with no lines


@dataclass(frozen=True)
class _Line:
    """A line without its comment, joined with those that continue it."""

    text: str
    file: Path
    number: int

    @property
    def where(self) -> str:
        return f"{self.file}, line {self.number}"

    @property
    def is_options(self) -> bool:
        return self.text.startswith("-") and not self.text.startswith(("-e", "--editable"))

    def path_to(self, relative: str) -> Path:
        return self.file.parent / expand_variables(relative).replace("\\", "/")


def read_requirements(paths: list[Path]) -> Requirements:
    """What the files ask for, with each line as text in its usual spelling."""
    reader = _Reader()
    for path in paths:
        reader.read(path, as_constraints=False)
    parsed = reader.finish()
    return replace(
        parsed.options, packages=list(map(str, parsed.packages)), constraints=list(map(str, parsed.constraints))
    )


def parse_requirements(path: Path, text: str | None = None) -> ParsedRequirements:
    """What one file asks for. `text` stands in for its content, for pip's lines inside a file of another kind."""
    reader = _Reader(is_projects=True)
    if text is None:
        reader.read(path, as_constraints=False)
    else:
        reader.read_lines(text, path, as_constraints=False)
    return reader.finish()


def is_conda_list(text: str, *, explicit: bool = False) -> bool:
    """Whether a file is what `conda list --explicit` writes or, unless `explicit`, `conda list --export`."""
    pattern = r"@EXPLICIT" if explicit else r"@EXPLICIT|[\w.-]+=[\w.*+!]+(=\S+)?"
    return re.search(rf"^({pattern})[ \t]*$", text, re.MULTILINE) is not None


class _Reader:
    """Gathers the lines of some files and of those that they include, within one set of limits."""

    def __init__(self, is_projects: bool = False) -> None:
        self._is_projects = is_projects  # a project's file may never have been given to pip
        self._packages: list[PackageLine] = []
        self._constraints: list[PackageLine] = []
        self._options = Requirements()
        self._seen: set[tuple[str, bool]] = set()
        self._switches: set[str] = set()
        self._unhashed: list[_Line] = []
        self._frozen_in_conda: list[str] = []
        self._counts: Counter[str] = Counter()

    def read(self, path: Path, as_constraints: bool) -> None:
        key = (os.path.realpath(path), as_constraints)
        if key in self._seen:
            return
        text = read_text(path, "requirements file")
        self._seen.add(key)
        self._options.files.append(path)
        if len(self._seen) > _FILE_LIMIT:
            title = f"{path} is one of over {_FILE_LIMIT} requirements files"
            raise bad_input("bad-requirement", title, fix="Merge some.")
        self.read_lines(text, path, as_constraints)

    def read_lines(self, text: str, path: Path, as_constraints: bool) -> None:
        if is_conda_list(text, explicit=True):
            fix = f"Give it with --project {path}, which reads conda's lists."
            raise bad_input("bad-requirement", f"{path} is conda's @EXPLICIT list, which pip does not take", fix=fix)
        self._count(path, "letters", len(text), TEXT_LIMIT)
        self._count(path, "lines", text.count("\n"), _MOST_LINES)
        self._count(path, "hashes", text.count("--hash"), _MOST_HASHES)
        lines: dict[str, _Line] = {}
        for line in _lines(text, path):
            if lines.setdefault(line.text, line) is not line:
                continue
            if line.is_options:
                self._count(path, "options", line.text.count(" -") + 1, MOST_PACKAGES)
            else:
                self._count(path, "constraints" if as_constraints else "packages", 1, MOST_PACKAGES)
        for line in lines.values():
            if line.is_options:
                for name, value in _options(line):
                    self._apply_option(name, value, line, as_constraints)
            else:
                self._add(line, as_constraints)

    def _count(self, path: Path, what: str, more: int, limit: int) -> None:
        """Keeps all the files together within a limit."""
        self._counts[what] += more
        if self._counts[what] > limit:
            with size_errors(path, "requirements file"):
                raise TooLarge(f"over {limit:,} {what}")

    def finish(self) -> ParsedRequirements:
        if "--require-hashes" in self._switches and self._unhashed:
            title = f"{self._unhashed[0].where} has no hash, and --require-hashes asks for one"
            raise bad_input("bad-requirement", title, fix="Add --hash=sha256:DIGITS to it, or remove that option.")
        if names := self._frozen_in_conda:
            title = f"{counted(len(names), 'package')} of a freeze made in conda will come from the index"
            cause = "Their lines name the folders in which conda built them, and most give no version."
            fix = "For the exact versions, run `pip list --format=freeze` in that environment."
            self._options.notes.append(warning("conda-freeze", title, cause, fix, names))
        options = replace(self._options, pre="--pre" in self._switches, no_index="--no-index" in self._switches)
        return ParsedRequirements(self._packages, self._constraints, options)

    def _add(self, line: _Line, as_constraint: bool) -> None:
        try:
            text = _in_todays_spelling(_with_values(line.text))
            if self._is_projects:
                text = re.sub(r"^([\w.-]+) *= *(?=\d)", r"\1==", text)
            package = self._located(parse_line(text), line)
            if as_constraint:
                parse_constraints([str(package)])
        except TfenvError as problem:
            title = f"{line.where}: {redact(line.text[:4000])[:200]!r} is not a package requirement"
            fix = "Write one package a line, like pandas or pandas>=2."
            if problem.finding.cause:
                fix = problem.finding.fix
            raise bad_input("bad-requirement", title, problem.finding.cause, fix) from problem
        if as_constraint:
            self._constraints.append(package)
            return
        self._packages.append(package)
        if not package.hashes:
            self._unhashed.append(line)

    def _located(self, package: PackageLine, line: _Line) -> PackageLine:
        """The package with a location that works from any folder. Notes what is not followed as it is written."""
        if _was_built_by_conda(package):
            self._frozen_in_conda.append(package.name)
            return _from_index(package)
        if package.editable and package.origin is Origin.GIT:
            title = f"{line.where}: the repository is installed at its commit, and is not editable"
            fix = "To edit it, clone it and write -e PATH."
            self._options.notes.append(info("line-not-followed", title, fix=fix))
        if package.hashes and is_tensorflow(package):
            title = f"{line.where}: the hashes are checked against the files of {package.name}"
            cause = (
                "Where tfenv takes another distribution of that release, such as tensorflow-cpu, the lock has its hash."
            )
            self._options.notes.append(info("line-not-followed", title, cause))
        if package.is_path:
            return package.at(os.path.abspath(_place_of(package, line)))
        return package

    def _apply_option(self, name: str, value: str, line: _Line, as_constraints: bool) -> None:
        if name in _SWITCHES:
            self._switches.add(name)
        elif name in ("--requirement", "--constraint") and "://" in expand_variables(value):
            title = f"{line.where}: tfenv reads no requirements file from an address"
            raise bad_input("bad-requirement", title, fix="Download it, and name the file.")
        elif name == "--requirement":
            self.read(line.path_to(value), as_constraints)
        elif name == "--constraint":
            self.read(line.path_to(value), as_constraints=True)
        elif name == "--index-url":
            self._options.index_url = value
        elif name == "--extra-index-url":
            self._options.extra_index_urls.append(value)
        elif name == "--trusted-host":
            self._options.trusted_hosts.append(value)
        elif name == "--find-links":
            if "://" not in expand_variables(value):
                value = str(line.path_to(value).absolute())
            self._options.find_links.append(value)
        elif name in _WITHOUT_EFFECT:
            cause = "tfenv takes a wheel wherever one fits, and builds from source only where none does."
            self._options.notes.append(info("line-not-followed", f"{line.where}: {name} has no effect", cause))
        elif name in ("--config-settings", "--global-option", "--install-option"):
            cause = "tfenv passes no settings to a build, since a lock could not tell such a build from a plain one."
            fix = "Build the wheel with `pip wheel`, and name its file."
            raise bad_input("bad-requirement", f"{line.where}: tfenv cannot follow {name}", cause, fix)
        else:
            cause = "pip does not take it in a requirements file."
            raise bad_input("bad-requirement", f"{line.where}: tfenv cannot follow {name}", cause, "Remove it.")


def _place_of(package: PackageLine, line: _Line) -> Path:
    """Where a line's relative path leads.

    pip takes it from wherever pip is run: beside the file, or above it as with requirements/dev.txt, or here.
    """
    relative = package.location.replace("\\", "/")
    places = [line.path_to(relative), line.path_to("..") / relative, Path(relative)]
    for place in places:
        if os.path.isfile(place) or any(os.path.isfile(place / name) for name in PROJECT_FILES):
            return place
    return places[0]


def _options(line: _Line) -> Iterator[tuple[str, str]]:
    """Each option of a line, by its long name, with its value. A path may hold spaces without being quoted."""
    for part in re.split(r"\s(?=--?[a-z])", line.text):
        option = _OPTION.fullmatch(part.rstrip())
        if option is None:
            title = f"{line.where}: {redact(part)[:200]!r} is not an option"
            raise bad_input("bad-requirement", title, fix="Write one package or option a line.")
        name = _LONG_NAMES.get(option[1], option[1])
        value = option[2].strip(" \t=").strip("\"'")
        if bool(value) == (name in _SWITCHES) and name in (*_SWITCHES, *_WITH_VALUE):
            title = f"{line.where}: {redact(part)[:200]!r} lacks its value, or has one too many"
            raise bad_input("bad-requirement", title, fix="Write one package or option a line.")
        yield name, value


def _lines(text: str, file: Path) -> Iterator[_Line]:
    parts: list[str] = []
    plain = text.replace("\u00a0", " ")  # text copied from a web page has no-break spaces
    for number, raw in enumerate([*plain.split("\n"), ""], 1):  # the empty line ends a continued last one
        part = re.sub(r"(^|\s)#.*", "", raw).rstrip()
        parts.append(part.removesuffix("\\"))
        if not part.endswith("\\"):
            if joined := "".join(parts).strip():
                yield _Line(joined, file, number)
            parts = []


def _in_todays_spelling(text: str) -> str:
    """A package's line with >=2.0 for >=2.0.* or >=2.0+cpu, which pip took until 24.1."""
    if split_line(text).location:
        return text
    return re.sub(r"([<>]=? ?\d+(?:\.\d+){0,9})(?:\.\*|\+[\w.]+)", r"\1", text)


def _with_values(text: str) -> str:
    """A package's line with its variables filled in, except where an address on the network may hold a secret.

    The last part of the address's path is a file's name or a revision, which a lock must know.
    """
    if not REFERENCE.search(text):
        return text
    line = split_line(text)
    expanded = split_line(expand_variables(text))
    if not line.location or expanded.is_local or not expanded.location:
        return expand_variables(text)
    location = re.sub(r"^([^?#]*/)([^/?#]*)", lambda path: path[1] + expand_variables(path[2]), line.location)
    return str(replace(expanded, location=location))


def _was_built_by_conda(line: PackageLine) -> bool:
    """Whether the line names a folder of conda's build machine, as `pip freeze` does in a conda environment."""
    if not line.name or not line.location.startswith("file:"):
        return False
    return bool(_BUILD_FOLDER.search(line.path.replace("\\", "/"))) and not os.path.exists(line.path)


def _from_index(line: PackageLine) -> PackageLine:
    """A located line as a requirement for the index, pinned if it names a wheel."""
    specifier = ""
    if line.origin is Origin.WHEEL:
        specifier = f"=={parse_wheel_filename(file_name_of(line.location))[1].public}"
    return replace(line, location="", specifier=specifier, hashes=(), editable=False)
