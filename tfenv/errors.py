"""Exit statuses, and the exception that carries one."""

import enum
import errno
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from tfenv.findings import Command, Finding, Fix, error


class Exit(enum.IntEnum):
    OK = 0
    PROBLEM = 1
    USAGE = 2
    NO_FIT = 3
    TRANSFER = 4
    INTERRUPTED = 130


class TfenvError(Exception):
    """Anything that stops a command: a finding, and the exit status that goes with it."""

    def __init__(self, finding: Finding, status: Exit, details: dict[str, object] | None = None) -> None:
        super().__init__("\n".join(part for part in (finding.title, finding.cause, finding.fix) if part))
        self.finding = finding
        self.status = status
        self.details = details or {}


def bad_input(code: str, title: str, cause: str = "", fix: Fix = "") -> TfenvError:
    return TfenvError(error(code, title, cause, fix), Exit.USAGE)


def transfer_failed(code: str, title: str, cause: str = "", fix: Fix = "", evidence: Iterable[str] = ()) -> TfenvError:
    return TfenvError(error(code, title, cause, fix, evidence), Exit.TRANSFER)


def disk_full(cause: str) -> TfenvError:
    fix: Fix = [
        "Free some space, or move the cache with TFENV_TF_CACHE, and run the command again.",
        Command.of("tfenv", "cache", "clean", label="To empty the cache"),
    ]
    return transfer_failed("disk-full", "there is not enough disk space", cause, fix)


@contextmanager
def disk_errors() -> Iterator[None]:
    """Turns a failed read or write into an error with a fix."""
    try:
        yield
    except OSError as problem:
        if problem.errno in (errno.ENOSPC, errno.EDQUOT):
            raise disk_full(str(problem)) from problem
        fix = "Check that you may write to the folder and to the cache (TFENV_TF_CACHE), or choose other ones."
        raise transfer_failed("disk-error", "a file could not be read or written", str(problem), fix) from problem
