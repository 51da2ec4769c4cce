"""doctor: examines a machine, an install or a log, and names the causes."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import IO

from tfenv.diagnosis import subjects
from tfenv.diagnosis.checklist import Check, CheckKind
from tfenv.diagnosis.examine.everything import examine_everything
from tfenv.diagnosis.folding import fold, possible_causes
from tfenv.diagnosis.inspectors.machine import read_machine
from tfenv.diagnosis.logs.conclusions import Context
from tfenv.diagnosis.logs.explain import Explanation, context_of, explain
from tfenv.errors import bad_input
from tfenv.findings import Finding, has_error
from tfenv.host.model import Target
from tfenv.util.redaction import redact_finding, without_secrets

Log = str | os.PathLike[str] | IO[bytes]


@dataclass(frozen=True)
class DoctorReport:
    checks: tuple[Check, ...]  # in the order in which they ran
    findings: tuple[Finding, ...]  # worst first, with consequences folded into their causes

    @property
    def ok(self) -> bool:
        return not has_error(self.findings)


def doctor(
    path: str | os.PathLike[str] | None = None,
    *,
    log: Log | None = None,
    target: Target | None = None,
    quick: bool = False,
) -> DoctorReport:
    """Examines a deployment, a Python environment or a .NET project; with no path, this machine and the current folder.

    `log` is a file or a binary stream to explain. On its own, it is judged without looking at this machine. `target`
    stands in for this machine. `quick` only reads, and runs no TensorFlow. Nothing is changed. Raises TfenvError
    if the path or the log cannot be read.
    """
    found = []
    if path is not None:
        found = subjects.identify(path)
    elif log is None:
        found = subjects.surroundings()
    checks = []
    context = Context()
    is_log_alone = log is not None and path is None and target is None
    if not is_log_alone:
        machine = read_machine(target)
        checks = examine_everything(found, machine, quick)
        context = context_of(machine.host)
    causes = possible_causes(checks)
    if log is not None:
        name, explanation = _explain(log, context)
        checks.append(Check.of(CheckKind.LOG, name, explanation))
        causes |= _defer_to_inspections(explanation, {finding.code for finding in causes})
    findings = fold([finding for check in checks for finding in check.findings], causes)
    return DoctorReport(tuple(map(_redact_check, checks)), _redact_findings(findings))


def _explain(log: Log, context: Context) -> tuple[str, Explanation]:
    """The log's name in the checklist, and its findings."""
    name = "the log"
    try:
        if not isinstance(log, str | os.PathLike):
            return "standard input", explain(log, name, context)
        name = os.fspath(log)
        with open(log, "rb") as stream:
            return name, explain(stream, name, context)
    except OSError as problem:
        cause = f"{problem.strerror or problem}."
        fix = "Check the path. To read standard input:  --log -"
        raise bad_input("file-unreadable", f"cannot read the log {name}", cause, fix) from problem


def _defer_to_inspections(explanation: Explanation, inspected: set[str]) -> Explanation:
    """Where an inspection has found the same code as the log, the log's finding is folded into that one."""
    deferring = dict(explanation)
    for finding, causes in explanation.items():
        if finding.code in inspected:
            deferring[finding] = (finding.code, *causes)
    return deferring


def _redact_check(check: Check) -> Check:
    return replace(
        check,
        summary=without_secrets(check.summary),
        details=tuple(map(without_secrets, check.details)),
        findings=_redact_findings(check.findings),
    )


def _redact_findings(findings: Sequence[Finding]) -> tuple[Finding, ...]:
    return tuple(redact_finding(finding, without_secrets) for finding in findings)
