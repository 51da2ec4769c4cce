"""Results to stdout, as text or as one JSON object; findings and progress to stderr."""

import json
import os
import re
import sys
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import NoReturn

import click

from tfenv.errors import TfenvError
from tfenv.findings import Finding, Severity
from tfenv.util.records import dump
from tfenv.util.wording import redact

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
_COLOURS = {Severity.ERROR: "red", Severity.WARNING: "yellow", Severity.INFO: "cyan"}
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f]")


def say(text: str = "", err: bool = False) -> None:
    click.echo(text, err=err, color=False if os.environ.get("NO_COLOR") else None)


def print_json(data: Mapping[str, object], findings: Iterable[Finding] = ()) -> None:
    click.echo(json.dumps({"schema": 1, **dump(dict(data)), "findings": dump([_safe(f) for f in findings])}, indent=2))


def _safe(finding: Finding) -> Finding:
    evidence = tuple(map(redact, finding.evidence))
    return replace(
        finding, title=redact(finding.title), cause=redact(finding.cause), fix=redact(finding.fix), evidence=evidence
    )


def render_finding(finding: Finding, evidence_limit: int | None = 12) -> str:
    finding = _safe(finding)
    if len(finding.evidence) == 1 and finding.evidence[0] in finding.cause:
        finding = replace(finding, evidence=())
    shown = finding.evidence[:evidence_limit]
    lines = [*finding.cause.splitlines(), *(f"| {line}" for line in shown)]
    lines += [f"| ... and {len(finding.evidence) - len(shown)} more"] if shown != finding.evidence else []
    head = click.style(f"{finding.severity}:", fg=_COLOURS[finding.severity], bold=True)
    body = "".join(f"\n  {line}" for line in [*lines, *finding.fix.splitlines()])
    return f"{head} " + _CONTROL.sub("?", f"{finding.title}  [{finding.code}]{body}")


def print_findings(findings: Iterable[Finding], err: bool = True, evidence_limit: int | None = 12) -> None:
    for finding in findings:
        say(render_finding(finding, evidence_limit), err)


def print_rows(rows: Iterable[tuple[str, str]]) -> None:
    items = list(rows)
    width = max(len(label) for label, _ in items)
    for label, text in items:
        say(f"{label:<{width}}  {text}")


def fail(problem: TfenvError, as_json: bool) -> NoReturn:
    if as_json:
        print_json(problem.details, [problem.finding])
    else:
        print_findings([problem.finding])
    sys.exit(problem.status)
