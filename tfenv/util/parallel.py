"""Tasks that run at once, and stop together when one fails or the user presses Ctrl-C."""

import contextlib
import os
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import FIRST_EXCEPTION, CancelledError, ThreadPoolExecutor, wait
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar

from tfenv.util.files import MB

T = TypeVar("T")


@dataclass
class _Group:
    """The tasks of one call of `together`. A pool cannot stop a task that has begun, so tasks ask for themselves."""

    cancelled: bool = False
    interrupts: set[Callable[[], object]] = field(default_factory=set)

    def cancel(self) -> None:
        self.cancelled = True
        for interrupt in list(self.interrupts):
            interrupt()


_groups: ContextVar[tuple[_Group, ...]] = ContextVar("groups", default=())


def workers() -> int:
    """How many cores to keep busy."""
    if hasattr(os, "sched_getaffinity"):
        return min(8, len(os.sched_getaffinity(0)))
    return min(8, os.cpu_count() or 1)


def checkpoint() -> None:
    """Ends the calling task if another of its group has failed. Long loops call it."""
    if any(group.cancelled for group in _groups.get()):
        raise CancelledError


@contextlib.contextmanager
def interruptible(interrupt: Callable[[], object]) -> Iterator[None]:
    """Surrounds a wait that has no loop. To end it, `interrupt` is called from another thread."""
    for group in _groups.get():
        group.interrupts.add(interrupt)
    try:
        checkpoint()
        yield
        checkpoint()
    finally:
        for group in _groups.get():
            group.interrupts.discard(interrupt)


def together(*tasks: Callable[[], T], threads: int | None = None) -> list[T]:
    """The tasks' results, in order. The first failure is raised, and no task outlives the call."""
    group = _Group()

    def run(task: Callable[[], T]) -> T:
        _groups.set((*_groups.get(), group))
        checkpoint()
        return task()

    with ThreadPoolExecutor(threads or len(tasks) or 1) as pool:
        try:
            futures = [pool.submit(copy_context().run, run, task) for task in tasks]
            finished, _ = wait(futures, return_when=FIRST_EXCEPTION)
        finally:
            group.cancel()
    # Ctrl-C reaches the children too, and a task may see its child die of it first.
    interrupted = [future for future in futures if isinstance(future.exception(), KeyboardInterrupt)]
    for future in [*interrupted, *finished]:
        future.result()  # raises the cause, and not the cancellations that followed it
    return [future.result() for future in futures]


def each_file(sizes: Mapping[str, int], work: Callable[[str], T]) -> dict[str, T]:
    """Does `work` on every file. Large ones get a task each: hashing and copying release the interpreter's lock."""
    small = [name for name, size in sizes.items() if size <= MB]
    large = sorted(sizes.keys() - set(small), key=sizes.__getitem__, reverse=True)
    results: dict[str, T] = {}

    def work_through(names: list[str]) -> None:
        for name in names:
            checkpoint()
            results[name] = work(name)

    batches = [small, *([name] for name in large)]
    together(*(partial(work_through, batch) for batch in batches), threads=workers() + 1)
    return results
