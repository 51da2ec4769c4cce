"""A deployment's .gitignore. It names only tfenv's files, because the folder may become a project's."""

import os
import re
import zlib
from collections.abc import Iterable
from pathlib import Path

from tfenv.runtime.manifest import LOCK, MANIFEST, STATE
from tfenv.util.drafts import write_atomic
from tfenv.util.files import read_optional

GITIGNORE = ".gitignore"
_AS_FIRST_RELEASED = f"*\n!{LOCK}\n"
_PATTERNS = f"""\
# To commit this file, delete the next line.
/{GITIGNORE}
/{STATE}/
/{MANIFEST}
/dotnet/TfEnv.cs
/dotnet/TfEnv.Loader.targets
/dotnet/TfEnv.Project.cs
/dotnet/TfEnv.Publish.targets
/dotnet/tfenv.props
/runtimes/*-[0-9]*.*-*/
"""


def write_gitignore(folder: Path, more_names: Iterable[str]) -> None:
    """Writes it where there is none, or one that is just as tfenv wrote it."""
    path = folder / GITIGNORE
    if os.path.lexists(path) and not _is_ours(path):
        return
    lines = ["/" + re.sub(r"([\\*?\[ ])", r"\\\1", name) + "\n" for name in sorted(more_names)]
    write_atomic(path, _with_checksum(_PATTERNS + "".join(lines)), folder / STATE)


def _with_checksum(patterns: str) -> str:
    checksum = zlib.crc32(patterns.encode(errors="replace"))
    return f"# Written by tfenv, which leaves it alone once you have edited it ({checksum:08x}).\n{patterns}"


def _is_ours(path: Path) -> bool:
    text = read_optional(path) or ""
    return not path.is_symlink() and text in (_AS_FIRST_RELEASED, _with_checksum(text.partition("\n")[2]))
