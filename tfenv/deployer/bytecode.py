"""Bytecode for a Python runtime. Without it, a read-only folder compiles TensorFlow again at every start."""

import contextlib
import json
import os
import shutil
import sqlite3
import zlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from tfenv import cache, process
from tfenv.deployer.inventory import Hashes, hash_files, walk
from tfenv.deployer.locking import together
from tfenv.errors import disk_full, transfer_failed
from tfenv.host.system import probe_system
from tfenv.resolver.plan import Build
from tfenv.sources.conda import install_conda, solve_conda
from tfenv.sources.network import Network

_SCRIPT = Path(__file__).parent / "payload" / "compile.py"


def add_bytecode(root: Path, build: Build, executable: str, network: Network, hashes: Hashes) -> None:
    tag = "cpython-" + build.wheel_python.replace(".", "")
    files = dict(walk(root))
    # What conda ships is stamped with file times, and Python would rewrite it.
    for folder in {os.path.dirname(entry.path) for name, entry in files.items() if "/__pycache__/" in name}:
        shutil.rmtree(folder, ignore_errors=True)
    sources = {entry.path: name for name, entry in files.items() if name.endswith(".py") and not entry.is_symlink()}
    digests = hash_files(sources, hashes)
    targets = {path: f"{os.path.dirname(path)}/__pycache__/{os.path.basename(path)[:-3]}.{tag}.pyc" for path in sources}
    for folder in {os.path.dirname(target) for target in targets.values()}:
        os.makedirs(folder, exist_ok=True)
    store = cache.part("bytecode") / f"{tag}.sqlite"
    missing = _restore(store, digests, targets)
    if missing:
        with _python(root / executable, build, network) as python:
            _compile(python, [(path, targets[path], sources[path]) for path in sorted(missing, key=os.path.getsize)])
        _keep(store, {digests[path]: targets[path] for path in missing})


@contextlib.contextmanager
def _python(own: Path, build: Build, network: Network) -> Iterator[Path]:
    """Bytecode is the same on every platform, so a runtime for another one borrows a Python of this one."""
    here = probe_system()
    if here.platform == build.requires.platform:
        yield own
        return
    with cache.scratch() as prefix:
        files = solve_conda([f"python {build.python}.* *_cp*"], [], here.platform, here.glibc, network).files
        install_conda(files, here.platform, network, prefix, link=True)
        yield prefix / "bin" / "python"


def _compile(python: Path, jobs: list[tuple[str, str, str]]) -> None:
    count = min(os.cpu_count() or 1, 8)
    command: list[str | Path] = [python, "-I", "-S", "-B", "-X", "utf8", _SCRIPT]
    for outcome in together(
        *(partial(process.run, command, timeout=3600, stdin=json.dumps(jobs[i::count])) for i in range(count))
    ):
        if "No space left" in outcome.stderr:
            raise disk_full(outcome.tail(1)[0])
        if not outcome.ok:
            fix = "Deploy to a folder on a file system that lets programs run (not mounted noexec)."
            raise transfer_failed(
                "python-does-not-run", "the deployed Python does not run", f"It {outcome.ending}.", fix, outcome.tail()
            )


@contextlib.contextmanager
def _database(store: Path) -> Iterator[sqlite3.Connection]:
    """The store only saves time: one that is busy is passed over, and one that is damaged is dropped."""
    connection = sqlite3.connect(store, timeout=20)
    try:
        with connection:
            yield connection
    except sqlite3.OperationalError:
        pass
    except sqlite3.DatabaseError:
        connection.close()
        store.unlink(missing_ok=True)
    finally:
        connection.close()


def _restore(store: Path, digests: dict[str, str], targets: dict[str, str]) -> set[str]:
    missing = set(digests)
    with _database(store) as database:
        for path, digest in digests.items():
            row = database.execute("SELECT crc, code FROM bytecode WHERE source = ?", (digest,)).fetchone()
            if row and isinstance(row[1], bytes) and zlib.crc32(row[1]) == row[0]:
                if row[1]:  # empty for a file that does not compile
                    with open(targets[path], "wb") as file:
                        file.write(row[1])
                missing.remove(path)
    return missing


def _keep(store: Path, compiled: dict[str, str]) -> None:
    with _database(store) as database:
        database.execute("PRAGMA synchronous = OFF")
        database.execute("CREATE TABLE IF NOT EXISTS bytecode (source TEXT PRIMARY KEY, crc INTEGER, code BLOB)")
        for digest, target in compiled.items():
            code = Path(target).read_bytes() if os.path.exists(target) else b""
            database.execute("INSERT OR REPLACE INTO bytecode VALUES (?, ?, ?)", (digest, zlib.crc32(code), code))
