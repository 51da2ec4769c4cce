"""The plan and the progress of a deploy: a spinner on a terminal, plain lines elsewhere."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from tfenv.cli.output import print_findings, say
from tfenv.deployer.options import Progress
from tfenv.findings import Finding
from tfenv.storage.lockfile import Lock
from tfenv.util.wording import size

if TYPE_CHECKING:
    from rich.status import Status


class Printer(Progress):
    def __init__(self, plan_is_result: bool) -> None:
        self.plan_is_result = plan_is_result
        self.shown: tuple[Finding, ...] = ()
        self._status: Status | None = None
        self._step = ""
        self._started = 0.0

    def planned(self, lock: Lock, download_bytes: int, findings: tuple[Finding, ...]) -> None:
        self.stop()
        err = not self.plan_is_result
        for locked in lock.runtimes:
            say(f"Plan: {locked.build.label} for {locked.build.requires.platform}", err)
            for reason in locked.build.reasons:
                say(f"  - {reason}", err)
        files = {file.sha256: file.size or 0 for locked in lock.runtimes for file in locked.files}
        whole = f"{size(sum(files.values()))} in {len(files)} file{'s' * (len(files) > 1)}"
        if not download_bytes and any(files.values()):
            whole = f"0 MB (the cache has all {whole})"
        elif size(download_bytes) != size(sum(files.values())):
            whole = f"{size(download_bytes)} of {whole}; the rest is cached"
        say(f"Download: {whole}", err)
        print_findings(findings)
        self.shown = findings

    def step(self, text: str) -> None:
        self.stop()
        if not sys.stderr.isatty():
            say(f"{text}...", err=True)
            return
        from rich.console import Console
        from rich.text import Text

        self._step, self._started = text, time.monotonic()
        self._status = Console(stderr=True).status(Text(text))
        self._status.start()

    def detail(self, text: str) -> None:
        if status := self._status:
            from rich.text import Text

            status.update(Text(f"{self._step}: {text}"))
        else:
            say(f"  {text}", err=True)

    def stop(self) -> None:
        if self._status:
            self._status.stop()
            self._status = None
            say(f"{self._step} ({time.monotonic() - self._started:.1f} s)", err=True)


@contextmanager
def printing(plan_is_result: bool = False) -> Iterator[Printer]:
    printer = Printer(plan_is_result)
    try:
        yield printer
    finally:
        printer.stop()
