"""What a project's code uses of other packages, which verification looks up in the runtime."""

import enum
from dataclasses import dataclass


class Need(enum.IntEnum):
    """How much the program depends on a name. The lowest value is the strongest need."""

    REQUIRED = 0
    AUXILIARY = 1  # only tests, docs or examples use it
    OPTIONAL = 2  # the code copes without it, under `try` or a test of the version or the system


@dataclass(frozen=True, kw_only=True)
class Use:
    """A dotted name from outside the project, at the first place where it is needed most."""

    name: str  # with aliases resolved, as in tensorflow.train.AdamOptimizer
    file: str  # from the project's folder, with forward slashes
    line: int
    cell: int = 0  # a notebook's, counted from 1. The line is then counted within the cell
    need: Need = Need.REQUIRED
    imported: int = 0  # how many of the name's leading parts an import statement names

    @property
    def module(self) -> str:
        """The top-level module."""
        return self.name.partition(".")[0]

    @property
    def place(self) -> str:
        if self.cell:
            return f"{self.file}:cell {self.cell}:{self.line}"
        return f"{self.file}:{self.line}"
