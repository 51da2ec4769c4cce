"""The user's own packages and constraints. Imported only when there are any, since their parser is slow to load."""

import re
from collections.abc import Sequence

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name, parse_wheel_filename

from tfenv.errors import bad_input
from tfenv.profiles import catalog
from tfenv.util.files import file_name_of
from tfenv.util.redaction import redact


def split_packages(lines: Sequence[str]) -> tuple[list[str], tuple[str, ...], tuple[str, ...]]:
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
                name, *_ = parse_wheel_filename(file_name_of(location))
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


def check_constraints(lines: Sequence[str]) -> None:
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
