"""Chooses among a project's files, and puts together what they say."""

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import combinations
from pathlib import Path

from packaging.utils import canonicalize_name

from tfenv.errors import TfenvError, bad_input
from tfenv.findings import option, warning
from tfenv.profiles import dates
from tfenv.profiles.companions import overlap
from tfenv.projects.code.repository import Code
from tfenv.projects.python.conda import read_environment, read_package_list, read_pixi
from tfenv.projects.python.documents import check_count
from tfenv.projects.python.file_kinds import Kind, ProjectFile, Purpose, files_in, kind_of, root_of
from tfenv.projects.python.indexes import settle_ties
from tfenv.projects.python.lines import Line
from tfenv.projects.python.locks import needed_names, read_pdm_lock, read_poetry_lock, read_pylock, read_uv_lock
from tfenv.projects.python.pipenv import read_pipfile, read_pipfile_lock
from tfenv.projects.python.reading import Reading
from tfenv.projects.python.releases import releases_of
from tfenv.projects.requirements_files import Requirements, is_conda_list, parse_requirements
from tfenv.request.code import Need, Use, missing_names
from tfenv.util.files import read_text
from tfenv.util.versions import minor
from tfenv.util.wording import listing

_LOCKS_OF_METADATA = (Kind.UV_LOCK, Kind.POETRY_LOCK, Kind.PDM_LOCK)
# The file that says most about the author's environment comes first.
_ORDER = (
    *_LOCKS_OF_METADATA,
    Kind.PYLOCK,
    Kind.PIPFILE,
    Kind.PIPFILE_LOCK,
    Kind.PIXI,
    Kind.ENVIRONMENT,
    Kind.REQUIREMENTS,
)
_MOST_SUBFOLDERS = 20
_TENSORFLOW_EXTRAS = ("tensorflow", "tf", "cpu", "tensorflow-cpu", "tf-cpu", "gpu", "tensorflow-gpu", "tf-gpu", "cuda")


def read_chosen_files(path: Path, metadata: Reading, wants_gpu: bool, code: Code) -> Reading:
    """All that the project asks for: its package's metadata, below the best of its other files or the one named.

    The files of its subfolders count only if nothing at the top lists a package.
    """
    root = root_of(path)
    files = files_in(root)
    if metadata.workspace:
        files += [file for file in files_in(metadata.workspace) if file.kind is Kind.UV_LOCK]
    kind = kind_of(path)
    if kind is None or os.path.isdir(path):
        reading = _best(files, metadata, wants_gpu, [use for use in code.uses if use.need is Need.REQUIRED])
        if not reading.packages and not metadata.packages:
            known = [file.path for file in files]
            below = [path for path in code.other_files if kind_of(path) and path not in known]
            reading.add(_best_below(root, below, wants_gpu))
    elif kind is Kind.METADATA:
        reading = _best([file for file in files if file.kind in _LOCKS_OF_METADATA], metadata, wants_gpu)
    else:
        reading = _read(ProjectFile(path, kind), metadata)
    return _combined(reading, metadata, root, files, wants_gpu)


def read_alone(script: Reading, root: Path, wants_gpu: bool) -> Reading:
    """All that a script's own metadata asks for. As in uv, the files around it do not count."""
    return _combined(Reading(), script, root, [], wants_gpu)


def _combined(reading: Reading, metadata: Reading, root: Path, files: list[ProjectFile], wants_gpu: bool) -> Reading:
    _put_below(reading, metadata)
    _take_extras(reading, root, wants_gpu)
    _apply_overrides(reading)
    _apply_lock(reading)
    settle_ties(reading, root)
    read = set(map(os.path.realpath, reading.files))
    for file in files:
        if file.kind is not Kind.METADATA and os.path.realpath(file.path) not in read:
            reading.leave_out(_why_not_chosen(file), [Path(os.path.relpath(file.path, root)).as_posix()])
    return reading


def _why_not_chosen(file: ProjectFile) -> str:
    if file.purpose is Purpose.DEVELOPMENT:
        return "for development; add it with -r"
    return "another file was chosen; to follow this one, name it with --project"


def _best(files: list[ProjectFile], metadata: Reading, wants_gpu: bool, uses: Sequence[Use] = ()) -> Reading:
    """The reading of the first file, in order of preference, that names TensorFlow, or else of the first of all."""
    first = None
    for reading in _choices(files, metadata, wants_gpu):
        if reading.names_tensorflow or any(line.is_tensorflow for line in reading.locked):
            return reading
        first = first or reading
    if metadata.names_tensorflow:
        return first or Reading()
    return _only_other(files, metadata, bool(first or metadata.files), wants_gpu, uses) or first or Reading()


def _best_below(root: Path, paths: Sequence[Path], wants_gpu: bool) -> Reading:
    """The reading of the first subfolder that names TensorFlow. Where two name other releases, neither counts."""
    readings = []
    for folder in list(dict.fromkeys(path.parent for path in paths))[:_MOST_SUBFOLDERS]:
        files = [ProjectFile(path, kind) for path in paths if path.parent == folder and (kind := kind_of(path))]
        with contextlib.suppress(TfenvError):  # it is named as left out, and --project then shows its error
            readings.append(_best(files, Reading(), wants_gpu))
    naming = [reading for reading in readings if reading.names_tensorflow]
    lines = [line for reading in naming for line in reading.packages if line.is_tensorflow]
    agree = all(overlap(first.specifier, second.specifier) for first, second in combinations(lines, 2))
    chosen = next((each for each in naming or readings if each.packages and (agree or len(naming) == 1)), Reading())
    others = [Path(os.path.relpath(path, root)).as_posix() for path in paths if path not in chosen.files]
    chosen.leave_out("in a subfolder; to follow one, name it with --project", others[:_MOST_SUBFOLDERS])
    return chosen


def _choices(files: list[ProjectFile], metadata: Reading, wants_gpu: bool) -> Iterator[Reading]:
    """For each kind, its plain file with the variant for the device on top. Kinds that have a plain file come first."""
    plain = {file.kind for file in files if file.purpose is Purpose.BASE}
    for kind in sorted(_ORDER, key=lambda kind: kind not in plain):
        found = {file.purpose: file for file in reversed(files) if file.kind is kind}
        base = None
        if Purpose.BASE in found:
            base = _read(found[Purpose.BASE], metadata)
        variant = found.get(Purpose.CPU)
        if wants_gpu or not (variant or (base and base.names_tensorflow)):
            variant = found.get(Purpose.GPU, variant)
        if variant:
            reading = _read(variant, metadata)
            _put_below(reading, base or Reading())
            yield reading
        elif base:
            yield base


def _only_other(
    files: list[ProjectFile], metadata: Reading, has_choice: bool, wants_gpu: bool, uses: Sequence[Use]
) -> Reading | None:
    """The reading of a file with a name of its own, such as requirements-tf2.txt.

    Of two that fit, the code's `uses` choose, and then the device. With no code, that raises TfenvError.
    """
    others = {}
    for file in files:
        if file.purpose is not Purpose.OTHER:
            continue
        try:
            others[file.path] = _read(file, metadata)
        except TfenvError:
            if not has_choice and len(files) == 1:
                raise
    fitting = {path: reading for path, reading in others.items() if reading.names_tensorflow}
    if not has_choice:
        fitting = fitting or others
    if len(fitting) > 1 and uses:
        readings = sorted(fitting.values(), key=lambda each: (bool(each.cuda) != wants_gpu, -len(each.packages)))
        return min(readings, key=lambda each: _fewest_missing(each, uses))
    if len(fitting) > 1:
        cause = f"{listing(map(os.fspath, fitting))} each describe an environment."
        fix = f"Name one, as in:  --project {next(iter(fitting))}"
        raise bad_input("project-unclear", "cannot tell which of the project's files to follow", cause, fix)
    return next(iter(fitting.values()), None)


def _fewest_missing(reading: Reading, uses: Sequence[Use]) -> int:
    """How many of the code's names are missing from the best release that a file allows."""
    releases = dict.fromkeys(map(minor, releases_of(reading, ""))) or dates.minor_releases()[:1]
    return min(len(missing_names(uses, release)) for release in releases)


def _read_requirements(path: Path) -> Reading:
    text = read_text(path, "requirements file")
    if is_conda_list(text):
        return read_package_list(path, text)
    return Reading.of(path, parse_requirements(path))


_READERS: dict[Kind, Callable[[Path], Reading]] = {
    Kind.UV_LOCK: read_uv_lock,
    Kind.POETRY_LOCK: read_poetry_lock,
    Kind.PDM_LOCK: read_pdm_lock,
    Kind.PYLOCK: read_pylock,
    Kind.PIXI: read_pixi,
    Kind.PIPFILE: read_pipfile,
    Kind.PIPFILE_LOCK: read_pipfile_lock,
    Kind.ENVIRONMENT: read_environment,
    Kind.REQUIREMENTS: _read_requirements,
}


def _read(file: ProjectFile, metadata: Reading) -> Reading:
    """Reads one file. A lock gives only versions if the file that it was made from is there to name the packages."""
    pipfile = file.path.with_name("Pipfile")
    pipfile_lock = file.path.with_name("Pipfile.lock")
    if file.kind in (Kind.PIPFILE, Kind.PIPFILE_LOCK) and os.path.isfile(pipfile) and os.path.isfile(pipfile_lock):
        reading = read_pipfile(pipfile)
        lock = read_pipfile_lock(pipfile_lock)
        listed = {index.name for index in reading.options.indexes}
        unlisted = [index for index in lock.options.indexes if index.name not in listed]
        reading.add(replace(lock, packages=[], python="", options=Requirements(indexes=unlisted)))
        return reading
    reading = _READERS[file.kind](file.path)
    check_count(file.path, len(reading.packages))
    if file.kind in _LOCKS_OF_METADATA and metadata.packages:
        reading.packages = []
    return reading


def _put_below(reading: Reading, below: Reading) -> None:
    """Adds a lesser file to the reading, without the lines that contradict the reading's own."""
    above = _by_package(reading.packages)
    overruled = dict.fromkeys(line for line in below.packages if _contradicts(line, above))
    indexes = [*below.options.indexes, *reading.options.indexes]  # a lock gives no names, and no order
    reading.add(below)
    reading.options.indexes = indexes
    reading.packages = [line for line in reading.packages if line not in overruled]
    for line in overruled:
        reading.change(line, above[line.package][0], f"{reading.files[0].name} asks for that")


def _by_package(lines: list[Line]) -> dict[str, list[Line]]:
    grouped: dict[str, list[Line]] = {}
    for line in lines:
        if line.name:
            grouped.setdefault(line.package, []).append(line)
    return grouped


def _contradicts(line: Line, others: dict[str, list[Line]]) -> bool:
    same = others.get(line.package, [])
    return bool(same) and not any(overlap(line.specifier, other.specifier) for other in same)


def _take_extras(reading: Reading, root: Path, wants_gpu: bool) -> None:
    """Takes the extras that a line such as `-e .[a]` names, and the extra to which a package leaves TensorFlow."""
    extras: dict[str, list[Line]] = {canonicalize_name(name): lines for name, lines in reading.extras.items()}
    for name in [name for line in reading.packages if line.is_at(root) for name in line.extras]:
        reading.packages += extras.pop(canonicalize_name(name), [])
    naming = [name for name, lines in extras.items() if any(line.is_tensorflow for line in lines)]
    offering = [name for name in _TENSORFLOW_EXTRAS if name in naming]
    if not offering:
        offering = sorted(naming, key=lambda name: len(extras[name]))
    if wants_gpu:
        offering.sort(key=lambda name: "gpu" not in name)
    if offering and not reading.names_tensorflow:
        reading.packages += extras.pop(offering[0])
        reading.changes.append(f"The extra {offering[0]} is taken, since it names the project's TensorFlow.")
    reading.leave_out(f"an extra, whose packages {option('--with')} adds", extras)


def _apply_overrides(reading: Reading) -> None:
    """Lets the overrides replace the project's own lines too.

    An override of TensorFlow, or one with an address, becomes a requirement.
    """
    overrides = _by_package(reading.overrides)
    lines = []
    for line in reading.packages:
        if line.package not in overrides:
            lines.append(line)
        elif not line.is_tensorflow and not any(override.location for override in overrides[line.package]):
            lines.append(line if line.location else line.changed(specifier=""))
    reading.ties += [line for line in reading.overrides if line.index]
    reading.packages = lines + [line for line in reading.overrides if line.location or line.is_tensorflow]
    reading.overrides = [line for line in reading.overrides if not line.location and not line.is_tensorflow]


def _apply_lock(reading: Reading) -> None:
    """Turns the lock's versions into constraints, and its addresses and its TensorFlow into requirements."""
    locked = _by_package(reading.locked)
    if stale := [line for line in reading.packages if not line.marker and _contradicts(line, locked)]:
        title = "the project's lock is out of date, and was left out"
        cause = f"It does not have {listing(map(str, stale))}."
        reading.findings.append(warning("project-adjusted", title, cause, "Lock again with the project's own tool."))
        reading.ties += [line for line in reading.locked if line.index]
        reading.locked = []
        return
    _take_addresses(reading)
    reading.ties += [line for line in reading.locked if line.index]
    releases = [line for line in reading.locked if line.is_tensorflow and not line.location]
    asked = {line.name for line in reading.packages}
    named = [line for line in releases if line.name in asked]
    reading.packages += named or [line for line in releases if line.name == "tensorflow"] or releases
    reading.locked = [
        line.with_parts(extras="") for line in reading.locked if not line.location and not line.is_tensorflow
    ]


def _take_addresses(reading: Reading) -> None:
    """Takes the lock's commit or file for each package that is needed, and not for those of other groups."""
    needed = needed_names(reading)
    places = {line.name: line for line in reading.locked if line.location and line.name in needed}
    located = {line.name for line in reading.packages if line.location}

    def placed(line: Line) -> Line:
        is_for_an_index = line.name in located and not line.location  # on other platforms than the address is for
        if line.name not in places or is_for_an_index or line.parts.is_folder:
            return line
        return line.from_place(places[line.name])

    asked = {line.name for line in reading.packages}
    reading.packages = [*map(placed, reading.packages), *(line for name, line in places.items() if name not in asked)]
