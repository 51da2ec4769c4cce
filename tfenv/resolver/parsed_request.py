"""A request after checking."""

import re
from dataclasses import dataclass
from typing import TypeVar

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from tfenv.dotnet.bindings import Binding, find_binding
from tfenv.errors import bad_input
from tfenv.profiles.model import Kind, Profile, Source
from tfenv.runtime.request import Request
from tfenv.util.records import Choice
from tfenv.util.wording import listing

C = TypeVar("C", bound=Choice)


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
    specifiers, packages, locations = _packages(request)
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


def _packages(request: Request) -> tuple[list[str], tuple[str, ...], tuple[str, ...]]:
    if not request.packages and not request.constraints:
        return [], (), ()
    from tfenv.resolver.packages import check_constraints, split_packages

    found = split_packages(request.packages)
    check_constraints(request.constraints)
    return found
