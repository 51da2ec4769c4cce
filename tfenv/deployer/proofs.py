"""Verifications that passed, recorded so that identical files on an identical machine need not compute again.

Only CPU runtimes on Linux qualify. A GPU's state changes from minute to minute, and other systems do not tell
which libraries a process has loaded.
"""

import os
import re
import sys
import time
from pathlib import Path

from tfenv.host.model import Host
from tfenv.runtime.manifest import Runtime
from tfenv.sources import cache
from tfenv.util.files import digest_of, read_optional
from tfenv.util.records import dump
from tfenv.util.wording import moment

_SET_BY_SHELLS = ("PWD", "OLDPWD", "SHLVL", "_")


class Proof:
    def __init__(self, root: Path, runtime: Runtime, contents: object, system: Host) -> None:
        """`contents` holds the hash of every file, taken just now."""
        self._root, self._key = root, None
        boot = read_optional("/proc/sys/kernel/random/boot_id")
        if sys.platform == "linux" and boot and not runtime.requires.gpu:
            self._key = [
                digest_of(contents),
                dump([runtime.load, runtime.env, system]),
                [boot, os.getuid(), os.stat(root).st_dev, os.statvfs(root).f_flag],
                {name: value for name, value in os.environ.items() if name not in _SET_BY_SHELLS},
                sorted(set(re.sub(r"[A-Za-z0-9/._-]", "", os.fspath(root)))),  # a space or an umlaut can break a load
            ]

    def recorded(self) -> str | None:
        """When it passed, if none of the system's libraries that took part has changed since."""
        record = self._key and cache.recall("proofs", self._key)
        if not record or any(_state(path) != state for path, state in record["system"].items()):
            return None
        return str(record["time"])

    def record(self, mapped: list[str]) -> None:
        """`mapped` are the libraries that the verification had loaded."""
        if self._key:
            real = os.path.realpath(self._root)
            paths = [path for path in mapped if not Path(path).is_relative_to(real)]
            # Another library could take the place of one of those through any of these.
            paths += [
                "/etc/ld.so.cache",
                "/etc/ld.so.preload",
                *filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(":")),
            ]
            when = moment(time.time())
            cache.remember("proofs", self._key, {"time": when, "system": {path: _state(path) for path in paths}})


def _state(path: str) -> list[int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return [status.st_dev, status.st_ino, status.st_size, status.st_ctime_ns]
