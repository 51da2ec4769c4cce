"""TOML, JSON and YAML files, whose values are checked as they are taken out."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from packaging.markers import InvalidMarker, Marker

from tfenv.errors import TfenvError, bad_input
from tfenv.projects.requirements_files import MOST_PACKAGES
from tfenv.util.credentials import redact
from tfenv.util.files import MB, TooLarge, merge_conflict, parse_json, read_text, size_errors
from tfenv.util.toml import parse_toml

FILE_LIMIT = MB
LOCK_LIMIT = 16 * MB
_KIND = "project file"


@dataclass(frozen=True)
class Node:
    """A value in a file, with the keys that lead to it for errors. An absent value reads as empty."""

    path: Path
    value: Any
    where: str = ""

    def __bool__(self) -> bool:
        return bool(self.value)

    def __getitem__(self, key: str) -> "Node":
        table = self._expect(dict, "a table")
        return Node(self.path, table.get(key), f"{self.where}.{key[:100]}".lstrip("."))

    def entries(self) -> dict[str, "Node"]:
        return {key: self[key] for key in self._expect(dict, "a table")}

    def items(self) -> list["Node"]:
        return [Node(self.path, item, self.where) for item in self._expect(list, "a list")]

    def text(self) -> str:
        text: str = self._expect(str, "text in quotes")
        if "\0" in text:
            raise self.error("holds a null character", "Remove it.")
        return text.strip()

    def marker(self) -> str:
        """The value as an environment marker that pip would take. It is empty where the value is absent."""
        try:
            return self.text() and str(Marker(self.text()))
        except (InvalidMarker, RecursionError) as problem:
            raise self.error("is not a marker", "Write it like \"sys_platform == 'linux'\".") from problem

    def texts(self) -> list[str]:
        return [item.text() for item in self.items()]

    def one_or_more(self) -> list["Node"]:
        """The items of a list, or the value alone if it is no list."""
        if isinstance(self.value, list):
            return self.items()
        return [self] if self.value is not None else []

    def error(self, problem: str, fix: str) -> TfenvError:
        return bad_input("bad-project-file", f"{self.path}: {self.where or 'the file'} {problem}", fix=fix)

    def _expect(self, kind: type, words: str) -> Any:
        if self.value is None:
            return kind()
        if not isinstance(self.value, kind):
            raise self.error(f"must be {words}", "Correct it, or name another of the project's files with --project.")
        return self.value


def read_toml(path: Path, limit: int = FILE_LIMIT) -> Node:
    return _read(path, "TOML", parse_toml, limit)


def toml_in(path: Path, text: str) -> Node:
    """Reads TOML that is a part of another file."""
    return _parse(path, text, "TOML", parse_toml)


def read_json(path: Path) -> Node:
    return _read(path, "JSON", parse_json, LOCK_LIMIT)


def read_yaml(path: Path) -> Node:
    """Reads YAML with every scalar as text, so that 3.10 stays apart from 3.1."""
    return _read(path, "YAML", lambda text: yaml.load(text, yaml.BaseLoader), FILE_LIMIT)


def check_count(path: Path, count: int) -> None:
    """Refuses a file that lists more packages than tfenv reads."""
    with size_errors(path, _KIND):
        if count > MOST_PACKAGES:
            raise TooLarge(f"over {MOST_PACKAGES:,} packages")


def read_source(path: Path) -> str:
    return read_text(path, _KIND, FILE_LIMIT)


def not_valid(path: Path, text: str, language: str, cause: str) -> TfenvError:
    """The error for a file with bad syntax. An unfinished merge is named as such."""
    if line := merge_conflict(text):
        fix = "Keep the lines that you want, and remove the <<<<<<<, ======= and >>>>>>> ones."
        return bad_input("bad-project-file", f"{path}, line {line}: a merge was left unfinished", fix=fix)
    fix = "Correct it there, or name another of the project's files with --project."
    return bad_input("bad-project-file", f"{path} is not valid {language}", f"{redact(cause)[:300]}.", fix)


def _read(path: Path, language: str, parse: Callable[[str], Any], limit: int) -> Node:
    return _parse(path, read_text(path, _KIND, limit), language, parse)


def _parse(path: Path, text: str, language: str, parse: Callable[[str], Any]) -> Node:
    text = text.replace("\u00a0", " ")  # text copied from a web page has no-break spaces
    with size_errors(path, _KIND):
        try:
            return Node(path, parse(text))
        except TooLarge:
            raise
        except yaml.MarkedYAMLError as problem:
            raise not_valid(path, text, language, _yaml_cause(problem)) from problem
        except (ValueError, RecursionError, yaml.YAMLError) as problem:
            raise not_valid(path, text, language, str(problem).partition("\n")[0]) from problem


def _yaml_cause(problem: yaml.MarkedYAMLError) -> str:
    if problem.problem_mark is None:
        return str(problem.problem)
    return f"Line {problem.problem_mark.line + 1}: {problem.problem}. Lines are indented with spaces, all alike"
