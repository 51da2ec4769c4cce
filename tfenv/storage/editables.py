"""Which projects a runtime runs from their own folders, and where it expects them."""

import json
import os
from collections.abc import Mapping
from pathlib import Path

from tfenv.runtime.manifest import STATE
from tfenv.sources.own_lines import is_source_of
from tfenv.storage.lockfile import LockedRuntime
from tfenv.util.drafts import write_atomic
from tfenv.util.files import read_optional, to_json
from tfenv.util.package_lines import Origin

_RECORD = f"{STATE}/editable.json"


def link_from(start: Path, path: str | Path) -> str:
    """The way to a path that holds when both are moved together."""
    try:
        return Path(os.path.relpath(os.path.realpath(path), os.path.realpath(start))).as_posix()
    except ValueError:  # on another drive
        return os.path.realpath(path)


def write_editables(root: Path, folders: Mapping[str, str]) -> None:
    write_atomic(root / _RECORD, to_json({name: link_from(root, folder) for name, folder in folders.items()}))


def read_editables(root: Path) -> dict[str, Path]:
    """The folder of each editable project, by its name, as it follows from where the runtime is now."""
    try:
        links = json.loads(read_optional(root / _RECORD) or "{}")
        return {name: Path(os.path.normpath(root.resolve() / link)) for name, link in links.items()}
    except (ValueError, TypeError, AttributeError):  # the inventory tells of the damage
        return {}


def moved_editables(root: Path, locked: LockedRuntime) -> list[str]:
    """Why a runtime no longer leads to the projects that are asked for, as after a move of one without the other."""
    linked = read_editables(root)
    reasons = []
    for file in locked.files:
        lines = [line for line in locked.build.packages.own_lines if line.editable and is_source_of(line, file)]
        if file.origin is Origin.EDITABLE and lines and linked.get(file.name) != Path(lines[0].path).resolve():
            reasons.append(f"the editable project {file.name} is no longer at {linked.get(file.name)}")
    return reasons
