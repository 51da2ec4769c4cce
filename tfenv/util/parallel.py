"""Tasks that run at once, and stop together when one fails or the user presses Ctrl-C."""

import contextlib
import os
import threading
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar, copy_context
from typing import TypeVar

from tfenv.util.files import MB

T = TypeVar("T")


class Stopped(BaseException):
    """Ends a task whose sibling has failed. `together` raises the sibling's error instead."""


class _Group:
    def __init__(self) -> None:
        self.failure: BaseException | None = None
        self.hooks: set[Callable[[], object]] = set()

    def fail(self, problem: BaseException) -> None:
        # Ctrl-C reaches the children too, and a thread may see its child die of it first.
        self.failure = problem if isinstance(problem, KeyboardInterrupt) else self.failure or problem
        for hook in list(self.hooks):
            hook()


_groups: ContextVar[tuple[_Group, ...]] = ContextVar("groups", default=())


def workers() -> int:
    """How many cores to keep busy."""
    return min(8, len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1)


def checkpoint() -> None:
    """Long loops call this, so that a failure elsewhere is not kept waiting."""
    for group in _groups.get():
        if group.failure:
            raise Stopped


@contextlib.contextmanager
def interruptible(interrupt: Callable[[], object]) -> Iterator[None]:
    """For a wait that has no loop: `interrupt` is called from another thread to end it."""
    for group in _groups.get():
        group.hooks.add(interrupt)
    try:
        checkpoint()
        yield
        checkpoint()
    finally:
        for group in _groups.get():
            group.hooks.discard(interrupt)


def together(*tasks: Callable[[], T]) -> list[T]:
    """The first task runs in the calling thread. No task outlives the call."""
    group = _Group()
    results: dict[int, T] = {}

    def run(index: int) -> None:
        _groups.set((*_groups.get(), group))
        try:
            results[index] = tasks[index]()
        except BaseException as problem:
            group.fail(problem)

    threads = [threading.Thread(target=copy_context().run, args=(run, index)) for index in range(1, len(tasks))]
    try:
        for thread in threads:
            thread.start()
        if tasks:
            copy_context().run(run, 0)
        for thread in threads:
            thread.join()
    except BaseException as problem:
        group.fail(problem)
        for thread in filter(threading.Thread.is_alive, threads):
            thread.join()
    if group.failure:
        raise group.failure
    return [results[index] for index in range(len(tasks))]


def in_background(task: Callable[[], T]) -> Callable[[], T]:
    """Starts a short task that mostly waits for a child process. The function that is returned waits for its result."""
    results: list[T] = []
    failures: list[BaseException] = []

    def run() -> None:
        try:
            results.append(task())
        except BaseException as problem:
            failures.append(problem)

    def result() -> T:
        thread.join()
        if failures:
            raise failures[0]
        return results[0]

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    return result


def each_file(sizes: Mapping[str, int], work: Callable[[str], T], readers: int = 1) -> dict[str, T]:
    """Large files get a thread a core, since their hashing and copying run without the interpreter's lock.

    Small ones get `readers`. More than one pays only where they must come from the disk.
    """
    large = sorted((name for name, size in sizes.items() if size > MB), key=sizes.__getitem__)
    small = [name for name, size in sizes.items() if size <= MB]
    results: dict[str, T] = {}

    def drain(*queues: list[str]) -> None:
        for queue in queues:
            while True:
                checkpoint()
                try:
                    name = queue.pop()
                except IndexError:
                    break
                results[name] = work(name)

    small.reverse()
    together(*[lambda: drain(small, large)] * readers, *[lambda: drain(large)] * min(workers() - 1, len(large)))
    return results
