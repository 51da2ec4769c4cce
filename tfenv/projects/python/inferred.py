"""Puts together all that is inferred for a project, and the notes that say what it is, why, and how to overrule it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date

from packaging.utils import canonicalize_name

from tfenv.errors import bad_input
from tfenv.findings import Command, Finding, info, option, warning
from tfenv.host.model import LINUX_X64
from tfenv.profiles import catalog, companions, dates
from tfenv.projects.code.repository import Code
from tfenv.projects.python.inference import Choice, Evidence, choose_day, choose_release, keras_for, specifier_of
from tfenv.projects.python.lines import TENSORFLOW, Line, facts, is_among, parse_line
from tfenv.projects.python.reading import Reading
from tfenv.projects.python.releases import fit_pins
from tfenv.projects.python.undeclared import Undeclared, find_undeclared, never_imported
from tfenv.request.code import Need, ProjectCode, Use
from tfenv.request.model import parse_day
from tfenv.request.requirements import allowed_pythons, parse_python
from tfenv.request.settings import Settings
from tfenv.resolver.pins import Pins, badness, incompatibilities
from tfenv.runtime.request import Inferred
from tfenv.util.versions import minor, numbers, older
from tfenv.util.wording import counted, listing

_MOST_NAMED = 5


@dataclass(frozen=True)
class Inference:
    inferred: Inferred
    code: ProjectCode
    notes: Sequence[Finding] = ()


def check_python_2(code: Code, settings: Settings) -> list[Finding]:
    """Refuses a project whose TensorFlow code is all Python 2, unless a Python was asked for. Else it only warns."""
    if not code.python_2:
        return []
    cause = f"{_some(code.python_2)} can run only on Python 2, and the oldest Python that tfenv deploys is 3.7."
    convert = "Convert it first, with 2to3 or futurize."
    files = {place.partition(":")[0] for place in code.python_2}
    users = {use.file for use in code.uses if use.need is Need.REQUIRED and use.module in (TENSORFLOW, "keras")}
    if code.is_python_2 and users <= files and not settings.python:
        fix = [convert, f"To deploy for it as it is, add {option('--python', '3.7')}."]
        raise bad_input("python-2", "the project's code is written for Python 2", cause, fix)
    return [warning("python-2", f"{counted(len(files), 'file')} of the project is Python 2", cause, convert)]


def infer(
    evidence: Evidence, reading: Reading, settings: Settings, users_lines: list[Line], releases: Sequence[str]
) -> Inference:
    """What the code and its history add to the lines of the `reading` and the user, which allow these `releases`."""
    declared = [*reading.packages, *users_lines]
    given = parse_day(settings.exclude_newer) if settings.exclude_newer else None
    possible = _allowed(releases, users_lines, settings.python)
    if not possible or not (evidence.code.files or reading.is_moved):
        return Inference(Inferred(), _project_code(evidence, reading, users_lines, None))
    allowed = _allowed(releases, [*declared, *reading.constraints, *reading.locked], settings.python)
    choice = choose_release(evidence, possible, given)
    if _is_unchecked(choice) and not set(choice.releases) & set(allowed):
        allowed = possible  # the project's pins never had to fit that release
    else:
        choice = choose_release(evidence, allowed, given)
    if choice.releases == dates.minor_releases()[:1] != possible:
        fit_pins(reading, [release for release in releases if minor(release) == choice.best])
    code = _project_code(evidence, reading, users_lines, choice)
    is_old = reading.is_moved or allowed[-1] not in choice.releases or choice.is_named
    day, why = choose_day(evidence, choice.best if is_old else None)
    if day and choice.best != dates.minor_releases()[0] and day < dates.date_of(choice.best):
        day = dates.date_of(choice.best) + dates.UPTAKE
        why = f"The code is older, and TensorFlow {choice.best} had just come out then."
    if settings.exclude_newer or reading.locked or (day and dates.is_recent(day)):  # a lock has the versions already
        day = None
    found = find_undeclared(evidence, declared, reading)
    lines = _lines_to_add(found, evidence, choice, settings)
    unused = never_imported(reading.packages, evidence) if evidence.required else []
    is_open = len(allowed) > 1
    inferred = Inferred(
        tensorflow=specifier_of(choice.releases, dates.minor_releases()) if choice.releases != allowed else "",
        release=(choice.release or choice.best) if is_open and (choice.release or day or given) else "",
        python=_python(choice, day or given, evidence.code),
        exclude_newer=str(day or ""),
        packages=tuple(str(line.parts) for line in lines),
        unused=tuple(name for name in unused if all(line.name != name for line in users_lines)),
    )
    notes = [
        *(_release_notes(choice, reading, evidence) if is_open else ()),
        *_package_notes(inferred, why, found, evidence.code),
        *_unknown_notes(found, settings.without),
    ]
    unknown = frozenset(use.module for use in found.unknown)
    return Inference(inferred, replace(code, unknown=unknown), notes)


def _allowed(releases: Sequence[str], lines: Sequence[Line], python: str | None) -> list[str]:
    """The minor releases that the declared Python and packages go with best."""
    pythons = set(allowed_pythons(parse_python(python)))
    wheels = [wheel for wheel in catalog.wheels(TENSORFLOW, LINUX_X64) if pythons & set(wheel.pythons)]
    releases = [wheel.version for wheel in reversed(wheels) if wheel.version in releases] or releases
    parts = [line.parts for line in lines if not line.is_tensorflow and not line.marker]
    pins = Pins.of((), parts, LINUX_X64, catalog.pins().python.preferred[0])
    pins = replace(pins, names=frozenset(pins.specifiers))
    ranks = {minor(release): badness(incompatibilities(pins, release)) for release in releases}
    return [release for release, rank in ranks.items() if rank == min(ranks.values())]


def _is_unchecked(choice: Choice) -> bool:
    """Whether the code is from before pip refused pins that contradict each other."""
    return older(choice.releases[-1], facts().first_strict_release)


def _project_code(evidence: Evidence, reading: Reading, users_lines: list[Line], choice: Choice | None) -> ProjectCode:
    # Old pins name versions that have since been withdrawn. Before pip checked them, they also clashed.
    is_lenient = bool(evidence.required and choice and (_is_unchecked(choice) or evidence.day))
    pinned = {line.name for line in reading.packages if line.specifier and not line.is_tensorflow}
    return ProjectCode(
        uses=tuple(use for use in evidence.required if not is_among(use.name, facts().hosted)),
        written=evidence.history.written if evidence.history.imports or evidence.is_active else {},
        loose_pins=frozenset(pinned - {line.name for line in users_lines} if reading.is_moved or is_lenient else ()),
        has_lock=bool(reading.locked),
        least_python=evidence.code.least_python or "0",
        from_conda=reading.conda_names,
    )


def _lines_to_add(found: Undeclared, evidence: Evidence, choice: Choice, settings: Settings) -> list[Line]:
    """The undeclared packages, less those that the user leaves out and those that each suitable release brings."""
    lines = dict(found.lines)
    if keras := _keras_specifier(evidence, choice, lines.get("keras")):
        lines["keras"] = Line.named("keras", keras)
    sets = [catalog.sets_in(row) for release, row in catalog.verified().items() if minor(release) in choice.releases]
    every = [set(versions) for each in sets for versions in each.values()]
    brought = set.intersection(*every) if every else set()
    unwanted = set(map(canonicalize_name, settings.without))
    return [line for name, line in lines.items() if name not in unwanted and (line.specifier or name not in brought)]


def _keras_specifier(evidence: Evidence, choice: Choice, undeclared: Line | None) -> str:
    """The stand-alone Keras that has the code's names, and of those the one that a README names."""
    if undeclared is None or undeclared.specifier:
        return ""
    by_names = keras_for(evidence, choice.best)
    for line in (parse_line(hint.text) for hint in evidence.instructions.mentions if not evidence.is_active):
        fits = line.name == "keras" and companions.fits("keras", line.specifier, choice.best)
        if fits and companions.overlap(line.specifier, by_names) and choice.best not in _with_own_keras():
            return ",".join(filter(None, [by_names, line.specifier]))
    return by_names


def _with_own_keras() -> list[str]:
    return [release for release in dates.minor_releases() if "keras" in companions.required_by(release)]


def _python(choice: Choice, day: date | None, code: Code) -> str:
    python = choice.python or (dates.python_on(day) if day else "")
    return python and max(python, code.least_python or "0", key=numbers)


def _release_notes(choice: Choice, reading: Reading, evidence: Evidence) -> list[Finding]:
    fix = f"To overrule that, give {option('--tensorflow')} or {option('--python')}."
    if choice.reasons:
        title = f"the project leaves the release open, and points to TensorFlow {choice.release or choice.best}"
        return [info("release-inferred", title, "\n".join(choice.reasons), fix)]
    if reading.names_tensorflow:
        return []
    cause = "It gets the newest release that its packages allow."
    if evidence.is_active:
        cause = f"Its code is under development. {cause}"
    return [info("release-inferred", "the project does not name TensorFlow", cause, fix)]


def _package_notes(inferred: Inferred, why: str, found: Undeclared, code: Code) -> list[Finding]:
    sources: dict[str, list[str]] = {}
    for line in inferred.packages:
        name = parse_line(line).name
        source = "the tests and examples of this library" if name in found.for_library else "its imports"
        sources.setdefault(found.instructed.get(name, source).partition(":")[0], []).append(line)
    left_out = [name for name in found.auxiliary if name not in catalog.verified_names()]
    lines = [
        inferred.exclude_newer and f"Unpinned packages are as of {inferred.exclude_newer}. {why}",
        *(f"From {source}: {listing(added)}." for source, added in sources.items()),
        left_out and f"Left out {_some(left_out)}: only tests, docs or examples import that.",
        code.unparsed and f"Skipped {counted(len(code.unparsed), 'file')}, not parsed: {_some(code.unparsed, 1)}.",
    ]
    cause = "\n".join(line for line in lines if isinstance(line, str) and line)
    flags = listing(map(option, ["--exclude-newer"] * bool(inferred.exclude_newer) + ["--with", "--without"]), "or")
    fix = f"To overrule that, give {flags}. `tfenv init` saves it."
    return [info("packages-inferred", f"read the code in {counted(len(code.files), 'file')}", cause, fix)] * bool(cause)


def _unknown_notes(found: Undeclared, without: Sequence[str]) -> list[Finding]:
    notes = []
    unwanted = set(map(canonicalize_name, without))
    unknown = [use for use in found.unknown if canonicalize_name(use.module) not in unwanted]
    if hosted := [use for use in unknown if is_among(use.name, facts().hosted)]:
        title = f"{hosted[0].place} uses {hosted[0].name}, which exists only on the notebook service that it ran on"
        notes.append(warning("import-unmet", title, fix="Skip those lines."))
    if unknown := [use for use in unknown if use not in hosted]:
        title = f"tfenv knows no package for {_some([use.module for use in unknown])}, and installs none on a guess"
        cause = "\n".join(f"{use.place} imports {_imported(use)}." for use in unknown[:_MOST_NAMED])
        label = "If you have checked that this is its package"
        fix = [Command.of("tfenv", "add", canonicalize_name(use.module), label=label) for use in unknown[:_MOST_NAMED]]
        notes.append(warning("import-unmet", title, cause, fix))
    for hint in found.elsewhere:
        title = f"{hint.place} installs {hint.text} from a place of its own, which tfenv does not follow"
        fix_text = f"If you trust that place, give the package with {option('--with')}, and any index as a flag."
        notes.append(warning("import-unmet", title, fix=fix_text))
    return notes


def _imported(use: Use) -> str:
    return ".".join(use.name.split(".")[: use.imported or 1])


def _some(items: Sequence[str], most: int = _MOST_NAMED) -> str:
    if len(items) > most:
        return f"{', '.join(items[:most])} and {len(items) - most:,} more"
    return listing(items)
