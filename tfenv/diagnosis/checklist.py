"""Runs rules so that one that crashes is a finding, and puts what they found in order."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from tfenv.errors import TfenvError
from tfenv.findings import Finding, Severity, warning

T = TypeVar("T")
_RANK = {Severity.ERROR: 0, Severity.WARNING: 1, Severity.INFO: 2}


@dataclass(frozen=True)
class Check:
    """One line of the checklist."""

    name: str
    summary: str
    findings: tuple[Finding, ...] = ()
    details: tuple[str, ...] = ()
    skipped: bool = False

    @property
    def status(self) -> str:
        """error, warning, ok or skipped."""
        worst = min((finding.severity for finding in self.findings), key=rank, default=Severity.INFO)
        return str(worst) if worst is not Severity.INFO else "skipped" if self.skipped else "ok"


def rank(severity: Severity) -> int:
    return _RANK[severity]


def apply(rules: Iterable[Callable[[T], Iterable[Finding]]], subject: T) -> tuple[Finding, ...]:
    findings: list[Finding] = []
    for rule in rules:
        try:
            for finding in rule(subject):
                findings.append(finding)
        except Exception as problem:
            findings.append(failure(rule.__name__.strip("_").replace("_", " "), problem))
    return tuple(findings)


def guarded(name: str, checks: Iterable[Check], asked_for: bool = False) -> list[Check]:
    """The checks up to any that crashes, and one for the crash. Unreadable input that was asked for raises."""
    done: list[Check] = []
    try:
        for check in checks:
            done.append(check)
    except Exception as problem:
        if asked_for and not done and isinstance(problem, TfenvError) and problem.finding.code != "no-deployment":
            raise
        done.append(Check(name, "could not be checked", (failure(name, problem),)))
    return done


def failure(name: str, problem: Exception) -> Finding:
    if isinstance(problem, TfenvError):
        return problem.finding
    if os.environ.get("TFENV_TF_DEBUG"):
        raise problem
    fix = "The rest of the report stands. Please report it; TFENV_TF_DEBUG=1 shows where it happened."
    return warning("check-failed", f"the check '{name}' could not finish", f"{type(problem).__name__}: {problem}", fix)


def fold(findings: Sequence[Finding], follows: Mapping[Finding, Sequence[str]]) -> list[Finding]:
    """Worst first. A finding that follows from another becomes part of that one's evidence.

    `follows` gives the codes that a finding may follow from; * is any error that is not itself so vague.
    """
    unique = list(dict.fromkeys(findings))
    vague = {finding for finding in unique if "*" in follows.get(finding, ())}
    parents: dict[Finding, Finding] = {}

    def root(finding: Finding) -> Finding:
        while finding in parents:
            finding = parents[finding]
        return finding

    for finding in reversed(unique):
        codes = follows.get(finding, ())
        named = [other for other in unique if other.code in codes]
        any_error = [other for other in unique if finding in vague and other.severity is Severity.ERROR]
        # A cause that was merely possible does not absorb a fault that is certain.
        causes = [o for o in (*named, *sorted(any_error, key=vague.__contains__)) if root(o) is not finding]
        causes = [
            o
            for o in causes
            if o.severity is not Severity.INFO or o.code == finding.code or finding.severity is not Severity.ERROR
        ]
        if causes:
            parents[finding] = causes[0]
    kept = {finding: finding for finding in unique if finding not in parents}
    for finding in (finding for finding in unique if finding in parents):
        cause = kept[root(finding)]
        lines = finding.evidence if finding.code == cause.code else (f"as a result, {finding.title}",)
        # A failure that was seen makes its suspected cause as grave; a harmless cause stays harmless.
        harmless = cause.severity is Severity.INFO and finding.code != cause.code
        severity = cause.severity if harmless else min(cause.severity, finding.severity, key=rank)
        evidence = tuple(dict.fromkeys((*cause.evidence, *lines[:3])))
        kept[root(finding)] = replace(cause, severity=severity, evidence=evidence)
    return sorted(kept.values(), key=lambda finding: rank(finding.severity))
