"""Reads all the code of a folder, or one script or notebook with what it imports, within a budget."""

import os
import posixpath
import re
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from importlib.util import decode_source
from pathlib import Path

from tfenv.errors import bad_input
from tfenv.profiles.imports import providers
from tfenv.projects.code import pythons
from tfenv.projects.code.folders import CODE, OwnModules, Role, describes_setup, is_readme, modules_of, role_of, walk
from tfenv.projects.code.guards import FRAMEWORKS
from tfenv.projects.code.notebooks import NOTEBOOK_LIMIT, Notebook, NotPython, read_notebook
from tfenv.projects.code.syntax import Reading, read_source
from tfenv.request.code import Need, Use
from tfenv.util.files import MB, TooLarge, any_length, decode, list_folder, read_limited, size_errors

_SOURCE_LIMIT = MB
# A syntax tree takes up to a kilobyte for each of these marks. Only tables of data and generated code have more.
_MARKS, _MOST_MARKS = "\n,.([=+", 80_000
# Parsing takes about a second a megabyte. Up to the first amount every file is parsed, up to the second those that
# show a new name of TensorFlow or Keras, and up to the third those that import a new module.
_PARSE_ALL, _PARSE_NEW_NAMES, _PARSE_NEW_MODULES = 3 * MB // 2, 5 * MB // 2, 7 * MB // 2
_MOST_OTHERS = 200
_MOST_READ = 400 * MB
_GLANCE_SECONDS, _GLANCE_BYTES, _GLANCE_ENTRIES, _GLANCE_DEPTH = 0.08, MB // 4, 2000, 2

# Each of these starts with plain text, which `re` searches for many times faster than for a choice.
_IMPORT_SCANS = (re.compile(r"import (?<![\w.] import )([\w., ]+)"), re.compile(r"from (\w+)[\w.]* import "))
_FIRST_WORD = re.compile(r"(?:^|,) *(\w+)")
_NAME_SCANS = (re.compile(r"tf\.[\w.]+"), re.compile(r"keras\.[\w.]+"), re.compile(r"tensorflow\.[\w.]+"))
_IMPORTS_FRAMEWORK = re.compile(r"^[ \t]*(?:import|from) +(?:tensorflow|keras|tf_keras)\b", re.MULTILINE)
_NAMED_AS_A_TEST = re.compile(r"(^|/)(test_[^/]*|[^/]*_test|conftest)\.py$")
_TEST_FRAMEWORK = re.compile(r"(pytest|unittest|absl\.testing|tensorflow(\.compat\.v.)?\.test\.(TestCase|main))\b")


@dataclass(frozen=True, kw_only=True)
class Code:
    """What a project's scripts and notebooks show. Files are relative to its folder, with forward slashes."""

    uses: tuple[Use, ...] = ()  # one for each name from outside the project and the standard library
    files: tuple[str, ...] = ()
    unparsed: tuple[str, ...] = ()  # files that do not parse, are too large or unreadable, or are past the budget
    python_2: tuple[str, ...] = ()  # a place in each of the program's files that only Python 2 can run
    is_python_2: bool = False  # those are at least half of the program's files that mention TensorFlow or Keras
    least_python: str | None = None  # the oldest that can run the program, if that is above 3.7
    least_python_place: str = ""
    notebook_python: str | None = None  # the commonest minor version that last ran the notebooks
    commands: tuple[tuple[str, str], ...] = ()  # the place and text of notebooks' lines that are about packages
    other_files: tuple[Path, ...] = ()  # READMEs, Dockerfiles, and the lists of packages in subfolders


@dataclass(frozen=True)
class _File:
    name: str
    role: Role
    reading: Reading
    notebook: Notebook  # without its cells
    mentions_framework: bool

    @property
    def is_unparsed(self) -> bool:
        return bool(self.reading.errors) and not self.reading.uses and not self.reading.python_2


def read_code(path: Path) -> Code:
    """Reads a folder, a script or a notebook. Raises TfenvError for a named file that cannot be used."""
    return _read_folder(path) if os.path.isdir(path) else _read_named_file(path)


def has_code(folder: Path) -> bool:
    """Whether the folder holds any script or notebook."""
    return any(name.lower().endswith(CODE) for each in walk(folder) for name in each.files)


def uses_tensorflow(folder: Path) -> bool:
    """Whether a glance at the program's shallow scripts and notebooks finds an import of TensorFlow or Keras."""
    deadline = time.monotonic() + _GLANCE_SECONDS
    for each in walk(folder, _GLANCE_ENTRIES):
        for name in ("", *each.files):
            if time.monotonic() > deadline or each.path.count("/") > _GLANCE_DEPTH:
                return False
            if name.lower().endswith(CODE) and role_of(each.path + name) is Role.PROGRAM:
                with suppress(OSError), open(any_length(folder / each.path / name), "rb") as file:
                    start = decode(file.read(_GLANCE_BYTES))
                    if name.lower().endswith(".ipynb"):  # whose lines are JSON's strings
                        start = re.sub(r'"|\\n', "\n", start)
                    if _mentions_framework(start) and _IMPORTS_FRAMEWORK.search(start):
                        return True
    return False


def script_text(path: Path) -> str:
    """A script's text, in the encoding that it declares. Raises OSError or TooLarge."""
    data = read_limited(path, _SOURCE_LIMIT)
    try:
        return decode_source(data)
    except (SyntaxError, ValueError, LookupError):
        return decode(data)


def _read_folder(root: Path) -> Code:
    folders = list(walk(root))
    own = OwnModules(root, folders, lambda module: bool(providers(module)))
    found = [folder.path + name for folder in folders for name in folder.files]
    names = [name for name in found if name.lower().endswith(CODE)]
    files, skipped = _read_within_budget(root, sorted(names, key=role_of), own)
    program = [file for file in files if file.role is Role.PROGRAM]
    has_program = any(use.module in FRAMEWORKS for file in program for use in file.reading.uses)
    has_program |= any(file.mentions_framework and file.reading.python_2 for file in program)
    last_role = Role.PROGRAM if has_program else Role.EXAMPLE
    others = [name for name in found if describes_setup(name) and role_of(name) <= last_role]
    others_of_all = [root / name for name in others[:_MOST_OTHERS] if _speaks_for_all(name, names)]
    return replace(_summary(names, files, skipped, last_role), other_files=tuple(others_of_all))


def _speaks_for_all(file: str, code: Sequence[str]) -> bool:
    """Whether a README or a list of packages is the whole project's, and not that of one lesson or tool among many."""
    folder = file[: file.rfind("/") + 1]
    count = sum(name.startswith(folder) for name in code)
    return not count or 2 * count >= len(code) or (folder.count("/") == 1 and not is_readme(file.removeprefix(folder)))


def _read_within_budget(root: Path, names: Iterable[str], own: OwnModules) -> tuple[list[_File], list[str]]:
    """The files that were parsed, and the names of those that should have been and were not."""
    files, skipped = [], []
    seen = set(pythons.STANDARD - pythons.ONLY_IN_PYTHON_2)
    read = parsed = 0
    for name in names:
        path = root / name
        try:
            if read > _MOST_READ:
                raise TooLarge
            read += min(os.path.getsize(any_length(path)), NOTEBOOK_LIMIT)
            source = _load(path)
        except NotPython:
            continue
        except (OSError, ValueError):
            skipped.append(name)
            continue
        text = "\n".join(code for _, code in source.cells)
        imported = set(_FIRST_WORD.findall(",".join(_scan(_IMPORT_SCANS, text))))
        modules = {module for module in imported - seen if not own.has(module, name)}
        new_names = _scan(_NAME_SCANS, text) - seen
        if parsed < (_PARSE_NEW_MODULES if modules else _PARSE_NEW_NAMES if new_names else _PARSE_ALL):
            files.append(_parse(name, role_of(name), source, partial(own.has, importer=name)))
            parsed += len(text)
            seen |= modules | new_names
        elif modules or new_names:
            skipped.append(name)
    return files, skipped


def _scan(patterns: Iterable[re.Pattern[str]], text: str) -> set[str]:
    return {found for pattern in patterns for found in pattern.findall(text)}


def _read_named_file(path: Path) -> Code:
    what = "notebook" if path.suffix.lower() == ".ipynb" else "script"
    fix = "Name a Python script, a notebook or the project's folder."
    if not os.path.isfile(path):
        raise bad_input("file-unreadable", f"cannot read the {what} {path}", "There is no such file.", fix)
    siblings = _Siblings(path)
    try:
        with size_errors(path, what):
            files = [_parse(path.name, Role.PROGRAM, _load(path), partial(siblings.has, importer=path.name))]
    except OSError as problem:
        raise bad_input("file-unreadable", f"cannot read the {what} {path}", f"{problem.strerror}.", fix) from problem
    except NotPython as problem:
        raise bad_input("bad-project-file", f"{path} is not Python", f"Its language is {problem}.", fix) from problem
    except ValueError as problem:
        cause = f"It cannot be parsed: {problem}."
        raise bad_input("bad-project-file", f"{path} is not a notebook", cause, "Save it again from Jupyter.") from None
    if files[0].is_unparsed:
        cause = f"The Python that runs tfenv cannot parse {files[0].reading.errors[0]}."
        raise bad_input("bad-project-file", f"{path} is not valid Python", cause, "Correct that line.")
    skipped: list[str] = []
    while len(files) + len(skipped) < len(siblings.files):
        name = list(siblings.files)[len(files) + len(skipped)]
        try:
            source = _load(path.parent / name)
            files.append(_parse(name, Role.PROGRAM, source, partial(siblings.has, importer=name)))
        except (OSError, ValueError):
            skipped.append(name)
    return _summary(list(siblings.files), files, skipped, Role.TOOLING)


class _Siblings:
    """Finds the modules that one script imports from its own folder, as Python would, and collects their files."""

    def __init__(self, script: Path) -> None:
        self._root = script.parent
        self._list = cache(lambda folder: set(list_folder(self._root / folder)))
        self.files = {script.name: None}

    def has(self, name: str, importer: str) -> bool:
        dots = len(name) - len(name.lstrip("."))
        parts = name[dots:].split(".")
        if dots > importer.count("/") + 1:
            return True
        start = importer.split("/")[:-dots] if dots else []
        paths = ["/".join([*start, *parts[:count]]) for count in range(1, len(parts) + 1)]
        found = [file for path in paths for file in (f"{path}/__init__.py", f"{path}.py") if self._is_file(file)]
        if not dots and f"{parts[0]}.py" == importer:
            return False
        self.files |= dict.fromkeys(found)
        return bool(dots or found) or any(parts[0] in modules_of(file) for file in self._list(""))

    def _is_file(self, file: str) -> bool:
        """Whether the file exists in this very case, which a file system may not tell apart."""
        folder, name = posixpath.split(file)
        return name in self._list(folder) and os.path.isfile(self._root / file)


def _load(path: Path) -> Notebook:
    """A notebook, or a script as a notebook with the one cell 0."""
    source = read_notebook(path) if path.suffix.lower() == ".ipynb" else Notebook(((0, script_text(path)),), (), None)
    if sum(len(code) for _, code in source.cells) > _SOURCE_LIMIT:
        raise TooLarge(f"over {_SOURCE_LIMIT // MB} MB of code")
    if any(len(code) > _MOST_MARKS and sum(map(code.count, _MARKS)) > _MOST_MARKS for _, code in source.cells):
        raise TooLarge(f"over {_MOST_MARKS:,} values and statements")
    return source


def _parse(name: str, role: Role, source: Notebook, is_own: Callable[[str], bool]) -> _File:
    reading = read_source(name, source.cells, is_own)
    if reading.python_2 and (source.python or "").startswith("3"):  # only a broken cell: Python 3 ran the rest
        reading.errors.append(reading.python_2)
        reading.python_2 = ""
    if _NAMED_AS_A_TEST.search(name) and any(_TEST_FRAMEWORK.match(use.name) for use in reading.uses):
        role = Role.TOOLING
    return _File(name, role, reading, replace(source, cells=()), any(_mentions_framework(c) for _, c in source.cells))


def _mentions_framework(text: str) -> bool:
    return "tensorflow" in text or "keras" in text


def _summary(names: Sequence[str], files: Sequence[_File], skipped: Iterable[str], last_role: Role) -> Code:
    """The facts of all the files. Those whose role comes after `last_role` are auxiliary."""
    order = {name: position for position, name in enumerate(names)}
    files = sorted(files, key=lambda file: order[file.name])
    program = [file for file in files if file.role <= last_role]
    python_2 = {file.name: place for file in program if (place := _python_2_place(file.reading))}
    judged = [file for file in program if file.mentions_framework] or program
    needs = [need for file in program for need in _python_needs(file.reading)]
    least, place = max(needs, key=lambda need: need[0], default=((), ""))
    versions = Counter(file.notebook.python for file in files if file.notebook.python)
    return Code(
        uses=_merged_uses(files, last_role),
        files=tuple(names),
        unparsed=tuple(sorted([*skipped, *(file.name for file in files if file.is_unparsed)], key=order.__getitem__)),
        python_2=tuple(python_2.values()),
        is_python_2=bool(judged) and 2 * sum(file.name in python_2 for file in judged) >= len(judged),
        least_python=".".join(map(str, least)) or None,
        least_python_place=place,
        notebook_python=max(versions, key=versions.__getitem__, default=None),
        commands=tuple(
            (Use(name="", file=file.name, cell=cell, line=line).place, text)
            for file in program
            for cell, line, text in file.notebook.commands
        ),
    )


def _required(reading: Reading) -> list[Use]:
    return [use for use in reading.uses if use.need is Need.REQUIRED]


def _python_2_place(reading: Reading) -> str:
    places = (use.place for use in _required(reading) if use.module in pythons.ONLY_IN_PYTHON_2)
    return reading.python_2 or next(places, "")


def _python_needs(reading: Reading) -> Iterator[tuple[pythons.Version, str]]:
    if reading.least_python:
        yield reading.least_python
    yield from ((version, use.place) for use in _required(reading) if (version := pythons.first_with_name(use.name)))


def _merged_uses(files: Sequence[_File], last_role: Role) -> tuple[Use, ...]:
    """Each third-party name at its first place of strongest need."""
    program = [file.reading for file in files if file.role <= last_role]
    # A project that guards every import of TensorFlow still needs what it takes from it.
    is_guarded = not any(use.module in FRAMEWORKS for reading in program for use in _required(reading))
    assigned = {name for file in files for name in file.reading.assigned}
    best: dict[str, Use] = {}
    imports: dict[str, Need] = {}  # by dotted name, the strongest need of an import that names it
    for file in files:
        lifted = [use for use in file.reading.under_optional_import if is_guarded and use.module in FRAMEWORKS]
        for use in (*file.reading.uses, *lifted):
            if use.module in pythons.STANDARD or assigned.intersection(_prefixes(use.name)):
                continue
            need = use.need if file.role <= last_role else max(use.need, Need.AUXILIARY)
            if use.name not in best or need < best[use.name].need:
                best[use.name] = replace(use, need=need)
            imports |= {name: min(need, imports.get(name, need)) for name in _prefixes(use.name)[: use.imported]}
    return tuple(_with_imports(use, imports) for use in best.values())


def _with_imports(use: Use, imports: dict[str, Need]) -> Use:
    """The use with the parts that any import names: after `import PIL.Image`, PIL.Image.open has two."""
    return replace(use, imported=sum(name in imports and imports[name] <= use.need for name in _prefixes(use.name)))


def _prefixes(name: str) -> list[str]:
    parts = name.split(".")
    return [".".join(parts[:count]) for count in range(1, len(parts) + 1)]
