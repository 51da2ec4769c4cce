"""The one subprocess runner: a time limit, captured output, and children that do not outlive tfenv."""

import contextlib
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import IO

from tfenv.util.files import decode
from tfenv.util.parallel import interruptible

_KEPT_BYTES = 32 << 20


@dataclass(frozen=True)
class Outcome:
    status: int | None  # None when the time limit ended it
    stdout: str
    stderr: str

    @property
    def ok(self) -> bool:
        return self.status == 0

    @property
    def ending(self) -> str:
        """How it ended, as the rest of a sentence."""
        if self.status is None:
            return "did not answer in time"
        if self.status < 0:
            return f"crashed ({signal.strsignal(-self.status) or 'signal'}, signal {-self.status})"
        return f"crashed (0x{self.status:08X})" if self.status > 0xFFFF else f"ended with status {self.status}"

    def tail(self, count: int = 8) -> list[str]:
        return [line.rstrip()[:500] for line in self.stderr.splitlines() if line.strip()][-count:]


def run(
    arguments: Sequence[str | os.PathLike[str]],
    *,
    timeout: float | None,
    env: Mapping[str, str] | None = None,
    cwd: str | os.PathLike[str] | None = None,
    stdin: str = "",
    on_line: Callable[[str], None] | None = None,
    ends_itself: bool = False,
) -> Outcome:
    """Runs a program to its end. `on_line` gets each line of stderr as it comes. Its faults never raise.

    One that `ends_itself`, should tfenv be killed, starts several milliseconds sooner.
    """
    pipe = subprocess.PIPE
    try:
        child = subprocess.Popen(
            arguments,
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            env=env,
            cwd=cwd,
            preexec_fn=None if ends_itself else _die_with_parent(),
        )
    except OSError as problem:
        return Outcome(127, "", f"{os.fspath(arguments[0])}: {problem.strerror or problem}")
    out, err = bytearray(), bytearray()
    threads = [
        threading.Thread(target=_feed, args=(child.stdin, stdin), daemon=True),
        threading.Thread(target=_drain, args=(child.stdout, out, None), daemon=True),
        threading.Thread(target=_drain, args=(child.stderr, err, on_line), daemon=True),
    ]
    # Popen.wait with a time limit polls, and would notice the end up to 50 ms late.
    waiter, status = threading.Thread(target=child.wait, daemon=True), None
    try:
        for thread in (*threads, waiter):
            thread.start()
        with interruptible(child.kill):
            waiter.join(timeout)
        status = child.returncode
    finally:
        if status is None:
            child.kill()
            # A process stuck inside a driver cannot be killed; leave it rather than hang with it.
            with contextlib.suppress(subprocess.TimeoutExpired):
                child.wait(2)
    for thread in threads[1:]:
        thread.join(2)
    return Outcome(status, decode(bytes(out)), decode(bytes(err)))


def python_script(path: str | os.PathLike[str], *options: str) -> list[str]:
    """The command that runs one of tfenv's stand-alone scripts with tfenv's own Python."""
    return [sys.executable, *options, "-B", "-X", "utf8", os.fspath(path)]


def _die_with_parent() -> Callable[[], object] | None:
    if sys.platform != "linux":
        return None
    import ctypes

    prctl = ctypes.CDLL(None).prctl
    return lambda: prctl(1, int(signal.SIGKILL), 0, 0, 0)  # PR_SET_PDEATHSIG


def _feed(stream: IO[bytes], text: str) -> None:
    with contextlib.suppress(OSError), stream:
        stream.write(text.encode("utf-8", "surrogateescape"))


def _drain(stream: IO[bytes], kept: bytearray, on_line: Callable[[str], None] | None) -> None:
    with stream:
        while line := stream.readline(1 << 16):
            kept += line
            del kept[:-_KEPT_BYTES]
            if on_line:
                on_line(line.decode("utf-8", "replace").rstrip())
