"""The log rules, read from rules/*.toml."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

from tfenv.diagnosis.logs.steps import Step
from tfenv.findings import Severity
from tfenv.util.toml import read_table

_FOLDER = Path(__file__).with_name("rules")
_HARMLESS = (Step(text="Nothing to do: it is harmless, and can be ignored."),)


@dataclass(frozen=True, kw_only=True)
class Case:
    """Other words for a rule, where every tag of `when` holds. A tag that starts with ! must not hold."""

    when: tuple[str, ...]
    code: str | None = None
    severity: Severity | None = None
    title: str | None = None
    cause: str | None = None
    fix: tuple[Step, ...] | None = None
    follows: tuple[str, ...] | None = None
    silent: bool = False  # the message is none of this rule's business

    def holds(self, tags: frozenset[str]) -> bool:
        required = {tag for tag in self.when if not tag.startswith("!")}
        forbidden = {tag[1:] for tag in self.when if tag.startswith("!")}
        return required <= tags and tags.isdisjoint(forbidden)


@dataclass(frozen=True, kw_only=True)
class Rule:
    """The messages that show one fault, and the finding to make of them."""

    code: str
    severity: Severity = Severity.ERROR
    match: tuple[str, ...]  # in the language of patterns.py
    title: str
    cause: str
    fix: tuple[Step, ...] = _HARMLESS
    conclude: str = "plain"  # a function of conclusions.py, which adds values and tags
    follows: tuple[str, ...] = ()  # the codes of which this is only a consequence; * is any error
    cases: tuple[Case, ...] = ()  # each key is taken from the first that holds and has it

    def for_tags(self, tags: frozenset[str]) -> "Rule | None":
        """The rule as the cases that hold reword it, or None if one of them silences it."""
        rule = self
        for case in reversed(self.cases):
            if not case.holds(tags):
                continue
            if case.silent:
                return None
            rule = rule._reworded(case)
        return rule

    def _reworded(self, case: Case) -> "Rule":
        follows = self.follows
        if case.follows is not None:
            follows = case.follows
        return Rule(
            code=case.code or self.code,
            severity=case.severity or self.severity,
            match=self.match,
            title=case.title or self.title,
            cause=case.cause or self.cause,
            fix=case.fix or self.fix,
            follows=follows,
        )


@dataclass(frozen=True, kw_only=True)
class Clue:
    """Text that is no fault, and tells something about the machine that wrote the log."""

    tag: str
    match: tuple[str, ...]


@dataclass(frozen=True)
class _File:
    rules: tuple[Rule, ...] = ()
    clues: tuple[Clue, ...] = ()


@cache
def _files() -> list[_File]:
    return [read_table(_File, path) for path in sorted(_FOLDER.glob("*.toml"))]


def rules() -> list[Rule]:
    return [rule for file in _files() for rule in file.rules]


def clues() -> list[Clue]:
    return [clue for file in _files() for clue in file.clues]
