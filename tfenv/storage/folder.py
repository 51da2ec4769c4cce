"""The deployment folder: whose it is, taking turns in it, the switch, and clearing away what is no longer used."""

import contextlib
import os
import shutil
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import IO

from tfenv import __version__
from tfenv.dotnet.loader import loader_files
from tfenv.errors import Exit, TfenvError, bad_input, disk_errors
from tfenv.findings import Finding, error, info, warning
from tfenv.runtime.manifest import IN_USE, LOCK, MANIFEST, STATE, Manifest, Runtime, deployment_dir, read_manifest
from tfenv.runtime.selection import damage
from tfenv.storage.inventory import INVENTORY, added_files, read_inventory, walk
from tfenv.storage.lockfile import Lock
from tfenv.util.files import to_json, write_atomic
from tfenv.util.records import dump
from tfenv.util.wording import command, listing

RUNTIME_LOCK = f"{STATE}/lock.json"
# A runtime's name is written here before its folder is made, so that only folders of our making are ever removed.
OWNED = f"{STATE}/owned"
_HARMLESS = {"lost+found", ".DS_Store", ".gitkeep", ".gitignore", LOCK}


def existing_manifest(folder: Path) -> Manifest | None:
    """None for a folder that may become a deployment. Refuses one that holds someone else's files."""
    if os.path.lexists(folder / MANIFEST):
        return read_manifest(folder)
    if os.path.lexists(folder) and not folder.is_dir():
        raise bad_input("folder-not-ours", f"{folder} is not a folder", fix="Name a new or empty folder.")
    names = sorted(set(os.listdir(folder)) - _HARMLESS) if folder.is_dir() else []
    # Terraform's tfenv has a .tfenv folder too, so it is what lies inside that tells.
    if names and not (folder / OWNED).is_dir() and not (names == [STATE] and not os.listdir(folder / STATE)):
        cause = (
            f"It holds {listing(names[:3] + ['more'] * (len(names) > 3))}, and tfenv never changes files that it "
            "did not make."
        )
        fix = f"Use a new folder:  {command('tfenv', 'deploy', folder / 'tf-runtime')}"
        raise bad_input("folder-not-ours", f"{folder} is not empty and is not a deployment", cause, fix)
    if os.path.lexists(folder / LOCK):
        Lock.read(folder / LOCK)  # a file of that name is replaced only if it is one of ours
    return None


@contextlib.contextmanager
def turn(folder: Path, waiting: Callable[[str], None]) -> Iterator[bool]:
    """Deploys to one folder take turns; gives whether this one had to wait. The lock goes with the process."""
    (folder / OWNED).mkdir(parents=True, exist_ok=True)
    path = folder / STATE / "turn"
    mode = "r" if os.path.exists(path) and not os.access(path, os.W_OK) else "a"  # read-only, with nothing to do
    with path.open(mode) if os.name != "nt" else contextlib.nullcontext() as file:
        if file and _lock_at_once(file):
            yield False
            return
    from filelock import FileLock, Timeout

    lock, waited = FileLock(path), False
    try:
        lock.acquire(timeout=0)
    except Timeout:
        waiting(f"Waiting for another tfenv that is working in {folder}")
        lock.acquire()
        waited = True
    try:
        yield waited
    finally:
        lock.release()


def _lock_at_once(file: IO[str]) -> bool:
    """The lock that filelock takes, for the usual case: its import is a tenth of a deploy with nothing to do."""
    import fcntl

    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        return False
    return os.fstat(file.fileno()).st_nlink > 0  # some versions of filelock delete the file as they let go


def claim_name(folder: Path, wanted: str) -> Path:
    """A runtime folder that does not exist yet. A half-built one is never resumed."""
    names = (wanted + (f"-{number}" if number > 1 else "") for number in range(1, 10_000))
    name = next(name for name in names if not os.path.lexists(folder / "runtimes" / name))
    (folder / OWNED / name).write_text("")
    return Path(os.path.abspath(folder / "runtimes" / name))


def read_runtime_lock(root: Path) -> Lock:
    return Lock.read(root / RUNTIME_LOCK)


def lock_of(folder: Path, runtimes: tuple[Runtime, ...]) -> Lock:
    """Put together from the runtimes' own records, so that it cannot disagree with the manifest."""
    locks = [read_runtime_lock(folder / runtime.path) for runtime in runtimes]
    return replace(locks[0], env=runtimes[0].env, runtimes=tuple(lock.runtimes[0] for lock in locks))


def switch(folder: Path, manifest: Manifest, lock: Lock | None) -> list[Path]:
    """Replacing the manifest is the one step that switches. Returns the loader's files that it had to write."""
    loader = {folder / "dotnet" / name: text for name, text in loader_files().items()}
    written = [path for path, text in loader.items() if write_atomic(path, text, folder / STATE)]
    if not os.path.lexists(folder / ".gitignore"):
        write_atomic(folder / ".gitignore", f"*\n!{LOCK}\n", folder / STATE)
    write_atomic(folder / MANIFEST, to_json(dump(manifest)), folder / STATE)
    if lock:
        write_atomic(folder / LOCK, to_json(dump(lock)), folder / STATE)
    return written


def new_manifest(runtimes: tuple[Runtime, ...], previous: tuple[Runtime, ...]) -> Manifest:
    return Manifest(schema=1, tfenv=__version__, runtimes=runtimes, previous=previous)


def sweep(folder: Path, manifest: Manifest | None) -> list[Finding]:
    """Removes the runtimes that we made and that the manifest no longer names."""
    kept = {Path(runtime.path).name for runtime in (*manifest.runtimes, *manifest.previous)} if manifest else set()
    findings = []
    for draft in (folder / STATE).glob(".*.tmp"):
        draft.unlink()
    for record in (folder / OWNED).iterdir():
        root = folder / "runtimes" / record.name
        if record.name in kept:
            continue
        if _in_use(root):
            findings.append(
                info("runtime-in-use", f"{root} is kept, because a running app uses it", "A later deploy removes it.")
            )
            continue
        if strangers := _remove(root):
            findings.append(
                warning(
                    "files-left",
                    f"{root} holds files that tfenv did not make",
                    "They were left there.",
                    "Move or delete them.",
                    strangers[:10],
                )
            )
        record.unlink()
    return findings


def _in_use(root: Path) -> bool:
    try:
        if sys.platform == "win32":
            (root / IN_USE).unlink()
        else:
            import fcntl

            with (root / IN_USE).open() as marker:
                fcntl.flock(marker, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        return True
    except OSError:
        pass
    return False


def _remove(root: Path) -> list[str]:
    """Returns the files that someone else put there, which stay. A runtime with no inventory was never finished."""
    if root.is_symlink() or not root.is_dir():
        return []
    inventory = read_inventory(root)
    files = dict(walk(root))
    strangers = added_files(files, inventory) if inventory else []
    if not strangers:
        shutil.rmtree(root)
        return []
    # The inventory goes last: without it, an interrupted removal would take everything next time.
    for name in sorted(files.keys() - set(strangers) - {INVENTORY}):
        os.unlink(files[name].path)
    for base, _, _ in os.walk(root, topdown=False):
        with contextlib.suppress(OSError):
            os.rmdir(base)
    return strangers


def rollback(directory: str | os.PathLike[str] | None = None) -> tuple[Runtime, ...]:
    """Goes back to the deployment before this one, at once. A second rollback returns."""
    folder = deployment_dir(directory)
    read_manifest(folder)
    with disk_errors(), turn(folder, lambda text: None):
        manifest = read_manifest(folder)
        if not manifest.previous:
            fix = "Deploy the version you want with --tensorflow, or from a saved lock with --lock."
            raise TfenvError(
                error("nothing-to-roll-back", f"{folder} has no earlier deployment", "None was kept.", fix),
                Exit.PROBLEM,
            )
        if broken := next(filter(None, (damage(folder, runtime) for runtime in manifest.previous)), None):
            raise TfenvError(
                replace(broken, title=f"the earlier {broken.title}", fix="Deploy it afresh with --tensorflow."),
                Exit.PROBLEM,
            )
        switch(folder, new_manifest(manifest.previous, manifest.runtimes), lock_of(folder, manifest.previous))
        return manifest.previous
