"""Every file of a runtime with its size and SHA-256, and the comparison of a runtime with that list."""

import contextlib
import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from tfenv.runtime.manifest import IN_USE, STATE, is_inside
from tfenv.util.files import MB, sha256_of
from tfenv.util.parallel import each_file

INVENTORY = f"{STATE}/files.json"
_LIMIT = 256 * MB

Inventory = dict[str, str]  # path: "size sha256", or "-> target" for a link
Hashes = dict[tuple[int, int, int], str]  # by identity, so that a file that is moved is not hashed again


def walk(root: Path | str, prefix: str = "") -> Iterator[tuple[str, "os.DirEntry[str]"]]:
    """Files and links, with forward slashes. Links to folders are not followed."""
    with os.scandir(root) as entries:
        for entry in list(entries):
            if entry.is_dir(follow_symlinks=False):
                yield from walk(entry.path, f"{prefix}{entry.name}/")
            else:
                yield prefix + entry.name, entry


def identity(path: str) -> tuple[int, int, int]:
    status = os.stat(path)
    return status.st_ino or hash(path), status.st_size, status.st_mtime_ns


def _digest(path: str) -> str:
    """Empty for a file that cannot be read, which then matches nothing."""
    try:
        return sha256_of(path)
    except OSError:
        return ""


def hash_files(paths: Iterable[str], known: Hashes) -> dict[str, str]:
    keys = {path: identity(path) for path in paths}
    found = each_file({path: key[1] for path, key in keys.items() if key not in known}, _digest)
    known.update((keys[path], digest) for path, digest in found.items())
    return {path: known[key] for path, key in keys.items()}


def take_inventory(root: Path, known: Hashes) -> Inventory:
    entries = dict(walk(root))
    keys = {name: identity(entry.path) for name, entry in entries.items() if not entry.is_symlink()}
    hash_files((entries[name].path for name, key in keys.items() if key not in known), known)
    return {
        name: f"{keys[name][1]} {known[keys[name]]}" if name in keys else f"-> {os.readlink(entries[name].path)}"
        for name in sorted(entries)
    }


def write_inventory(root: Path, inventory: Inventory) -> None:
    (root / INVENTORY).write_text(json.dumps(inventory, separators=(",\n", ": ")), encoding="ascii")


def read_inventory(root: Path) -> Inventory | None:
    with contextlib.suppress(OSError, ValueError, RecursionError), (root / INVENTORY).open("rb") as file:
        data = json.loads(file.read(_LIMIT))
        if isinstance(data, dict) and data and all(isinstance(value, str) for value in data.values()):
            return data
    return None


def own_files(inventory: Inventory) -> list[str]:
    return [name for name in inventory if is_inside(name)]


def added_files(names: Iterable[str], inventory: Inventory) -> list[str]:
    """Of a runtime's files, those that neither tfenv nor Python's own caching put there."""
    ours = {*own_files(inventory), INVENTORY, IN_USE}
    return [name for name in names if name not in ours and "__pycache__/" not in name]


def total_size(*inventories: Inventory) -> int:
    """Files of the same content count once, since the large ones among them are hard links."""
    contents = {value for inventory in inventories for value in inventory.values()}
    return sum(int(size) for size, _, _ in (value.partition(" ") for value in contents) if size.isdigit())


def compare(root: Path, since: int = -1) -> list[str]:
    """What differs from the inventory. Files whose inode has not changed after `since` are compared by size alone."""
    inventory = read_inventory(root)
    if inventory is None:
        return [f"{INVENTORY} is missing or damaged"]
    faults, suspects, base = [], {}, f"{root}/"
    for name, expected in inventory.items():
        try:
            status = os.lstat(base + name)
            changed = max(status.st_ctime_ns, status.st_mtime_ns) if os.name == "nt" else status.st_ctime_ns
            size, _, rest = expected.partition(" ")
            if size == "->":
                # A copy that follows links leaves a file in the link's place, which works as well.
                if os.path.islink(base + name) and os.readlink(base + name) != rest:
                    faults.append(f"{name} points elsewhere")
            elif str(status.st_size) != size:
                faults.append(f"{name} has {status.st_size} bytes, not {size}")
            elif changed > since:
                suspects[base + name] = (name, rest, status.st_size)
        except (OSError, ValueError):
            faults.append(f"{name} is missing")
    found = each_file({path: size for path, (_, _, size) in suspects.items()}, _digest, readers=3)
    faults += [f"{name} has changed" for path, (name, digest, _) in suspects.items() if found[path] != digest]
    return faults
