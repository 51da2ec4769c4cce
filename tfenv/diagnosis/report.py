"""doctor: examines a machine, an install or a log, and names the causes."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, TYPE_CHECKING

from tfenv.diagnosis.checklist import Check, fold, guarded
from tfenv.errors import bad_input
from tfenv.findings import Finding, has_error
from tfenv.host.model import Target
from tfenv.util.redaction import redact_finding, without_secrets

if TYPE_CHECKING:
    from tfenv.diagnosis.inspectors.machine import Machine
    from tfenv.diagnosis.subjects import Subject

Log = str | os.PathLike[str] | IO[bytes]
Follows = dict[Finding, Sequence[str]]

_NAMES = {"deployment": "Deployment", "dotnet": ".NET app", "python": "Python"}
# Findings of the inspections that are consequences of others. The log rules carry their own.
_FOLLOWS = {
    "entry-point-missing": ("binding-mismatch",),
    "nvidia-wheels-changed": ("cudnn-mismatch",),
    "ptxas-missing": ("libdevice-missing",),
    "driver-mismatch": ("wsl-linux-driver",),
    "driver-missing": ("container-without-gpu",),
    "platform-unsupported": ("process-32-bit",),
    "tensorflow-missing": ("platform-unsupported",),
}
# What the machine lacks for TensorFlow at large does not hold against a deployment that does without.
_BROUGHT_ALONG = (
    "vc-runtime-missing",
    "cpu-unsupported",
    "process-32-bit",
    "rosetta",
    "rocm-target-unsupported",
    "wsl-linux-driver",
)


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
    checks: list[Check] = []
    machine = None
    if path is not None or log is None or target is not None:
        from tfenv.diagnosis import subjects
        from tfenv.diagnosis.inspectors.machine import read_machine

        found = subjects.identify(path) if path is not None else subjects.surroundings() if log is None else []
        machine = read_machine(target)
        checks = _inspect(found, machine, quick)
    follows: Follows = {}
    for check in checks:
        follows |= {finding: _causes(finding, check) for finding in check.findings}
    if log is not None:
        checks.append(_explain(log, machine, follows))
    findings = fold([finding for check in checks for finding in check.findings], follows)
    safe = [
        replace(c, summary=without_secrets(c.summary), details=_lines(c.details), findings=_safe(c.findings))
        for c in checks
    ]
    return DoctorReport(tuple(safe), _safe(findings))


def _causes(finding: Finding, check: Check) -> tuple[str, ...]:
    if check.name != "Run":
        # Where both have found it, the install says it more exactly than the machine.
        same = (finding.code,) if check.name in ("System", "GPU") else ()
        return (*same, *_FOLLOWS.get(finding.code, ()))
    from tfenv.diagnosis.logs.rulebook import rules
    from tfenv.diagnosis.rules.trial import SYMPTOMS

    known = [code for rule in rules() if rule.code == finding.code for code in rule.follows]
    return (finding.code, *known, *(["*"] if finding.code in SYMPTOMS else []))


def _inspect(subjects: "list[Subject]", machine: "Machine", quick: bool) -> list[Check]:
    from tfenv.diagnosis.examine import examine_machine

    checks: list[Check] = []
    queue = list(subjects)
    for subject in queue:  # an app adds the deployment that it uses
        checks += guarded(_NAMES[subject.kind], _examine(subject, machine, quick, queue), subject.asked_for)
    installs = {check.name for check in checks} & {"TensorFlow", "Deployment", "Native library"}
    own = guarded("Machine", examine_machine(machine, alone=not installs))
    if "Deployment" in installs and "TensorFlow" not in installs:
        own = _without(own, _BROUGHT_ALONG)
    if installs and not any(subject.kind == "python" and subject.asked_for for subject in subjects):
        checks = _without(checks, ("tensorflow-missing", "python-unsupported"))  # the app does not use that Python
    return own + checks


def _without(checks: list[Check], codes: Sequence[str]) -> list[Check]:
    return [replace(c, findings=tuple(f for f in c.findings if f.code not in codes)) for c in checks]


def _examine(subject: "Subject", machine: "Machine", quick: bool, queue: "list[Subject]") -> Iterator[Check]:
    if subject.kind == "deployment":
        from tfenv.diagnosis.examine_deployment import examine_deployment

        yield from examine_deployment(subject.path, machine, quick)
    elif subject.kind == "dotnet":
        from tfenv.diagnosis.examine_dotnet import examine_app
        from tfenv.diagnosis.inspectors.dotnet_app import read_app

        app = read_app(subject.path, machine.host.platform)
        if subject.asked_for or app.uses_tensorflow:
            yield from examine_app(app, machine, quick, subject.asked_for)
        if app.deployment and all(other.path != app.deployment for other in queue):
            queue.append(replace(subject, kind="deployment", path=app.deployment, asked_for=False))
    else:
        from tfenv.diagnosis.examine import examine_python
        from tfenv.diagnosis.inspectors.python_env import read_environment
        from tfenv.diagnosis.rules.install import Install

        env = read_environment(subject.path, machine.host, machine.environ)
        yield from examine_python(Install(env, machine, subject.asked_for), quick)


def _explain(log: Log, machine: "Machine | None", follows: Follows) -> Check:
    from tfenv.diagnosis.logs.conclusions import Context
    from tfenv.diagnosis.logs.explain import context_of, explain

    context = context_of(machine.host) if machine else Context()
    name = os.fspath(log) if isinstance(log, str | os.PathLike) else "the log"
    try:
        if isinstance(log, str | os.PathLike):
            with Path(log).open("rb") as stream:
                explanation = explain(stream, name, context)
        else:
            explanation = explain(log, name, context)
    except OSError as problem:
        cause, fix = f"{problem.strerror or problem}.", "Check the path. To read standard input:  --log -"
        raise bad_input("file-unreadable", f"cannot read the log {name}", cause, fix) from problem
    inspected = {finding.code for finding in follows}
    for finding, causes in explanation.items():
        same = (finding.code,) if finding.code in inspected else ()
        follows[finding] = (*same, *causes)
    return Check("Log", name if name != "the log" else "standard input", tuple(explanation))


def _lines(lines: Sequence[str]) -> tuple[str, ...]:
    return tuple(map(without_secrets, lines))


def _safe(findings: Sequence[Finding]) -> tuple[Finding, ...]:
    return tuple(redact_finding(finding, without_secrets) for finding in findings)
