"""Prints a deploy's plan, its changes and its progress: a spinner on a terminal, plain lines elsewhere."""

import sys
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from tfenv.cli.output import print_findings, say
from tfenv.cli.verb import is_verbose
from tfenv.deployer.options import Progress
from tfenv.findings import Finding
from tfenv.resolver.locking.changes import Change
from tfenv.storage.lockfile import Lock
from tfenv.util.wording import counted, size

_GLUE = "\0"  # keeps a name on one line with its version


def print_changes(changes: Sequence[Change], err: bool) -> None:
    groups = {
        "Add": [change for change in changes if change.old is None],
        "Remove": [change for change in changes if change.new is None],
        "Change": [change for change in changes if change.old and change.new],
    }
    for heading, group in groups.items():
        items = [_describe(change).replace(" ", _GLUE) for change in group if not change.system]
        if len(items) < len(group):
            items.append(counted(len(group) - len(items), "system package").replace(" ", _GLUE))
        if items:
            text = textwrap.fill(f"{heading}: {', '.join(items)}", 110, subsequent_indent="  ", break_on_hyphens=False)
            say(text.replace(_GLUE, " "), err)


def _describe(change: Change) -> str:
    versions = " -> ".join(filter(None, [change.old, change.new]))
    return f"{change.name} {versions}"


if TYPE_CHECKING:
    from tfenv.cli.spinner import Spinner


class Printer(Progress):
    def __init__(self, plan_is_result: bool) -> None:
        self.plan_is_result = plan_is_result
        self.shown: tuple[Finding, ...] = ()
        self._changes: tuple[Change, ...] = ()
        self._spinner: Spinner | None = None

    def changing(self, changes: tuple[Change, ...]) -> None:
        self._changes = changes

    def planned(self, lock: Lock, download_bytes: int, findings: tuple[Finding, ...]) -> None:
        self.stop()
        err = not self.plan_is_result
        for locked in lock.runtimes:
            say(f"Plan: {locked.build.label} for {locked.build.requires.platform}", err)
            for reason in locked.build.reasons:
                say(f"  - {reason}", err)
        print_changes(self._changes, err)
        say(f"Download: {download_size(lock, download_bytes)}", err)
        print_findings(finding for finding in findings if finding not in self.shown)  # a deploy may plan again
        self.shown += findings

    def step(self, text: str) -> None:
        self.stop()
        if is_verbose() or not sys.stderr.isatty():
            say(f"{text}...", err=True)
            return
        from tfenv.cli.spinner import Spinner  # rich is slow to import, and a deploy with nothing to do has no step

        self._spinner = Spinner(text)

    def detail(self, text: str) -> None:
        if spinner := self._spinner:
            spinner.show(text)
        else:
            say(f"  {text}", err=True)

    def stop(self) -> None:
        if spinner := self._spinner:
            self._spinner = None
            spinner.stop()


def download_size(lock: Lock, download_bytes: int) -> str:
    sizes = {file.sha256: file.size for locked in lock.runtimes for file in locked.files}
    known = [each for each in sizes.values() if each is not None]
    words = _part_of(download_bytes, known)
    if unknown := len(sizes) - len(known):
        words += f"; not counted: {counted(unknown, 'file')} of unknown size"
    return words


def _part_of(download_bytes: int, sizes: list[int]) -> str:
    total = sum(sizes)
    whole = f"{size(total)} in {counted(len(sizes), 'file')}"
    if total and not download_bytes:
        return f"0 MB ({whole}, already here)"
    if size(download_bytes) != size(total):
        return f"{size(download_bytes)} of {whole}; the rest is already here"
    return whole


@contextmanager
def printing(plan_is_result: bool = False) -> Iterator[Printer]:
    printer = Printer(plan_is_result)
    try:
        yield printer
    finally:
        printer.stop()
