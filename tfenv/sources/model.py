"""A file to fetch, named so that any mirror can serve it, and the failures that a search goes on from."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

from tfenv.errors import TfenvError
from tfenv.profiles.model import Source
from tfenv.util.files import INSIDE, PLAIN_NAME
from tfenv.util.package_lines import Origin
from tfenv.util.records import OMIT_DEFAULT, checked
from tfenv.util.redaction import redact

Detail = Callable[[str], None]  # is told of progress, a line at a time
_COMMIT = checked(re.compile(r"[0-9a-f]{40,64}").fullmatch, "a commit's full hash")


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
    # The user's own source. A folder's hash is of its content, and a repository's of its commit.
    origin: Origin = field(default=Origin.INDEX, metadata=OMIT_DEFAULT)
    location: str = field(default="", metadata=OMIT_DEFAULT)  # with no credential, and no path of one machine
    commit: str | None = field(default=None, metadata=OMIT_DEFAULT | _COMMIT)

    @property
    def needs_build(self) -> bool:
        return self.source is Source.WHEEL and not self.file.endswith(".whl")


def only_downloads(detail: Detail | None) -> Detail:
    """Passes on the lines of a tool's output that tell of a download."""

    def on_line(line: str) -> None:
        if detail and re.match(r"\s*Download(ing|ed) ", line):
            detail(redact(line.strip()))

    return on_line


class ReleaseNotListed(TfenvError):
    """The indexes answered and have TensorFlow, but not the release that was asked for."""


class WheelForAnotherPython(TfenvError):
    """A package would have to be compiled, which another Python or release may spare."""
