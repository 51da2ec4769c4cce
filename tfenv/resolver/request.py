"""What the user asks for, and the same after checking."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar
from urllib.parse import unquote

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name, parse_wheel_filename

from tfenv.dotnet.bindings import Binding, find_binding
from tfenv.errors import bad_input
from tfenv.profiles import catalog
from tfenv.profiles.model import Kind, Profile, Source
from tfenv.records import Choice
from tfenv.wording import listing, redact

C = TypeVar("C", bound=Choice)


@dataclass(frozen=True, kw_only=True)
class Request:
    """The fields match the command line's flags. With none set, tfenv picks the best build for the machine."""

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

    def arguments(self) -> list[str]:
        """The flags that choose the build, as they would be typed."""
        flags = ["--gpu"] if self.gpu else []
        if self.profiles:
            flags += ["--cpu"] if list(self.profiles) == ["cpu"] else ["--profile", ",".join(self.profiles)]
        flags += ["--libtensorflow"] if self.libtensorflow else []
        for name in ("binding", "tensorflow", "python", "source"):
            flags += [f"--{name}", value] if (value := getattr(self, name)) else []
        return flags + (["--allow-unlisted"] if self.allow_unlisted else [])


@dataclass(frozen=True)
class Wish:
    request: Request
    profiles: tuple[Profile, ...]
    specifier: str  # empty when the user named no release
    python: str | None
    kind: Kind
    source: Source | None
    binding: Binding | None
    packages: tuple[str, ...]
    locations: tuple[str, ...]


def understand(request: Request) -> Wish:
    names = [name.strip().lower() for entry in request.profiles for name in entry.split(",")]
    profiles = tuple(dict.fromkeys(_choice(Profile, name, "profile") for name in names))
    if request.gpu and Profile.CPU in profiles:
        fix = "Drop one. For a GPU runtime with a CPU one to fall back on:  --profile cuda,cpu"
        raise bad_input("conflicting-flags", "--gpu rules out the cpu profile", fix=fix)
    binding = find_binding(request.binding) if request.binding is not None else None
    source = _choice(Source, request.source.lower(), "source") if request.source is not None else None
    native = request.libtensorflow or source in (Source.ARCHIVE, Source.NUGET)
    if binding and native and binding.kind is Kind.PYTHON:
        cause = "It embeds Python, and the C library has none."
        raise bad_input(
            "conflicting-flags",
            f"{binding.label} cannot use libtensorflow",
            cause,
            "Drop --libtensorflow and --source.",
        )
    kind = binding.kind if binding else Kind.LIBTENSORFLOW if native else Kind.PYTHON
    specifiers, packages, locations = _split_packages(request.packages)
    _check_constraints(request.constraints)
    if kind is Kind.LIBTENSORFLOW and (packages or request.python):
        cause = "A libtensorflow runtime has no Python to choose or to install packages into."
        raise bad_input(
            "conflicting-flags", "--python, --with and -r need a Python runtime", cause, "Drop those flags."
        )
    if request.tensorflow is not None:
        specifiers.append(parse_specifier(request.tensorflow))
    python = None if request.python is None else _python(request.python)
    return Wish(
        request, profiles, ",".join(filter(None, specifiers)), python, kind, source, binding, packages, locations
    )


def parse_specifier(text: str) -> str:
    """2.18 means the best 2.18.x, and 2.18.1 that release."""
    text = text.strip().removeprefix("v")
    if text == "latest":
        return ""
    if match := re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]{1,9})?)(?:\.[x*])?", text):
        return f"=={match[1]}.*"
    try:
        if not text or "===" in text or len(text) > 200:
            raise InvalidSpecifier(text)
        return str(SpecifierSet(f"=={text}" if text[0].isdigit() else text))
    except InvalidSpecifier as problem:
        fix = 'Write it like 2.18, 2.18.1 or ">=2.16,<2.19".'
        raise bad_input("bad-version", f"{text!r} is not a TensorFlow version", fix=fix) from problem


def _python(text: str) -> str:
    if not re.fullmatch(r"[0-9]\.[0-9]{1,2}", text.strip()):
        raise bad_input("bad-version", f"{text!r} is not a Python version", fix="Give two numbers:  --python 3.12")
    return text.strip()


def _choice(kind: type[C], name: str, what: str) -> C:
    try:
        return kind(name)
    except ValueError as problem:
        hint = " For any GPU, pass --gpu." if name == "gpu" else ""
        fix = f"Use {listing(map(str, kind), 'or')}.{hint}"
        raise bad_input(f"unknown-{what}", f"unknown {what} {name!r}", fix=fix) from problem


def wheel_file_name(location: str) -> str:
    return unquote(re.split(r"[\\/]", re.split(r"[?#]", location)[0] if "://" in location else location)[-1])


def _split_packages(lines: Sequence[str]) -> tuple[list[str], tuple[str, ...], tuple[str, ...]]:
    """Specifiers for TensorFlow, other requirements, and the locations of wheel files.

    TensorFlow in a requirements file chooses the release; which distribution holds it is tfenv's to pick.
    """
    specifiers, packages, locations = [], [], []
    for line in map(str.strip, lines):
        try:
            requirement = (
                None
                if re.match(r"\w+://", line) or (line.endswith(".whl") and " @ " not in line)
                else Requirement(line)
            )
            location = requirement.url if requirement else line
            if location:
                name, *_ = parse_wheel_filename(wheel_file_name(location))
                packages.append(
                    name + (f"[{','.join(sorted(requirement.extras))}]" if requirement and requirement.extras else "")
                )
                locations.append(location)
            elif requirement and canonicalize_name(requirement.name) in catalog.distributions():
                specifiers.append(str(requirement.specifier))
            else:
                packages.append(str(requirement))
        except ValueError as problem:
            raise _bad_requirement(line) from problem
    return specifiers, tuple(dict.fromkeys(packages)), tuple(locations)


def _check_constraints(lines: Sequence[str]) -> None:
    for line in lines:
        try:
            if Requirement(line).url:
                raise InvalidRequirement(line)
        except InvalidRequirement as problem:
            raise _bad_requirement(line) from problem


def _bad_requirement(line: str) -> Exception:
    fix = (
        'Write it like pandas or "pandas>=2". For a project or repository, build it (pip wheel) and name the .whl file.'
    )
    return bad_input("bad-requirement", f"{redact(line)[:200]!r} is not a package that tfenv can install", fix=fix)
