"""The start-up check."""

import os
from dataclasses import dataclass
from pathlib import Path

from tfenv.errors import disk_errors
from tfenv.findings import Finding, has_error, info
from tfenv.runtime.manifest import Runtime, Verified, deployment_dir, read_manifest
from tfenv.runtime.selection import select
from tfenv.util.wording import command


@dataclass(frozen=True)
class CheckResult:
    directory: Path
    selected: Runtime | None  # the runtime that this machine gets
    runtimes: tuple[Runtime, ...]
    findings: tuple[Finding, ...]
    visible_devices: str | None = None

    @property
    def ok(self) -> bool:
        return self.selected is not None and not has_error(self.findings)


def check(
    directory: str | os.PathLike[str] | None = None, *, require_gpu: bool = False, full: bool = False
) -> CheckResult:
    """Tells which runtime this machine gets, without importing TensorFlow.

    `full` also hashes every file and computes in a child process. Raises TfenvError if the manifest cannot be read.
    """
    folder = deployment_dir(directory)
    manifest = read_manifest(folder)
    selection = select(folder, manifest.runtimes, require_gpu)
    result = CheckResult(folder, selection.runtime, manifest.runtimes, selection.findings, selection.visible_devices)
    if full:
        from tfenv.deployer.full_check import audit

        with disk_errors():
            return audit(result)
    if result.selected and result.selected.verified is not Verified.COMPUTED:
        fix = f"Prove it here:  {command('tfenv', 'check', folder, '--full')}"
        note = info(
            "not-computed", "this runtime has not yet computed on its device", result.selected.verification, fix
        )
        return CheckResult(folder, result.selected, result.runtimes, (*result.findings, note), result.visible_devices)
    return result
