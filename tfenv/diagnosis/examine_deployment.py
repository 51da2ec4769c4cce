"""The checklist for a tfenv deployment."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from tfenv.diagnosis import advice
from tfenv.diagnosis.checklist import Check
from tfenv.diagnosis.examine import ELSEWHERE, QUICK, RUN, examine_packages
from tfenv.diagnosis.inspectors.machine import Machine
from tfenv.diagnosis.inspectors.python_env import read_environment
from tfenv.diagnosis.rules.install import Install
from tfenv.errors import TfenvError
from tfenv.findings import Severity, has_error, info
from tfenv.host.model import Vendor
from tfenv.runtime.activation import applied, settings
from tfenv.runtime.machine import Machine as SelectionMachine
from tfenv.runtime.manifest import Runtime, read_manifest, repair_command
from tfenv.runtime.selection import Selection, forced_profile, select


def selection_for(folder: Path, machine: Machine) -> tuple[Selection, tuple[Runtime, ...]]:
    """The runtime that the machine gets, and all that there are. Raises TfenvError if the manifest cannot be read."""
    runtimes = read_manifest(folder).runtimes
    judged = SelectionMachine(machine.host, is_local=machine.here)
    return select(folder, runtimes, judged, profile=forced_profile() if machine.here else ""), runtimes


def examine_deployment(folder: Path, machine: Machine, quick: bool) -> Iterator[Check]:
    selection, runtimes = selection_for(folder, machine)
    runtime, findings = selection.runtime or runtimes[0], selection.findings
    if selection.runtime:
        # Falling back on a machine with no GPU is what a deployment of several runtimes is for.
        expected = ("no-gpu", "driver-missing") if not machine.host.gpus else ()
        findings = tuple(replace(f, severity=Severity.INFO) if f.code in expected else f for f in findings)
        if not runtime.requires.gpu and not findings and (cards := machine.usable(Vendor.NVIDIA)):
            fix = f"For the GPU:  {advice.run(machine.host.windows, 'tfenv', 'deploy', folder, '--gpu')}"
            findings += (info("cpu-build-on-gpu", f"{cards[0].label} is not used", "This is a CPU runtime.", fix),)
    details = tuple(f"{r.path}: {r.label}; {r.verification}" for r in runtimes)
    yield Check("Deployment", f"{runtime.label} in {folder}", findings, details)
    if runtime.load.python_executable and runtime.requires.platform == machine.host.platform and machine.can_run:
        yield from _contents(folder, runtime, machine)
    if quick or not machine.can_run:
        yield QUICK if quick else ELSEWHERE
    elif has_error(findings):
        yield Check(RUN, "no runtime can start here", skipped=True)
    else:
        yield _trial(folder, runtime, machine)


def _contents(folder: Path, runtime: Runtime, machine: Machine) -> Iterator[Check]:
    """Someone may have run pip in it since. The cure is always the lock file."""
    root = Path(os.path.abspath(folder / runtime.path))
    base = {name: value for name, value in machine.environ.items() if not name.startswith("PYTHON")}
    environ = applied(base, settings(folder, runtime, base))
    env = read_environment(root / str(runtime.load.python_executable), machine.host, environ)
    first = {Path(path).name: root / path for path in (*runtime.load.preload, *runtime.load.guarded)}
    fix = advice.repair(str(repair_command(folder)))
    for check in examine_packages(Install(env, machine, preloaded=first)) if env.release else ():
        yield replace(check, findings=tuple(replace(finding, fix=fix) for finding in check.findings))


def _trial(folder: Path, runtime: Runtime, machine: Machine) -> Check:
    from tfenv.verifier.verify import verify

    host = machine.host if machine.here else replace(machine.host, gpus=())
    try:
        proven, findings = verify(folder, runtime, SelectionMachine(host))
    except TfenvError as problem:
        fix = (
            f"{problem.finding.fix}\nTo find changed files:  "
            f"{advice.run(host.windows, 'tfenv', 'check', folder, '--full')}"
        )
        return Check(RUN, "failed", (replace(problem.finding, fix=fix),))
    return Check(RUN, proven.verification, tuple(findings))
