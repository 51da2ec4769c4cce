"""A file to fetch, named so that any mirror can serve it."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

from tfenv.profiles.model import Source
from tfenv.util.files import INSIDE, PLAIN_NAME
from tfenv.util.records import checked
from tfenv.util.redaction import redact

Detail = Callable[[str], None]  # is told of progress, a line at a time


@dataclass(frozen=True, kw_only=True)
class LockedFile:
    source: Source
    name: str = field(metadata=PLAIN_NAME)
    version: str = field(metadata=PLAIN_NAME)
    file: str = field(metadata=INSIDE)  # for conda, with its platform folder; for archives, with their path
    sha256: str = field(metadata=checked(re.compile(r"[0-9a-f]{64}").fullmatch, "64 hexadecimal digits"))
    size: int | None = None
    published_hash: bool = True  # false where upstream gives none, and this is the one that was first seen
    noarch_python: bool = False


def only_downloads(detail: Detail | None) -> Detail:
    """Passes on the lines of a tool's output that tell of a download."""

    def on_line(line: str) -> None:
        if detail and re.match(r"\s*Download(ing|ed) ", line):
            detail(redact(line.strip()))

    return on_line
