"""Saves a project's files so that all change, or none."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from tfenv.errors import Exit, TfenvError
from tfenv.findings import error
from tfenv.util.drafts import write_atomic
from tfenv.util.files import read_optional


@dataclass(frozen=True)
class Rewrite:
    path: Path
    before: str | None  # as it was read; None if it was not there
    after: str


@contextlib.contextmanager
def rewriting(rewrites: Sequence[Rewrite]) -> Iterator[None]:
    """Writes the files, and puts them back if that or the block fails."""
    for rewrite in rewrites:
        if read_optional(rewrite.path) != rewrite.before:
            title = f"{rewrite.path} was changed while tfenv worked"
            raise TfenvError(error("project-changed", title, "Nothing was saved.", "Run it again."), Exit.PROBLEM)
    with contextlib.ExitStack() as undo:
        for rewrite in rewrites:
            if rewrite.after != rewrite.before:
                _write(Path(os.path.realpath(rewrite.path)), rewrite.after, undo)
        yield
        undo.pop_all()


def save(rewrites: Sequence[Rewrite]) -> None:
    with rewriting(rewrites):
        pass


def _write(path: Path, text: str, undo: contextlib.ExitStack) -> None:
    """Keeps the file's line ends and permissions."""
    if not path.exists():
        write_atomic(path, text)
        undo.callback(path.unlink)
        return
    original = path.read_bytes().decode("utf-8", "surrogateescape")
    mode = path.stat().st_mode
    if "\r\n" in original:
        text = text.replace("\n", "\r\n")
    _replace(path, text, mode)
    undo.callback(_replace, path, original, mode)


def _replace(path: Path, text: str, mode: int) -> None:
    write_atomic(path, text)
    path.chmod(mode)
