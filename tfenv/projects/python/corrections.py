"""Corrects the lines that stop old projects: wrong names, what is no package, and pins that no wheel can meet."""

import re

from tfenv.profiles import catalog, companions
from tfenv.profiles.companions import overlap
from tfenv.projects.python.lines import TENSORFLOW, Line, facts, group_of, is_among, parse_line
from tfenv.projects.python.reading import Reading
from tfenv.util.versions import minor, older


def correct_names(reading: Reading) -> None:
    """Gives packages their real names, and sets aside the lines for Python, CUDA and what no index has."""
    reading.packages = [corrected for line in reading.packages if (corrected := _corrected(reading, line))]
    reading.locked = [line for line in reading.locked if _may_stay_locked(line)]


def loosen_pins(reading: Reading, releases: list[str]) -> list[str]:
    """Frees the pins that the release's wheel rules out, where the project cannot have meant that wheel.

    Returns what was freed, in words.
    """
    if len(set(map(minor, releases))) != 1:
        return []
    release = releases[-1]
    is_moved = reading.is_moved
    is_tested = not (is_moved or reading.from_conda or older(release, facts().first_strict_release))
    bounds = _bounds(release, with_metadata=not is_tested)
    frees_internals = is_moved or (reading.is_export and reading.from_conda)
    moved = []

    def freed(line: Line) -> Line:
        for bound in bounds:
            if bound.name == line.name and not overlap(line.specifier, bound.specifier):
                moved.append(f"{line} is unpinned: TensorFlow {minor(release)} needs {bound}.")
                return line.changed(specifier="")
        if is_moved and line.specifier and (lifted := lifted_for(line, release)):
            moved.append(f"{line} becomes {lifted}, to go with TensorFlow {minor(release)}.")
            return lifted
        if frees_internals and line.name in facts().internals and companions.has_upper_end(line.specifier):
            reading.leave_out("a pin of TensorFlow's own dependency, which its wheel decides", [line])
            return line.changed(specifier="")
        return line

    if not is_tested:
        reading.packages = list(map(freed, reading.packages))
        reading.constraints = list(map(freed, reading.constraints))
    reading.locked = [line for line in map(freed, reading.locked) if line.specifier]
    return moved


def lifted_for(line: Line, release: str) -> Line | None:
    """A companion's line for a release that its pin does not go with: for a later patch if one does, or for any."""
    versions = companions.versions_for(line.name, release)
    if versions is None or overlap(versions, line.specifier):
        return None
    patches = line.specifier.replace("==", "~=")
    is_exact = re.fullmatch(r"==\d+\.\d+\.\d+", line.specifier)
    return line.changed(specifier=patches if is_exact and overlap(versions, patches) else "")


def raise_to_first_wheels(reading: Reading) -> list[str]:
    """Moves pins that are older than any wheel for a deployable Python. Returns what moved, in words."""
    moved = []

    def raised(line: Line) -> Line:
        first = facts().first_wheels.get(line.name)
        if first is None or overlap(line.specifier, f">={first}"):
            return line
        moved.append(
            f"{line} becomes {line.name}=={first}: older versions have no usable wheel for Python 3.7 or later."
        )
        return line.changed(specifier=f"=={first}")

    for lines in (reading.packages, reading.constraints, reading.locked):
        lines[:] = map(raised, lines)
    return moved


def _may_stay_locked(line: Line) -> bool:
    """Whether a lock's version is kept. CUDA's versions are the profile's to choose."""
    return not is_among(line.name, facts().cuda) and not group_of(line.name, facts().left_out)


def _corrected(reading: Reading, line: Line) -> Line | None:
    """The line as it can be installed, or None if it is no package to install."""
    if line.is_tensorflow:
        return _tensorflow_line(reading, line)
    if line.name in ("python", "python-version"):
        reading.python = reading.python or line.specifier
    elif is_among(line.name, facts().cuda):
        reading.cuda.append(line)
    elif reason := group_of(line.name, facts().left_out):
        reading.leave_out(reason, [line.name])
    elif line.name in facts().misnamed and not line.location:
        corrected = line.changed(name=facts().misnamed[line.name], specifier="")
        reading.change(line, corrected, "that is the package's name")
        return corrected
    elif (system := group_of(line.name, facts().one_system)) and not line.marker:
        reading.changes.append(f"{line} is installed only on {system}: it exists for no other system.")
        return line.changed(marker=f"sys_platform == '{system}'")
    else:
        return line
    return None


def _tensorflow_line(reading: Reading, line: Line) -> Line:
    if {"gpu", "nvidia"} & set(line.name.split("-")) or "and-cuda" in line.extras:
        reading.cuda.append(line)
    if line.name in catalog.distributions():
        return line
    return line.changed(name=TENSORFLOW)


def _bounds(release: str, with_metadata: bool) -> list[Line]:
    rows = catalog.rows_for(catalog.pins().pins, release)
    texts = [text for row in rows for text in (*row.constraints, *row.overrides)]
    if with_metadata:
        texts += [text for row in catalog.rows_for(facts().bounds, release) for text in row.requires]
    return list(map(parse_line, texts))
