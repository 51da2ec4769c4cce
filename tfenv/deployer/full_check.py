"""check --full: hashes every file, then computes."""

import contextlib
from dataclasses import replace

from tfenv.errors import TfenvError
from tfenv.host.system import probe_system
from tfenv.runtime.check import CheckResult
from tfenv.runtime.manifest import MANIFEST, STATE, Runtime, Verified, read_manifest
from tfenv.runtime.selection import damaged_files, machine_with_gpus
from tfenv.storage.folder import turn
from tfenv.storage.integrity import mark_doubtful
from tfenv.storage.inventory import compare
from tfenv.util.files import to_json, write_atomic
from tfenv.util.records import dump
from tfenv.verifier.verify import verify


def audit(quick: CheckResult) -> CheckResult:
    folder = quick.directory
    damage = []
    for runtime in quick.runtimes:
        if faults := compare(folder / runtime.path):
            damage.append(damaged_files(folder, runtime, [f"{runtime.path}/{fault}" for fault in faults]))
            with contextlib.suppress(OSError):
                mark_doubtful(folder, runtime)
    if damage:
        return replace(
            quick, findings=(*(finding for finding in quick.findings if finding.code != damage[0].code), *damage)
        )
    if quick.selected is None:
        return quick
    system = probe_system()
    try:
        proven, findings = verify(folder, quick.selected, system, machine_with_gpus(system))
    except TfenvError as failure:
        return replace(quick, findings=(*quick.findings, failure.finding))
    if proven.verified is Verified.COMPUTED and quick.selected.verified is not Verified.COMPUTED:
        _record(quick, proven)
    runtimes = tuple(proven if runtime.path == proven.path else runtime for runtime in quick.runtimes)
    return replace(quick, selected=proven, runtimes=runtimes, findings=(*quick.findings, *findings))


def _record(quick: CheckResult, proven: Runtime) -> None:
    """A read-only deployment passes the check all the same."""
    folder = quick.directory
    with contextlib.suppress(OSError), turn(folder, lambda text: None):
        manifest = read_manifest(folder)
        runtimes = tuple(proven if runtime == quick.selected else runtime for runtime in manifest.runtimes)
        write_atomic(folder / MANIFEST, to_json(dump(replace(manifest, runtimes=runtimes))), folder / STATE)
