import contextlib
import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path

import click

from tfenv import __version__
from tfenv.cli.output import json_option, print_json, render_finding, say
from tfenv.cli.verb import Verb, is_verbose
from tfenv.diagnosis.checklist import Check
from tfenv.diagnosis.privacy import without_names
from tfenv.diagnosis.report import DoctorReport, doctor
from tfenv.errors import Exit, TfenvError, bad_input
from tfenv.findings import Severity
from tfenv.host.model import Host, Target
from tfenv.host.target_file import read_target
from tfenv.util.files import read_text
from tfenv.util.records import ShapeError, load

_MARKS = {"error": ("[x]", "red"), "warning": ("[!]", "yellow"), "ok": ("[ok]", "green"), "skipped": ("[-]", None)}
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


@click.command("doctor", cls=Verb)
@click.argument("path", metavar="[PATH]", required=False, type=click.Path(readable=False))
@click.option("--log", metavar="FILE", type=click.Path(readable=False), help="Explain a log; - is standard input.")
@click.option("--target", metavar="FILE", type=click.Path(readable=False), help="Judge for a saved `detect --json`.")
@click.option("--quick", is_flag=True, help="Only read; do not load TensorFlow and compute.")
@click.option("--markdown", is_flag=True, help="Print a bug report, without user names or home paths.")
@json_option
def command(path: str | None, log: str | None, target: str | None, quick: bool, markdown: bool, as_json: bool) -> None:
    """Name the cause of a broken TensorFlow install, and the fix. Changes nothing.

    PATH is a deployment, a Python environment or interpreter, a .NET project or its output folder. With none,
    this machine, the active Python and the current folder are examined. -v adds all evidence, and where each
    library resolves.

    \b
    Examples:
      tfenv doctor MyApp.csproj
      dotnet run 2>&1 | tfenv doctor --log -
    """
    if markdown and as_json:
        raise bad_input("usage", "--markdown and --json exclude each other", fix="Leave one of them out.")
    if log == "-" and sys.stdin is None:
        raise bad_input("usage", "standard input is closed", fix="Name the file:  --log FILE")
    source = sys.stdin.buffer if log == "-" else log
    report = doctor(path, log=source, target=None if target is None else _read_target(target), quick=quick)
    if as_json:
        checks = [
            {"name": c.name, "status": c.status, "summary": c.summary, "details": c.details} for c in report.checks
        ]
        print_json({"ok": report.ok, "checks": checks}, report.findings)
    elif markdown:
        say(without_names("\n".join(_markdown(report))))
    else:
        say("\n".join(_text(report, is_verbose())))
    sys.exit(Exit.OK if report.ok else Exit.PROBLEM)


def _read_target(path: str) -> Target:
    """A whole `detect --json` also tells of driver faults and the VC++ runtime, which the resolver has no use for."""

    target = read_target(path)
    with contextlib.suppress(ShapeError, TfenvError):
        data = json.loads(read_text(Path(path), "target file"))
        if isinstance(data, dict) and {"nvidia_driver", "vc_runtime"} & data.keys():
            return load(Host, data)
    return target


def _checklist(report: DoctorReport, verbose: bool) -> Iterator[str]:
    def order(check: Check) -> int:
        return min(list(_MARKS).index(check.status), 2)

    width = max(len(check.name) for check in report.checks)
    for check in sorted(report.checks, key=order):
        mark, colour = _MARKS[check.status]
        yield f"{click.style(f'{mark:<4}', fg=colour)} {check.name:<{width}}  {_CONTROL.sub('?', check.summary)}"
        yield from (f"{'':<{width + 7}}{_CONTROL.sub('?', line)}" for line in check.details if verbose)


def _text(report: DoctorReport, verbose: bool) -> Iterator[str]:
    if [check.name for check in report.checks] != ["Log"]:
        yield from (*_checklist(report, verbose), "")
    for finding in report.findings:
        yield from (render_finding(finding, None if verbose else 1 if finding.severity is Severity.INFO else 4), "")
    yield _verdict(report)


def _verdict(report: DoctorReport) -> str:
    counts = {kind: sum(f.severity is kind for f in report.findings) for kind in (Severity.ERROR, Severity.WARNING)}
    found = [f"{count} {kind}{'s' * (count > 1)}" for kind, count in counts.items() if count]
    unknown = any(finding.code == "log-not-recognised" for finding in report.findings)
    return f"Found {' and '.join(found)}." if found else "No known problem found." if unknown else "No problem found."


def _markdown(report: DoctorReport) -> Iterator[str]:
    def fenced(text: str) -> str:
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
        return f"{fence}text\n{click.unstyle(text)}\n{fence}\n"

    yield f"## tfenv doctor {__version__}\n\n{_verdict(report)}\n"
    for finding in report.findings:
        yield f"### {finding.severity}: `{finding.code}`\n\n{fenced(render_finding(finding, None))}"
    yield "### Checks\n\n" + fenced("\n".join(_checklist(report, verbose=True)))
