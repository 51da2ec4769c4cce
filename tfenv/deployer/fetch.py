"""Puts a lock's wheels and conda packages on disk, and checks the wheels' files ourselves."""

import base64
import csv
import shutil
from pathlib import Path

from packaging.utils import canonicalize_name

from tfenv import cache
from tfenv.deployer.inventory import Hashes, hash_files
from tfenv.deployer.lockfile import LockedRuntime
from tfenv.deployer.locking import together
from tfenv.deployer.options import DeployOptions
from tfenv.errors import transfer_failed
from tfenv.profiles.model import Source
from tfenv.sources.conda import install_conda
from tfenv.sources.wheels import Interpreter, forget, install_wheels
from tfenv.versions import numbers
from tfenv.wording import listing


def fetch_packages(locked: LockedRuntime, prefix: Path, wheels: Path, options: DeployOptions, hashes: Hashes) -> None:
    """conda packages go to `prefix` and wheels to `wheels`, at the same time."""

    def conda() -> None:
        if files := locked.from_source(Source.CONDA):
            install_conda(files, locked.build.requires.platform, options.network, prefix, options.progress.detail)

    together(conda, lambda: _wheels(locked, wheels, options, hashes))
    for file in locked.files:
        cache.note_fetched(file.sha256)


def _wheels(locked: LockedRuntime, target: Path, options: DeployOptions, hashes: Hashes) -> None:
    files, build = locked.from_source(Source.WHEEL), locked.build
    target.mkdir(parents=True)
    if not files:
        return
    interpreter = Interpreter(build.requires.platform, build.wheel_python, _uv_glibc(locked))
    names = [file.name for file in files]
    install_wheels(files, build.packages, interpreter, options.network, target, options.progress.detail)
    # uv serves a cached file that was edited or lost, even when it is told to check hashes.
    if stale := _differing(target, names, hashes):
        if options.network.offline:
            cause = "Its files differ from its own RECORD, and --offline forbids fetching it again."
            raise transfer_failed(
                "cache-damaged",
                f"the cached copy of {listing(stale)} is damaged",
                cause,
                "Deploy once without --offline.",
            )
        options.progress.detail(f"The cached copy of {listing(stale)} is damaged; fetching it again")
        shutil.rmtree(target)
        hashes.clear()
        forget(stale)
        # What differs after a fresh download, whose hash uv has checked, was published that way.
        install_wheels(files, build.packages, interpreter, options.network, target, options.progress.detail)


def _uv_glibc(locked: LockedRuntime) -> str | None:
    """A level that uv knows and that admits every locked wheel."""
    floor = (*numbers(locked.glibc or "2.28"), 0, 0)[1]
    return f"2.{28 if floor <= 28 else max(floor, 31)}"


def _differing(target: Path, names: list[str], hashes: Hashes) -> list[str]:
    """The packages whose files are not as their RECORD says. A file that several own may match any of them."""
    claims: dict[str, dict[str, str]] = {}
    seen = set()
    for record in target.glob("*.dist-info/RECORD"):
        seen.add(package := canonicalize_name(record.parent.name.partition("-")[0]))
        with record.open(encoding="utf-8", errors="replace", newline="") as file:
            for row in csv.reader(file):
                if len(row) > 1 and row[1].startswith("sha256=") and not row[0].startswith(("..", "/")):
                    claims.setdefault(f"{target}/{row[0]}", {})[row[1][7:].rstrip("=")] = package
    found = hash_files((path for path in claims if Path(path).is_file()), hashes)
    stale = set(names) - seen
    for path, owners in claims.items():
        digest = found.get(path, "")
        if not {base64.urlsafe_b64encode(bytes.fromhex(digest)).decode().rstrip("="), digest} & owners.keys():
            stale.update(owners.values())
    return sorted(stale)
