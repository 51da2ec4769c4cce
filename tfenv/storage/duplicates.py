"""Joins the identical files of a deployment, and parts them from the cache again."""

import contextlib
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from tfenv.runtime.manifest import STATE
from tfenv.storage.copying import copy_file, is_executable
from tfenv.storage.inventory import FileEntry, Inventory, files_of, hash_files, read_inventory
from tfenv.storage.sharing import is_hard_linked, is_large, share_file
from tfenv.util.drafts import rename
from tfenv.util.files import is_inside
from tfenv.util.hashing import sha256_of


def link_identical(inventories: Mapping[Path, Inventory]) -> None:
    """Hard-links what new runtimes have in common, and the large files that one of them has several times."""
    originals: dict[tuple[str, FileEntry], tuple[Path, str]] = {}
    for root, inventory in inventories.items():
        for name, entry in files_of(inventory).items():
            large = is_large(name, entry.size)
            kind = name.rpartition("/")[2]
            if large:
                kind = str(is_executable(root / name))
            first_root, first_name = originals.setdefault((kind, entry), (root, name))
            if entry.size and (first_root != root or (large and first_name != name)):
                with contextlib.suppress(OSError), _draft(root) as draft:
                    os.link(first_root / first_name, draft)
                    rename(draft, root / name)


def share_with_earlier(root: Path, inventory: Inventory, earlier: Sequence[Path]) -> None:
    """Takes from the folder's earlier runtimes the large files that the cache could not share, as from another disk."""
    wanted = {name: entry for name, entry in _large_files(inventory).items() if (root / name).stat().st_nlink == 1}
    if not wanted:
        return
    there = {entry: old / name for old in earlier for name, entry in _large_files(read_inventory(old) or {}).items()}
    for name, entry in wanted.items():
        if entry not in there:
            continue
        with contextlib.suppress(OSError), _draft(root) as draft:
            is_shared = share_file(os.fspath(there[entry]), os.fspath(draft), is_executable(root / name))
            if is_shared and sha256_of(draft) == entry.sha256:
                rename(draft, root / name)


def unshare(root: Path) -> bool:
    """Replaces a runtime's read-only hard links with copies. False if it has none."""
    large = _large_files(read_inventory(root) or {})
    linked = [name for name in large if is_hard_linked((root / name).stat())]
    for name in linked:
        make_private(root, root / name)
    return bool(linked)


def make_private(root: Path, path: Path) -> None:
    """Makes a runtime's file one that may be written to."""
    if path.stat().st_nlink == 1 and os.access(path, os.W_OK):
        return
    with _draft(root) as draft:
        copy_file(os.fspath(path), os.fspath(draft), path.stat().st_size, is_executable(path))
        rename(draft, path)


def changed_large_files(root: Path) -> list[str]:
    """Those that are there, with other content than the inventory says."""
    large = _large_files(read_inventory(root) or {})
    paths = {name: f"{root}/{name}" for name in large if os.path.isfile(root / name)}
    found = hash_files(paths.values(), {})
    return [name for name, path in paths.items() if found[path] != large[name]]


def _large_files(inventory: Inventory) -> dict[str, FileEntry]:
    files = files_of(inventory).items()
    return {name: entry for name, entry in files if is_large(name, entry.size) and is_inside(name)}


@contextlib.contextmanager
def _draft(root: Path) -> Iterator[Path]:
    """A free name in the runtime. A rename leaves it behind where both names were one file already."""
    draft = root / STATE / "link"
    draft.unlink(missing_ok=True)
    try:
        yield draft
    finally:
        draft.unlink(missing_ok=True)
