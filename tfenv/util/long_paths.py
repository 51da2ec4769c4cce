"""Windows' limit on the length of a path, which holds until an administrator switches long paths on.

The numbers and the prefix are from Microsoft's page "Maximum Path Length Limitation".
"""

import ntpath
import os

MAX_FILE = 259
MAX_FOLDER = 247
_PREFIX = "\\\\?\\"


def extended(path: str) -> str:
    """An absolute Windows path in the form that has no limit."""
    path = path.replace("/", "\\")  # Windows takes this form as it is written
    if path.startswith(_PREFIX):
        return path
    if path.startswith("\\\\"):
        return f"{_PREFIX}UNC{ntpath.normpath(path)[1:]}"
    return _PREFIX + ntpath.normpath(path)


def any_length(path: str | os.PathLike[str]) -> str:
    """The path in a form that this system opens, however long it is."""
    if os.name == "nt" and len(os.path.abspath(path)) > MAX_FOLDER:
        return any_depth(path)
    return os.fspath(path)


def any_depth(folder: str | os.PathLike[str]) -> str:
    """The folder in a form that this system opens, as it does every path below it."""
    if os.name == "nt":
        return extended(os.path.abspath(folder))
    return os.fspath(folder)
