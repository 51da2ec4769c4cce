"""Reads TOML, as plain data or as typed records."""

import sys
from pathlib import Path
from typing import Any, TypeVar

from tfenv.util.records import load

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

T = TypeVar("T")


def parse_toml(text: str) -> dict[str, Any]:
    """The document as plain data. Raises ValueError if it is not TOML."""
    return tomllib.loads(text)


def read_table(kind: type[T], path: Path) -> T:
    """The file as a record of this kind. Raises ValueError if it has another shape."""
    return load(kind, parse_toml(path.read_text(encoding="utf-8")))
