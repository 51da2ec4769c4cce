"""Which of the user's lines speak of a package, or of a locked file."""

import os
from collections.abc import Iterable

from tfenv.sources.folder_digest import folder_digest
from tfenv.sources.model import LockedFile
from tfenv.util.hashing import sha256_of
from tfenv.util.package_lines import Origin, PackageLine


def is_source_of(line: PackageLine, file: LockedFile) -> bool:
    """Whether the line names what was locked. A file or folder on this machine must also have the same content."""
    if (line.origin, line.for_sharing().location) != (file.origin, file.location):
        return False
    if line.is_folder:
        return folder_digest(line) == file.sha256
    if line.origin is Origin.ARCHIVE and line.is_local:
        return os.path.isfile(line.path) and sha256_of(line.path) == file.sha256
    return True


def hashed_lines(lines: Iterable[PackageLine], name: str) -> list[PackageLine]:
    return [line for line in lines if line.hashes and not line.location and line.package == name]
