"""Removes folders, and gives a file a second name, at any length of path."""

import os
import shutil
from pathlib import Path

from tfenv.util.long_paths import any_depth, any_length


def remove_tree(folder: str | os.PathLike[str], ignore_errors: bool = False) -> None:
    """As shutil.rmtree, at any depth. An error has the whole path of the file that stayed."""
    shutil.rmtree(any_depth(folder), ignore_errors, onerror=_raise_with_path)


def _raise_with_path(function: object, path: str, failure: tuple[object, BaseException, object]) -> None:
    problem = failure[1]
    if isinstance(problem, OSError):
        problem.filename = path
    raise problem


def link_or_copy(source: Path, path: Path) -> None:
    try:
        os.link(any_length(source), any_length(path))
    except (FileExistsError, FileNotFoundError):
        raise
    except OSError:  # a file system without hard links
        shutil.copy(any_length(source), any_length(path))
