"""The log rules, read from rules/*.toml."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

from tfenv.findings import Severity
from tfenv.profiles import catalog
from tfenv.util.records import load

_FOLDER = Path(__file__).with_name("rules")


@dataclass(frozen=True, kw_only=True)
class Case:
    """Other words for a rule, where every tag of `when` holds. A tag that starts with ! must not hold."""

    when: tuple[str, ...]
    code: str | None = None
    severity: Severity | None = None
    title: str | None = None
    cause: str | None = None
    fix: str | None = None
    follows: tuple[str, ...] | None = None
    silent: bool = False  # the message is none of this rule's business


@dataclass(frozen=True, kw_only=True)
class Rule:
    code: str
    severity: Severity = Severity.ERROR
    match: tuple[str, ...]
    title: str
    cause: str
    fix: str = "Nothing to do: it is harmless, and can be ignored."
    conclude: str | None = None  # a function of conclusions.py, which adds values and tags
    follows: tuple[str, ...] = ()  # the codes of which this is only a consequence; * is any error
    cases: tuple[Case, ...] = ()  # each key is taken from the first that holds and has it


@dataclass(frozen=True, kw_only=True)
class Clue:
    """Text that is no fault, and tells something about the machine that wrote the log."""

    tag: str
    match: tuple[str, ...]


@dataclass(frozen=True)
class Book:
    rules: tuple[Rule, ...] = ()
    clues: tuple[Clue, ...] = ()


@cache
def books() -> dict[str, Book]:
    return {path.stem: load(Book, catalog.table(path.stem, _FOLDER)) for path in sorted(_FOLDER.glob("*.toml"))}


def rules() -> list[Rule]:
    return [rule for book in books().values() for rule in book.rules]


def clues() -> list[Clue]:
    return [clue for book in books().values() for clue in book.clues]
