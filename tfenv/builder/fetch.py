"""Unpacks a lock's wheels and conda packages as links into the cache, and checks the wheels' files ourselves."""

import base64
import csv
import posixpath
import shutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from packaging.utils import canonicalize_name

from tfenv.deployer.options import DeployOptions
from tfenv.errors import transfer_failed
from tfenv.profiles.model import Source
from tfenv.sources.conda import install_conda
from tfenv.sources.model import LockedFile
from tfenv.sources.wheels import Interpreter, forget, install_wheels
from tfenv.storage.inventory import hash_files, walk
from tfenv.storage.lockfile import LockedRuntime
from tfenv.util.versions import numbers
from tfenv.util.wording import listing


def fetch_conda(locked: LockedRuntime, prefix: Path, options: DeployOptions) -> None:
    if files := locked.from_source(Source.CONDA):
        platform = locked.build.requires.platform
        install_conda(files, platform, options.network, prefix, options.progress.detail, link=True)


def _hash_in_place(folder: Path) -> dict[str, str]:
    names = {entry.path: name for name, entry in walk(folder)}
    return {names[path]: digest for path, digest in hash_files(names, {}).items()}


def fetch_wheels(
    locked: LockedRuntime,
    files: Sequence[LockedFile],
    folder: Path,
    options: DeployOptions,
    take: Callable[[Path], Mapping[str, str]] = _hash_in_place,
) -> None:
    """`take` gives the SHA-256 of each file in `folder`, and may copy them as it does. It is called again on damage."""
    build = locked.build
    interpreter = Interpreter(build.requires.platform, build.wheel_python, _uv_glibc(locked))

    def unpack() -> Mapping[str, str]:
        folder.mkdir(parents=True)
        if files:
            install_wheels(files, build.packages, interpreter, options.network, folder, options.progress.detail)
        return take(folder)

    # uv serves a cached file that was edited or lost, even when it is told to check hashes.
    if stale := _differing(folder, [file.name for file in files], unpack()):
        if options.network.offline:
            cause = "Its files differ from its own RECORD, and --offline forbids fetching it again."
            raise transfer_failed(
                "cache-damaged",
                f"the cached copy of {listing(stale)} is damaged",
                cause,
                "Deploy once without --offline.",
            )
        options.progress.detail(f"The cached copy of {listing(stale)} is damaged; fetching it again")
        shutil.rmtree(folder)
        forget(stale)
        unpack()  # what differs after a fresh download, whose hash uv has checked, was published that way


def _uv_glibc(locked: LockedRuntime) -> str | None:
    """A level that uv knows and that admits every locked wheel."""
    floor = (*numbers(locked.glibc or "2.28"), 0, 0)[1]
    return f"2.{28 if floor <= 28 else max(floor, 31)}"


def _differing(folder: Path, names: list[str], digests: Mapping[str, str]) -> list[str]:
    """The packages whose files are not as their RECORD says. A file that several own may match any of them."""
    claims: dict[str, dict[str, str]] = {}
    seen = set()
    for record in folder.glob("*.dist-info/RECORD"):
        seen.add(package := canonicalize_name(record.parent.name.partition("-")[0]))
        with record.open(encoding="utf-8", errors="replace", newline="") as file:
            for name, claim, *_ in (row for row in csv.reader(file) if row[1:]):
                if claim.startswith("sha256=") and not name.startswith(("..", "/")) and "__pycache__/" not in name:
                    claims.setdefault(posixpath.normpath(name.replace("\\", "/")), {})[claim[7:].rstrip("=")] = package
    stale = set(names) - seen
    for name, owners in claims.items():
        digest = digests.get(name, "")
        if base64.urlsafe_b64encode(bytes.fromhex(digest)).decode().rstrip("=") not in owners and digest not in owners:
            stale.update(owners.values())
    return sorted(stale)
