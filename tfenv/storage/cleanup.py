"""Removes the runtimes that a deployment no longer uses, and never a file that tfenv did not make."""

import contextlib
import logging
import os
import shutil
import sys
from pathlib import Path

from tfenv.findings import Finding, info, warning
from tfenv.runtime.manifest import IN_USE, STATE, Manifest
from tfenv.storage.folder import OWNED
from tfenv.storage.inventory import INVENTORY, Inventory, added_files, read_inventory
from tfenv.util.files import walk

if sys.platform != "win32":
    import fcntl

log = logging.getLogger(__name__)


def remove_unused(folder: Path, manifest: Manifest | None) -> list[Finding]:
    """Removes the runtimes that we made and that the manifest does not name. Tells of what had to stay."""
    kept = set()
    if manifest:
        kept = {Path(runtime.path).name for runtime in (*manifest.runtimes, *manifest.previous)}
    for draft in (folder / STATE).glob(".*.tmp"):
        draft.unlink()
    findings = []
    for record in (folder / OWNED).iterdir():
        root = folder / "runtimes" / record.name
        if record.name in kept:
            continue
        was_finished = os.path.lexists(root / INVENTORY) or os.path.lexists(root / IN_USE)
        if _is_in_use(root):
            title = f"{root} is kept, because a running app uses it"
            findings.append(info("runtime-in-use", title, "A later deploy removes it."))
            continue
        log.info("removing %s, which the manifest does not name", root)
        inventory = read_inventory(root)
        if was_finished and inventory is None:
            cause = f"Its {INVENTORY} is missing or damaged, so tfenv cannot tell its own files from yours."
            findings.append(
                warning("files-left", f"{root} was not removed", cause, "Save what you need, and delete it.")
            )
        elif added := _remove(root, inventory):
            title = f"{root} holds files that tfenv did not make"
            findings.append(warning("files-left", title, "They were left there.", "Move or delete them.", added[:10]))
        record.unlink()
    return findings


def _is_in_use(root: Path) -> bool:
    try:
        if sys.platform == "win32":
            (root / IN_USE).unlink()
        else:
            with (root / IN_USE).open() as marker:
                fcntl.flock(marker, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        return True
    except OSError:
        pass
    return False


def _remove(root: Path, inventory: Inventory | None) -> list[str]:
    """Removes a runtime, but for the files that someone else put there, which are returned."""
    if root.is_symlink() or not root.is_dir():
        return []
    files = dict(walk(root))
    added = []
    if inventory:  # a runtime with none was never finished
        added = added_files(files, inventory)
    if not added:
        shutil.rmtree(root)
        return []
    # The inventory stays: without it, an interrupted removal would take everything next time.
    for name in sorted(files.keys() - set(added) - {INVENTORY}):
        os.unlink(files[name].path)
    for base, _, _ in os.walk(root, topdown=False):
        with contextlib.suppress(OSError):
            os.rmdir(base)
    return added
