"""A step in progress on a terminal."""

import time

from rich.console import Console
from rich.text import Text

from tfenv.cli.output import say


class Spinner:
    def __init__(self, step: str) -> None:
        self._step = step
        self._started = time.monotonic()
        self._status = Console(stderr=True).status(Text(step))
        self._status.start()

    def show(self, detail: str) -> None:
        self._status.update(Text(f"{self._step}: {detail}"))

    def stop(self) -> None:
        """Leaves a line with the time that the step took."""
        self._status.stop()
        say(f"{self._step} ({time.monotonic() - self._started:.1f} s)", err=True)
