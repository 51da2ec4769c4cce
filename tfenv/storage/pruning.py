"""Keeps the cache within a size, by removing what was used least recently."""

import contextlib
import os
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from tfenv.sources import cache
from tfenv.sources.cache_entries import Entry, entries
from tfenv.storage.store import Store
from tfenv.util.drafts import rename
from tfenv.util.trees import remove_tree


@dataclass(frozen=True)
class Pruned:
    freed_bytes: int
    size_bytes: int  # what the cache holds now


def prune(
    max_size: int | None, older_than: timedelta | None = None, waiting: Callable[[], None] = lambda: None
) -> Pruned:
    """Waits until nobody uses the cache, and prunes it. `waiting` is called if that takes time."""
    if not cache.exists():
        return Pruned(0, 0)
    with cache.when_unused(waiting):
        return _prune(max_size, older_than)


def keep_within(max_size: int) -> Pruned | None:
    """Prunes a cache that is too large. While others use it, that is left to the last of them."""
    if sum(cache.sizes().values()) <= max_size:
        return None
    with cache.if_unused() as is_unused:
        if is_unused:
            return _prune(max_size, None)
    return None


def _prune(max_size: int | None, older_than: timedelta | None) -> Pruned:
    before = sum(cache.sizes().values())
    store = Store()
    builds = store.entries()
    listed = {path for build in builds for path in build.shared}
    unlisted = [Entry((), used_at=0, shared=(path,)) for path in store.files() if path not in listed]
    # At the same age a build goes before its packages, from which it can be made again offline.
    queue = sorted([*unlisted, *builds, *entries()], key=lambda entry: entry.used_at)
    too_old = 0.0
    if older_than is not None:
        too_old = time.time() - older_than.total_seconds()
    going = _choose(queue, max_size, too_old)
    _remove(going, queue[len(going) :])
    after = sum(cache.sizes().values())
    return Pruned(before - after, after)


def _choose(queue: list[Entry], max_size: int | None, too_old: float) -> list[Entry]:
    """The start of the queue that must go. Bytes that several entries link to are freed with the last of them."""
    held = [_sizes_by_inode(entry) for entry in queue]
    holders = Counter(inode for sizes in held for inode in sizes)
    total = sum({inode: size for sizes in held for inode, size in sizes.items()}.values())
    for index, entry in enumerate(queue):
        is_small_enough = max_size is None or total <= max_size
        if is_small_enough and entry.used_at > max(too_old, 0):
            return queue[:index]
        holders.subtract(held[index].keys())
        total -= sum(size for inode, size in held[index].items() if not holders[inode])
    return queue


def _sizes_by_inode(entry: Entry) -> dict[int, int]:
    return {status.st_ino: status.st_size for status in _statuses([*entry.paths, *entry.shared])}


def _statuses(paths: Iterable[str | Path]) -> Iterator[os.stat_result]:
    for path in paths:
        yield from cache.file_statuses(path)


def _remove(going: list[Entry], staying: list[Entry]) -> None:
    """Each folder leaves its place in one step, so that a kill leaves no half of one for uv or rattler to find."""
    trash = cache.part("scratch") / "pruned"
    remove_tree(trash, ignore_errors=True)
    trash.mkdir(exist_ok=True)
    for number, path in enumerate(path for entry in going for path in entry.paths):
        with contextlib.suppress(FileNotFoundError):
            rename(path, trash / str(number))
    kept = {path for entry in staying for path in entry.shared}
    for file in {path for entry in going for path in entry.shared} - kept:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(file)
    remove_tree(trash)
