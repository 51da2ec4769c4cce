"""A request as text: what the Python API is given, what manifests and locks store, and the flags that ask for it.

Only the start-up check works with this form. Everything else reads it into request/model.py's ParsedRequest.
"""

import os
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Any

from tfenv.errors import bad_input
from tfenv.findings import Command
from tfenv.util.credentials import MASK, holds_credential, redact
from tfenv.util.files import VARIABLE_NAME
from tfenv.util.package_lines import split_line, without_hashes
from tfenv.util.records import OMIT_DEFAULT, TRANSIENT, checked
from tfenv.util.versions import is_dotted

_TENSORFLOW = ("tensorflow", "tensorflow-cpu", "tensorflow-gpu")
_DOTTED_OR_EMPTY = checked(lambda text: not text or is_dotted(text), "a version")


@dataclass(frozen=True, kw_only=True)
class Request:
    """The choice of a build and its packages, with a field for each flag. With none set, tfenv picks the best build."""

    gpu: bool = False
    profiles: Sequence[str] = ()
    tensorflow: str | None = None
    python: str | None = None
    libtensorflow: bool = False
    source: str | None = None
    binding: str | None = None
    packages: Sequence[str] = ()  # --with, and the lines of -r files
    constraints: Sequence[str] = ()
    allow_unlisted: bool = False
    pre: bool = field(default=False, metadata=OMIT_DEFAULT)
    exclude_newer: str | None = field(default=None, metadata=OMIT_DEFAULT)  # a day, as 2021-09-01, or "none"
    skip_imports: Sequence[str] = field(default=(), metadata=OMIT_DEFAULT)
    model: str | None = field(default=None, metadata=OMIT_DEFAULT)  # its path; stored by name only
    model_packages: Sequence[str] = field(default=(), metadata=OMIT_DEFAULT)  # what reading the model showed it to need

    # What a Python project says: lines that replace what packages require, and PACKAGE from INDEX, with any marker.
    overrides: Sequence[str] = field(default=(), metadata=OMIT_DEFAULT)
    ties: Sequence[str] = field(default=(), metadata=OMIT_DEFAULT)

    def __post_init__(self) -> None:
        for name in ("profiles", "packages", "constraints", "skip_imports"):
            value = getattr(self, name)
            if value and isinstance(value, str | os.PathLike):  # one item, not a sequence of letters
                object.__setattr__(self, name, (os.fspath(value),))
        if isinstance(self.exclude_newer, date):
            object.__setattr__(self, "exclude_newer", self.exclude_newer.isoformat())
        for name in ("tensorflow", "python"):
            value = getattr(self, name)
            if not isinstance(value, str | None):
                cause = "As a number, 2.10 cannot be told from 2.1."
                raise bad_input("bad-version", f"{name}={value!r} is not text", cause, "Write the version in quotes.")

    def arguments(self) -> list[str]:
        """The flags that choose the build, as they would be typed."""
        return [word for flag in self.flags() for word in flag if word]

    def flags(self) -> Iterator[tuple[str, str]]:
        """Each flag that chooses the build, with its value, which is empty for a switch."""
        if self.gpu:
            yield "--gpu", ""
        if list(self.profiles) == ["cpu"]:
            yield "--cpu", ""
        elif self.profiles:
            yield "--profile", ",".join(self.profiles)
        if self.libtensorflow:
            yield "--libtensorflow", ""
        for name in ("binding", "tensorflow", "python", "source", "model"):
            if value := getattr(self, name):
                yield f"--{name}", os.fspath(value)
        if self.allow_unlisted:
            yield "--allow-unlisted", ""
        if self.pre:
            yield "--pre", ""
        if self.exclude_newer:
            yield "--exclude-newer", self.exclude_newer
        for name in self.skip_imports:
            yield "--skip-import", name


@dataclass(frozen=True)
class RequirementFiles:
    """The files given with -r and --project, and the lines that were read from them."""

    paths: tuple[str, ...] = ()
    packages: tuple[str, ...] = ()
    constraints: tuple[str, ...] = ()
    # The indexes and folders that the files name, as flags. Addresses are never stored, only that there were some.
    sources: tuple[str, ...] = field(default=(), metadata=TRANSIENT)
    has_sources: bool = False
    project: str | None = field(default=None, metadata=OMIT_DEFAULT)  # a Python project that lines were read from
    without: tuple[str, ...] = field(default=(), metadata=OMIT_DEFAULT)  # the project's packages that are left out
    # A .NET project, and the binding that was read from it. Only the binding is stored, as part of the build.
    dotnet_project: str | None = field(default=None, metadata=TRANSIENT)
    dotnet_binding: str | None = field(default=None, metadata=TRANSIENT)


@dataclass(frozen=True, kw_only=True)
class Inferred:
    """What tfenv worked out from a project's code and history. All that was asked for outranks it.

    A lock keeps it, and is not out of date when the code or the history would now give something else.
    """

    tensorflow: str = field(default="", metadata=OMIT_DEFAULT)  # the specifier of the releases that suit the code
    release: str = field(default="", metadata=OMIT_DEFAULT | _DOTTED_OR_EMPTY)  # the nearest to this one is taken
    python: str = field(default="", metadata=OMIT_DEFAULT | _DOTTED_OR_EMPTY)  # likewise
    exclude_newer: str = field(default="", metadata=OMIT_DEFAULT)  # the day whose packages are taken
    dates_all: bool = field(default=False, metadata=OMIT_DEFAULT)  # TensorFlow's dependencies are of that day too
    packages: tuple[str, ...] = field(default=(), metadata=OMIT_DEFAULT)  # lines for what is imported and not declared
    # Names of packages.
    unused: tuple[str, ...] = field(default=(), metadata=OMIT_DEFAULT)  # declared, and never imported
    left_out: tuple[str, ...] = field(default=(), metadata=OMIT_DEFAULT)  # they could not be installed
    lifted: tuple[str, ...] = field(default=(), metadata=OMIT_DEFAULT)  # their pins count only as lower bounds
    later: tuple[str, ...] = field(default=(), metadata=OMIT_DEFAULT)  # of the release's day, being too old for it
    conda: tuple[str, ...] = field(default=(), metadata=OMIT_DEFAULT)  # conda's builds stand in for their source

    def without(self, names: Collection[str]) -> "Inferred":
        """A copy that says nothing of these packages, since the user has decided on them."""
        lists = ("packages", "unused", "left_out", "lifted")
        kept: dict[str, Any] = {
            name: tuple(line for line in getattr(self, name) if split_line(line).package not in names) for name in lists
        }
        return replace(self, **kept)


@dataclass(frozen=True, kw_only=True)
class FolderRequest:
    """All that the user asked of a deployment folder."""

    build: Request = field(default_factory=Request)
    env: dict[str, str] = field(default_factory=dict, metadata=VARIABLE_NAME)
    slim: bool = False
    target_arguments: tuple[str, ...] = ()  # the flags that describe another machine, such as --platform
    files: RequirementFiles = field(default=RequirementFiles(), compare=False, metadata=OMIT_DEFAULT)
    inferred: Inferred = field(default=Inferred(), metadata=OMIT_DEFAULT)

    def with_build(self, **changes: Any) -> "FolderRequest":
        """A copy with these fields of the build changed."""
        return replace(self, build=replace(self.build, **changes))

    def for_this_machine(self) -> "FolderRequest":
        """A copy without the flags that describe another machine."""
        return replace(self, target_arguments=())

    def without_profile(self) -> "FolderRequest":
        """A copy for this machine, to which --cpu, --gpu or --profile can be added."""
        return self.for_this_machine().with_build(gpu=False, profiles=())

    def command(self, *prefix: str | os.PathLike[str], adding: Sequence[str] = (), label: str = "") -> Command:
        """The command that asks for all of this. `prefix` is as in `tfenv deploy DIR`, and `adding` are more flags."""
        return Command.of(*prefix, *self.arguments(), *adding, label=label)

    def arguments(self) -> list[str]:
        """Every flag, as it would be typed."""
        spelt = self if self.files.project else self._with_inference_spelt_out()
        flags = [*self.target_arguments, *spelt._build_arguments(), *spelt._package_arguments()]
        for name, value in self.env.items():
            if holds_credential(name, value):
                value = MASK
            flags += ["--env", f"{name}={value}"]
        if self.slim:
            flags.append("--slim")
        return flags

    def _with_inference_spelt_out(self) -> "FolderRequest":
        """A copy that asks for what was inferred, for a command that will not read the project again."""
        inferred, build = self.inferred, self.build
        if inferred == Inferred():
            return self
        lines = [split_line(line) for line in (*build.packages, *inferred.packages)]
        lines = [replace(line, specifier="") if line.package in inferred.lifted else line for line in lines]
        return self.with_build(
            tensorflow=build.tensorflow or inferred.release or inferred.tensorflow or None,
            exclude_newer=build.exclude_newer or inferred.exclude_newer or None,
            packages=tuple(str(line) for line in lines if line.key not in inferred.left_out),
        )

    def _build_arguments(self) -> list[str]:
        """The flags that choose the build. A .NET project stands for its binding."""
        files = self.files
        if files.dotnet_project and files.dotnet_binding == self.build.binding:
            return [*replace(self.build, binding=None).arguments(), "--project", files.dotnet_project]
        return self.build.arguments()

    def _package_arguments(self) -> list[str]:
        """The flags for the packages, which name the files that lines came from wherever that gives the same lines."""
        build = self.build
        files = self.files
        flags: list[str] = []
        is_whole = set(files.packages) <= set(build.packages) and set(files.constraints) <= set(build.constraints)
        if files.paths and not is_whole:  # no flag overrules a line of a -r file, so the other lines are spelt out
            flags += files.sources
            files = replace(files, paths=(), packages=(), constraints=())
        for package in build.packages:
            if package not in files.packages:
                flags += ["--with", _shown(package)]
        for constraint in build.constraints:
            if constraint not in files.constraints:
                flags += ["--constrain", without_hashes(constraint)]
        for path in files.paths:
            flags += ["-r", path]
        if files.project:
            flags += ["--project", files.project]
            flags += [word for name in self._left_out() for word in ("--without", name)]
        return flags

    def _left_out(self) -> list[str]:
        """The packages of a Python project that are not asked for. --with and --tensorflow overrule the others."""
        asked = {"", *(split_line(line).package for line in self.build.packages)}
        if self.build.tensorflow:
            asked.update(_TENSORFLOW)
        listed = [split_line(line).package for line in self.files.packages]
        return list(dict.fromkeys([*self.files.without, *(name for name in listed if name not in asked)]))


def _shown(package: str) -> str:
    line = split_line(package)
    if (
        not line.location or str(line.for_storage()) == package
    ):  # a ${NAME}, or the user of an SSH address, is no secret
        return package
    return redact(package)
