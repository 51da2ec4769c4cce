"""What `run` and `env` share: the runtime that this machine gets, and its settings."""

import os

from tfenv.errors import Exit, TfenvError
from tfenv.findings import Finding, Severity
from tfenv.runtime.activation import launch_settings
from tfenv.runtime.check import check
from tfenv.runtime.manifest import Runtime


def active_settings(directory: str | None, require_gpu: bool) -> tuple[Runtime, dict[str, str | None], list[Finding]]:
    result = check(directory, require_gpu=require_gpu)
    if result.selected is None:
        raise TfenvError(
            next(finding for finding in result.findings if finding.severity is Severity.ERROR), Exit.PROBLEM
        )
    changes = launch_settings(result.directory, result.selected, os.environ, result.visible_devices)
    return result.selected, changes, [finding for finding in result.findings if finding.severity is Severity.WARNING]
