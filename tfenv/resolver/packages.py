"""Checks and sorts the user's own packages and constraints."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name, parse_wheel_filename

from tfenv.errors import TfenvError, bad_input
from tfenv.profiles import catalog
from tfenv.util.files import file_name_of
from tfenv.util.redaction import redact


@dataclass(frozen=True)
class UserPackages:
    requirements: tuple[str, ...]  # all but TensorFlow; a wheel file is here by its package's name
    locations: tuple[str, ...]  # the paths and addresses of wheel files
    release_lines: dict[str, str]  # the lines that limit TensorFlow's release, as typed, each with its specifier


def parse_packages(lines: Sequence[str]) -> UserPackages:
    """Sorts the lines of --with and -r.

    TensorFlow among them chooses the release; which distribution holds it is tfenv's to pick.
    """
    requirements = []
    locations = []
    release_lines = {}
    for line in lines:
        requirement = _parse_line(line.strip())
        if requirement.url:
            requirements.append(_name_with_extras(requirement))
            locations.append(requirement.url)
        elif canonicalize_name(requirement.name) not in catalog.distributions():
            requirements.append(str(requirement))
        elif requirement.specifier:
            release_lines[line] = str(requirement.specifier)
    return UserPackages(tuple(dict.fromkeys(requirements)), tuple(locations), release_lines)


def check_constraints(lines: Sequence[str]) -> None:
    for line in lines:
        try:
            requirement = Requirement(line)
        except InvalidRequirement as problem:
            raise _bad_requirement(line) from problem
        if requirement.url:
            raise _bad_requirement(line)


def _parse_line(line: str) -> Requirement:
    """The line as a requirement. A wheel file takes its name from its file name, and its location is the `url`."""
    try:
        if _is_bare_location(line):
            requirement = Requirement(_package_in(line))
            requirement.url = line
            return requirement
        requirement = Requirement(line)
        if requirement.url:
            requirement.name = _package_in(requirement.url)
        return requirement
    except ValueError as problem:
        raise _bad_requirement(line) from problem


def _is_bare_location(line: str) -> bool:
    """Whether the line is an address or a wheel's path, with no `name @` before it."""
    if re.match(r"\w+://", line):
        return True
    return line.endswith(".whl") and " @ " not in line


def _package_in(location: str) -> str:
    name, *_ = parse_wheel_filename(file_name_of(location))
    return name


def _name_with_extras(requirement: Requirement) -> str:
    if requirement.extras:
        return f"{requirement.name}[{','.join(sorted(requirement.extras))}]"
    return requirement.name


def _bad_requirement(line: str) -> TfenvError:
    fix = (
        'Write it like pandas or "pandas>=2". For a project or repository, build it (pip wheel) and name the .whl file.'
    )
    return bad_input("bad-requirement", f"{redact(line)[:200]!r} is not a package that tfenv can install", fix=fix)
