"""pack: writes a deployment as one file."""

import contextlib
import os
from dataclasses import replace
from pathlib import Path

from tfenv.errors import disk_errors
from tfenv.runtime.load_recipe import mark_in_use
from tfenv.runtime.manifest import IN_USE, deployment_dir, read_manifest
from tfenv.storage.bundle import write_bundle


def pack(directory: str | os.PathLike[str] | None, output: str | os.PathLike[str]) -> Path:
    """Writes the current runtimes, checking each file as it goes in. A damaged deployment gives no bundle."""
    folder = deployment_dir(directory)
    path = Path(output)
    manifest = replace(read_manifest(folder), previous=())
    draft = path.parent / f".{path.name}.{os.getpid()}.tmp"
    with disk_errors(), contextlib.ExitStack() as cleanup:
        for runtime in manifest.runtimes:  # so that a deploy does not remove it meanwhile
            if descriptor := mark_in_use(os.fspath(folder / runtime.path / IN_USE)):
                cleanup.callback(os.close, descriptor)
        cleanup.callback(draft.unlink, missing_ok=True)
        with draft.open("wb") as file:
            write_bundle(folder, manifest, file)
        os.replace(draft, path)
    return path
