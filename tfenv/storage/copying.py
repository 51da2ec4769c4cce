"""Copies files out of the cache and hashes them on the way.

A runtime never holds hard links into the cache, because an edit to one would reach every later deployment.
"""

import contextlib
import hashlib
import os
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from queue import SimpleQueue

from tfenv.storage.inventory import Hashes, identity
from tfenv.util.files import MB
from tfenv.util.parallel import checkpoint, each_file, together

_BINARY = getattr(os, "O_BINARY", 0)
_STRIDE = 16 * MB


def copy_file(source: str, target: str, size: int, executable: bool) -> str:
    """Returns the SHA-256 of what was written. `size` only chooses the method."""
    reading = os.open(source, os.O_RDONLY | _BINARY)
    try:
        # Packages built on Windows mark their files as writable by everyone, so only this one bit is kept.
        writing = os.open(target, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | _BINARY, 0o755 if executable else 0o644)
        try:
            if size > MB and (found := _copy_in_kernel(reading, writing, target)):
                return found
            digest, copied = hashlib.sha256(), 0
            while block := os.read(reading, min(size + 4096, MB)):
                digest.update(block)
                copied += len(block)
                while block := block[os.write(writing, block) :]:
                    pass
                if copied == size < MB:  # more was asked for, so this is the end
                    break
            return digest.hexdigest()
        finally:
            os.close(writing)
    finally:
        os.close(reading)


def _copy_in_kernel(reading: int, writing: int, target: str) -> str | None:
    """Shares the blocks where the file system can, as Btrfs and XFS do. None if it must be done by hand.

    A second thread hashes what has been written: TensorFlow's one large library would else take longer than the rest.
    """
    if sys.platform != "linux" or not hasattr(os, "copy_file_range"):
        return None
    written: SimpleQueue[int] = SimpleQueue()
    digest = hashlib.sha256()

    def copy() -> None:
        try:
            os.posix_fadvise(reading, 0, 0, os.POSIX_FADV_SEQUENTIAL)
            while count := os.copy_file_range(reading, writing, _STRIDE):
                written.put(count)
                checkpoint()
                # The copy is what runs next. Giving it the source's memory halves the time in a virtual machine.
                os.posix_fadvise(reading, 0, os.lseek(reading, 0, os.SEEK_CUR), os.POSIX_FADV_DONTNEED)
        finally:
            written.put(0)

    def follow() -> None:
        buffer = memoryview(bytearray(MB))
        with open(target, "rb", buffering=0) as file:
            while left := written.get():
                checkpoint()
                while left and (count := file.readinto(buffer[:left])):
                    digest.update(buffer[:count])
                    left -= count

    with contextlib.suppress(OSError):  # two file systems, or one that cannot; a full disk is met again by hand
        together(copy, follow)
        if os.fstat(writing).st_size == os.fstat(reading).st_size:
            return digest.hexdigest()
    os.lseek(reading, 0, os.SEEK_SET)
    os.lseek(writing, 0, os.SEEK_SET)
    return None


@dataclass
class Staging:
    """A scratch folder in the cache, where packages are unpacked as links, and what was copied out of it."""

    folder: Path
    hashes: Hashes = field(default_factory=dict)
    origins: dict[str, str] = field(default_factory=dict)  # SHA-256: a file in `folder`

    def copy(self, sources: Mapping[str, str]) -> dict[str, str]:
        """From each target to its source; returns each target's SHA-256."""
        facts = {target: os.stat(source) for target, source in sources.items()}

        def one(target: str) -> str:
            digest = copy_file(sources[target], target, facts[target].st_size, bool(facts[target].st_mode & 0o100))
            self.hashes[identity(target)], self.origins[digest] = digest, sources[target]
            return digest

        return each_file({target: status.st_size for target, status in facts.items()}, one)

    def copy_tree(
        self, source: Path, target: Path, with_python_files: Callable[[], None] | None = None
    ) -> dict[str, str]:
        """Returns the SHA-256 of each file, by its name below `target`.

        `with_python_files` starts as soon as the .py files are there, while the rest is copied.
        """
        base, files = f"{target}/", dict[str, str]()
        # The stage may be too deep for Windows' limit of 260 characters, which this prefix lifts.
        start = f"\\\\?\\{source}" if os.name == "nt" and source.drive.endswith(":") else os.fspath(source)
        target.mkdir(parents=True, exist_ok=True)
        _lay_out(start, base, files)
        if with_python_files is None:
            digests = self.copy(files)
        else:
            digests = self.copy({path: files.pop(path) for path in list(files) if path.endswith(".py")})
            together(lambda: digests.update(self.copy(files)), with_python_files)
        return {path[len(base) :]: digest for path, digest in digests.items()}


def _lay_out(source: str, target: str, files: dict[str, str]) -> None:
    """Makes the folders and links, and lists the files. Shipped bytecode is left out: it is stamped with file times."""
    checkpoint()
    with os.scandir(source) as entries:
        for entry in list(entries):
            path = target + entry.name
            if entry.is_symlink():
                os.symlink(os.readlink(entry.path), path)
            elif not entry.is_dir():
                files[path] = entry.path
            elif entry.name != "__pycache__":
                os.mkdir(path)
                _lay_out(entry.path, path + "/", files)
