"""Whether a runtime still has the files that it was built with, without hashing them all each time.

The folder's record of a runtime holds the inode of its root, and a time at which its files were sound. Any change
to a file sets the inode's change time, which no program can set back, so only later files need hashing.
"""

import contextlib
import os
import shutil
from pathlib import Path

from tfenv.runtime.manifest import Runtime
from tfenv.storage.folder import OWNED
from tfenv.storage.inventory import compare
from tfenv.util import process
from tfenv.util.files import read_optional
from tfenv.util.parallel import together


def _record(folder: Path, runtime: Runtime) -> Path:
    return folder / OWNED / Path(runtime.path).name


def _sound_at(folder: Path, runtime: Runtime) -> int:
    """-1 for a folder that has never been compared here, as after a copy."""
    inode, _, stamp = (read_optional(_record(folder, runtime)) or "").partition(" ")
    return int(stamp) if inode == str((folder / runtime.path).stat().st_ino) and stamp.isdigit() else -1


def _now(folder: Path) -> int:
    """By the file system's own clock, which may not be this machine's."""
    with contextlib.suppress(OSError):  # in a read-only folder the time is an earlier one, and is not recorded
        os.utime(folder / OWNED)
    return (folder / OWNED).stat().st_mtime_ns


def untouched(folder: Path, runtime: Runtime) -> bool:
    """True if no file or folder of the runtime has changed since it was sound. False also where that is unknown.

    This is what a deploy with nothing to do waits for. find(1) does it on other cores while Python loads the rest.
    """
    record, find = _record(folder, runtime), shutil.which("find", path="/usr/bin:/bin")
    try:
        if not find or os.name == "nt" or _sound_at(folder, runtime) != record.stat().st_mtime_ns:
            return False
    except OSError:
        return False
    root, headers = folder / runtime.path, f"./lib/python{runtime.python}/site-packages/tensorflow/include"

    def quiet(*where: str) -> bool:
        command = [find, *where, "-cnewer", os.path.abspath(record), "-print", "-quit"]
        outcome = process.run(command, timeout=600, cwd=root, ends_itself=True)
        return outcome.ok and not outcome.stdout

    if not os.path.isdir(root / headers):
        return quiet(".")
    # They are half of the files.
    return all(together(lambda: quiet(".", "-path", headers, "-prune", "-o"), lambda: quiet(headers)))


def changed_files(folder: Path, runtime: Runtime) -> list[str]:
    if not (folder / runtime.path).is_dir():
        return ["its folder is missing"]
    started = _now(folder)
    faults = compare(folder / runtime.path, _sound_at(folder, runtime))
    if not faults:
        mark_sound(folder, runtime, started)
    return faults


def mark_sound(folder: Path, runtime: Runtime, when: int | None = None) -> None:
    """For a runtime whose files have just been hashed."""
    record, when = _record(folder, runtime), when or _now(folder)
    with contextlib.suppress(OSError):  # it only saves time
        record.write_text(f"{(folder / runtime.path).stat().st_ino} {when}")
        os.utime(record, ns=(when, when))  # for find, which compares with a file's time


def mark_doubtful(folder: Path, runtime: Runtime) -> None:
    """The next deploy hashes everything."""
    os.truncate(_record(folder, runtime), 0)
