"""Runtimes that were built before, kept in the cache so that the next folder is one pass of copying.

Each file is stored once, under its SHA-256. Most are links to what uv and rattler hold, and take no more space.
"""

import contextlib
import os
import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from tfenv.findings import Finding
from tfenv.runtime.manifest import Recipe
from tfenv.sources import cache
from tfenv.sources.unpack import link_or_copy
from tfenv.storage.copying import copy_file
from tfenv.storage.inventory import Inventory
from tfenv.util.files import MB
from tfenv.util.parallel import checkpoint, each_file
from tfenv.util.records import dump, load


@dataclass(frozen=True)
class Outcome:
    """What a build gives beside its files."""

    recipe: Recipe
    findings: tuple[Finding, ...]


class Store:
    def __init__(self) -> None:
        self._files = f"{cache.part('files')}/"

    def copy_out(self, content: str, target: str, executable: bool = False) -> bool:
        """`content` is an inventory's entry. False where the store lacks it, or its copy has changed and is dropped."""
        size, _, digest = content.partition(" ")
        try:
            if copy_file(self._files + digest, target, int(size), executable) == digest:
                return True
        except OSError as problem:
            if problem.filename != self._files + digest:
                raise
        with contextlib.suppress(OSError):
            os.unlink(self._files + digest)
        return False

    def restore(
        self, key: object, root: Path, starting: Callable[[], None] = lambda: None
    ) -> tuple[Outcome, Inventory] | None:
        """Fills an empty `root`, hashing every file. If one differs, `root` is emptied again."""
        record = cache.recall("builds", key)
        if record is None:
            return None
        starting()
        base, inventory, executable = f"{root}/", record["files"], set(record["executable"])
        for name in record["folders"]:
            os.mkdir(base + name)
        sizes, twins = {}, []
        first: dict[str, str] = {}
        for name, content in inventory.items():
            size, _, rest = content.partition(" ")
            if size == "->":
                os.symlink(rest, base + name)
            elif int(size) > MB and first.setdefault(content, name) != name:
                twins.append(name)  # such as tensorflow.dll and libtensorflow.dll
            else:
                sizes[name] = int(size)
        copied = each_file(
            sizes, lambda name: self.copy_out(inventory[name], base + name, name in executable), readers=3
        )
        if not all(copied.values()):
            shutil.rmtree(root)
            root.mkdir()
            return None
        for name in twins:
            link_or_copy(root / first[inventory[name]], root / name)
        return load(Outcome, record["outcome"]), inventory

    def keep(self, key: object, root: Path, outcome: Outcome, inventory: Inventory, origins: Mapping[str, str]) -> None:
        """`origins` are staged files, by SHA-256, that may be moved. A full cache does not fail the deploy."""
        base, executable = f"{root}/", []
        with contextlib.suppress(OSError), cache.scratch() as drafts:
            for name, content in inventory.items():
                checkpoint()
                size, _, digest = content.partition(" ")
                if size == "->":
                    continue
                if os.stat(base + name).st_mode & 0o100:
                    executable.append(name)
                if not os.path.exists(self._files + digest):
                    if digest not in origins:
                        copy_file(base + name, f"{drafts}/file", int(size), False)
                    os.replace(origins.get(digest, f"{drafts}/file"), self._files + digest)
            folders = [
                os.path.join(parent, name)[len(base) :]
                for parent, names, _ in os.walk(root)
                for name in names
                if not os.path.islink(os.path.join(parent, name))
            ]
            record = {"outcome": dump(outcome), "folders": folders, "executable": executable, "files": inventory}
            cache.remember("builds", key, record)
