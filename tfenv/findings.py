"""The one shape of every diagnosis, refusal and error."""

from collections.abc import Iterable
from dataclasses import dataclass

from tfenv.util.records import Choice


class Severity(Choice):
    ERROR = "error"
    WARNING = "warning"
    INFO = "info"


@dataclass(frozen=True)
class Finding:
    code: str
    severity: Severity
    title: str
    cause: str = ""
    fix: str = ""
    evidence: tuple[str, ...] = ()


def error(code: str, title: str, cause: str = "", fix: str = "", evidence: Iterable[str] = ()) -> Finding:
    return Finding(code, Severity.ERROR, title, cause, fix, tuple(evidence))


def warning(code: str, title: str, cause: str = "", fix: str = "", evidence: Iterable[str] = ()) -> Finding:
    return Finding(code, Severity.WARNING, title, cause, fix, tuple(evidence))


def info(code: str, title: str, cause: str = "", fix: str = "", evidence: Iterable[str] = ()) -> Finding:
    return Finding(code, Severity.INFO, title, cause, fix, tuple(evidence))


def has_error(findings: Iterable[Finding]) -> bool:
    return any(finding.severity is Severity.ERROR for finding in findings)
