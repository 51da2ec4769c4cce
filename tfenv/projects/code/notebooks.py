"""Takes the Python out of a Jupyter notebook, with IPython's own lines set aside."""

import codecs
import json
import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tfenv.projects.code.syntax import parse
from tfenv.util.files import MB, decode, read_limited

NOTEBOOK_LIMIT = 48 * MB
_LARGE = 4 * MB
_TO_ASCII = bytes(range(128)) + b"_" * 128
_CELL_MAGIC = re.compile(r"(?:[ \t]*(?:#.*)?\n)*[ \t]*%%(\w+)")
_RUN_AS_PYTHON = {"capture", "debug", "prun", "python", "python3", "time", "timeit"}
_RUN_IN_A_SHELL = {"bash", "cmd", "script", "sh", "shell", "sx", "system"}
# A shell line, a magic, a magic without its % or a call for help, with the lines that continue it.
_MAGIC = re.compile(
    r"^(?P<indent>[ \t]*)(?P<target>\w[\w, .]{0,80}=[ \t]*(?=[!%]))?"
    r"(?P<command>(?:!(?!=)|%%?[A-Za-z]|^% +[a-z]|\?|[\w.]+\?\??$|(?:pip3?|conda|cd|ls|mkdir|cat) +(?![ =(,]))"
    r"(?:.*\\\n)*.*)",
    re.MULTILINE,
)
_PLOTS = re.compile(r"% *(?:matplotlib|pylab)\b")
_ABOUT_PACKAGES = re.compile(r"\bpip[\d.]*\b|tensorflow_version")
_SHELL_LINE = re.compile(r"^(?:.*\\\n)*.*", re.MULTILINE)


class NotPython(ValueError):
    """A notebook for the kernel of another language, which the message names."""


@dataclass(frozen=True)
class Notebook:
    cells: tuple[tuple[int, str], ...]  # each code cell's number among all the cells, and its Python
    commands: tuple[tuple[int, int, str], ...]  # the cell, line and text of the commands that are about packages
    python: str | None  # the minor version that last ran it


def read_notebook(path: Path) -> Notebook:
    """Reads formats 3 and 4. Raises OSError, or ValueError for a file that is not a Python notebook."""
    document = _load(path)
    metadata = _table(document, "metadata")
    language = _table(metadata, "language_info")
    name = language.get("name") or _table(metadata, "kernelspec").get("language") or metadata.get("language")
    if isinstance(name, str) and name and "python" not in name.lower():
        raise NotPython(name)
    cells, commands = [], []
    for number, source in _code_cells(document):
        code, lines = _split_cell(source)
        cells.append((number, code))
        commands += [(number, line, text) for line, text in lines if _ABOUT_PACKAGES.search(text)]
    version = re.match(r"[23]\.[0-9]{1,2}\b", str(language.get("version")))
    return Notebook(tuple(cells), tuple(commands), version[0] if version else None)


def _load(path: Path) -> object:
    """The notebook's JSON. Outputs are most of it, so each is dropped as soon as it is parsed."""
    try:
        return json.loads(_text_of(path), object_hook=lambda table: None if "output_type" in table else table)
    except (RecursionError, MemoryError) as problem:
        raise ValueError("it is too large or too deeply nested") from problem


def _text_of(path: Path) -> str:
    data = read_limited(path, NOTEBOOK_LIMIT)
    if len(data) > _LARGE and json.detect_encoding(data).startswith("utf-8"):
        data = data.removeprefix(codecs.BOM_UTF8)
        data = data.translate(_TO_ASCII)  # one emoji would make the text take four bytes a character
        return data.decode()
    return decode(data)


def _table(parent: object, key: str) -> dict[str, Any]:
    value = parent.get(key) if isinstance(parent, dict) else None
    return value if isinstance(value, dict) else {}


def _code_cells(document: object) -> Iterator[tuple[int, str]]:
    sheets = document.get("worksheets", [document]) if isinstance(document, dict) else None
    if not isinstance(sheets, list) or not all(
        isinstance(s, dict) and isinstance(s.get("cells"), list) for s in sheets
    ):
        raise ValueError("it has no list of cells")
    for number, cell in enumerate((cell for sheet in sheets for cell in sheet["cells"]), 1):
        if isinstance(cell, dict) and cell.get("cell_type") == "code":
            source = cell.get("source", cell.get("input"))
            lines = source if isinstance(source, list) else [source]
            yield number, re.sub(r"\r\n?", "\n", "".join(line for line in lines if isinstance(line, str)))


def _split_cell(source: str) -> tuple[str, list[tuple[int, str]]]:
    """A cell's Python, with every line where it was, and its commands with their lines."""
    magic = _CELL_MAGIC.match(source)
    if magic and magic[1] not in _RUN_AS_PYTHON:
        return "", _numbered(_SHELL_LINE, source) if magic[1] in _RUN_IN_A_SHELL else []
    if source.lstrip("\n").startswith((" ", "\t")):  # IPython takes a cell that is indented as a whole
        source = textwrap.dedent(source)
    commands = _numbered(_MAGIC, source)
    if not commands or _parses(source):  # then they are lines of a string, or continue an expression
        return source, []
    return _MAGIC.sub(_as_python, source), commands


def _numbered(pattern: re.Pattern[str], source: str) -> list[tuple[int, str]]:
    found = []
    line, position = 1, 0
    for match in pattern.finditer(source):
        line += source.count("\n", position, match.start())
        position = match.start()
        found.append((line, match.groupdict().get("command", match[0]).replace("\\\n", " ").strip()))
    return found


def _as_python(magic: re.Match[str]) -> str:
    statement = "import matplotlib" if _PLOTS.match(magic["command"]) and not magic["target"] else "None"
    return magic["indent"] + (magic["target"] or "") + statement + "\n" * magic[0].count("\n")


def _parses(source: str) -> bool:
    try:
        parse(source)
    except SyntaxError:
        return False
    return True
