"""Bytecode for a Python runtime. Without it, a read-only folder compiles TensorFlow again at every start."""

import contextlib
import json
import os
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from tfenv.errors import disk_full, transfer_failed
from tfenv.host.system import probe_system
from tfenv.resolver.plan import Build
from tfenv.sources import cache
from tfenv.sources.conda import install_conda, solve_conda
from tfenv.sources.network import Network
from tfenv.storage.inventory import Hashes, Inventory, hash_files, identity, walk
from tfenv.storage.store import Store
from tfenv.util import process
from tfenv.util.parallel import checkpoint, together, workers

_SCRIPT = Path(__file__).parent / "compile_child.py"
# A quarter of the compiling, and nothing that a model uses. They still work, as source.
_SELDOM_IMPORTED = re.compile(r"(^|/)(tests|idlelib|turtledemo|pygments/lexers)/")


class Compiler:
    """Compiles each source once, and takes from the store what an earlier build compiled."""

    def __init__(self, python: Path, build: Build, network: Network, hashes: Hashes) -> None:
        self._python, self._build, self._network, self._hashes = python, build, network, hashes
        self._tag = "cpython-" + build.wheel_python.replace(".", "")
        # From a source's SHA-256 to its bytecode's entry in an inventory; empty for a file that does not compile.
        self._known: dict[str, str] = cache.recall("bytecode", self._tag) or {}
        self._done: set[tuple[int, int, int]] = set()
        self.native = probe_system().platform == build.requires.platform

    def add(self, folder: Path, shipped: Path | None = None) -> None:
        """Compiles the sources below a folder that are new or have changed. Several calls may run at once.

        `shipped` is the folder that it was copied from, if the bytecode there is to be trusted.
        """
        found = {entry.path: name for name, entry in walk(folder) if _wanted(name) and not entry.is_symlink()}
        keys = {path: key for path in found if (key := identity(path)) not in self._done}
        store, jobs = Store(), []
        for path, digest in hash_files(keys, self._hashes).items():
            checkpoint()
            target, content = self._target(path), self._known.get(digest)
            with contextlib.suppress(FileExistsError):
                os.mkdir(os.path.dirname(target))
            draft = target + ".new"  # as in payload/compile.py, nobody may see half a file
            if content and store.copy_out(content, draft):
                os.replace(draft, target)
                continue
            for stale in (draft, target):  # a damaged copy, or the bytecode of the source as it was before
                with contextlib.suppress(FileNotFoundError):
                    os.unlink(stale)
            if content != "":
                jobs.append((path, target, found[path], self._target(f"{shipped}/{found[path]}") if shipped else ""))
        if jobs:
            with self._interpreter() as python:
                _compile(python, sorted(jobs, key=lambda job: keys[job[0]][1], reverse=True))
        self._done.update(keys.values())

    def remember(self, inventory: Inventory) -> None:
        """For when the store has been given the runtime's files."""
        learnt = {
            content.partition(" ")[2]: inventory.get(self._target(name), "")
            for name, content in inventory.items()
            if _wanted(name) and not content.startswith("->")
        }
        cache.remember("bytecode", self._tag, (cache.recall("bytecode", self._tag) or {}) | learnt)

    def _target(self, source: str) -> str:
        folder, name = os.path.split(source)
        return f"{folder}/__pycache__/{name[:-3]}.{self._tag}.pyc".removeprefix("" if folder else "/")

    @contextlib.contextmanager
    def _interpreter(self) -> Iterator[Path]:
        """Bytecode is the same on every platform, so a runtime for another one borrows a Python of this one."""
        if self.native:
            yield self._python
            return
        here = probe_system()
        with cache.scratch() as prefix:
            wanted = [f"python {self._build.python}.* *_cp*"]
            files = solve_conda(wanted, [], here.platform, here.glibc, self._network).files
            install_conda(files, here.platform, self._network, prefix, link=True)
            yield prefix / "bin" / "python"


def _wanted(name: str) -> bool:
    return name.endswith(".py") and not _SELDOM_IMPORTED.search(name)


def _compile(python: Path, jobs: list[tuple[str, str, str, str]]) -> None:
    """`jobs` come largest first, and are dealt out back and forth, so that the shares are even."""
    count = min(workers(), len(jobs) // 20 + 1)
    shares = [jobs[i :: 2 * count] + jobs[2 * count - 1 - i :: 2 * count] for i in range(count)]
    command: list[str | Path] = [python, "-I", "-S", "-B", "-X", "utf8", _SCRIPT]
    for outcome in together(
        *(partial(process.run, command, timeout=3600, stdin=json.dumps(share)) for share in shares)
    ):
        if "No space left" in outcome.stderr:
            raise disk_full(outcome.tail(1)[0])
        if not outcome.ok:
            fix = "Deploy to a folder on a file system that lets programs run (not mounted noexec)."
            raise transfer_failed(
                "python-does-not-run", "the deployed Python does not run", f"It {outcome.ending}.", fix, outcome.tail()
            )
