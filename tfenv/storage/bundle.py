"""A deployment as one .tar.zst file, for machines with no network. Plain tar unpacks it into a working folder."""

import hashlib
import io
import json
import os
import tarfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import IO

from tfenv.deployer.options import DeployOptions
from tfenv.deployer.register import check_registrable
from tfenv.deployer.session import DeployResult, Session, check_deployable, check_space
from tfenv.dotnet.loader import loader_files
from tfenv.errors import Exit, TfenvError, bad_input, disk_errors
from tfenv.locker.locking import check_env
from tfenv.runtime.load_recipe import hold
from tfenv.runtime.manifest import (
    IN_USE,
    LOCK,
    MANIFEST,
    Manifest,
    Runtime,
    Verified,
    deployment_dir,
    manifest_from,
    read_manifest,
)
from tfenv.runtime.selection import damaged_files
from tfenv.sources.unpack import BROKEN, Entry, Refused, extract, tar_entries, unusable_archive
from tfenv.storage import folder as folders
from tfenv.storage.integrity import mark_sound
from tfenv.storage.inventory import INVENTORY, compare, own_files, read_inventory, total_size
from tfenv.util.files import MB, TEXT_LIMIT, to_json
from tfenv.util.records import dump

_FIX = "Copy it again, or make a new one with `tfenv pack`."


class _Hashing:
    def __init__(self, file: IO[bytes]) -> None:
        self.file, self.digest = file, hashlib.sha256()

    def read(self, count: int = -1) -> bytes:
        block = self.file.read(count)
        self.digest.update(block)
        return block


def pack(directory: str | os.PathLike[str] | None, output: str | os.PathLike[str]) -> Path:
    """Writes the current runtimes, checking each file as it goes in. A damaged deployment gives no bundle."""
    import zstandard

    folder, path = deployment_dir(directory), Path(output)
    manifest = replace(read_manifest(folder), previous=())
    draft = path.with_name(f".{path.name}.{os.getpid()}.tmp") if path.name else path / ".tmp"
    held = [hold(os.fspath(folder / runtime.path / IN_USE)) for runtime in manifest.runtimes]
    compressor = zstandard.ZstdCompressor(level=3, threads=min(os.cpu_count() or 1, 4), write_checksum=True)
    try:
        with disk_errors():
            with (
                draft.open("wb") as file,
                compressor.stream_writer(file) as stream,
                tarfile.open(fileobj=stream, mode="w|", bufsize=MB // 4, copybufsize=MB // 4) as archive,  # type: ignore[call-overload]
            ):
                texts = {
                    MANIFEST: to_json(dump(manifest)),
                    LOCK: to_json(dump(folders.lock_of(folder, manifest.runtimes))),
                }
                texts |= {f"dotnet/{name}": text for name, text in loader_files().items()}
                texts |= {f"{folders.OWNED}/{Path(runtime.path).name}": "" for runtime in manifest.runtimes}
                for name, text in texts.items():
                    member = tarfile.TarInfo(name)
                    member.size, member.mtime = len(text.encode()), int((folder / MANIFEST).stat().st_mtime)
                    archive.addfile(member, io.BytesIO(text.encode()))
                for runtime in manifest.runtimes:
                    _pack_runtime(archive, folder, runtime)
            os.replace(draft, path)
    finally:
        if os.path.lexists(draft):
            draft.unlink()
        for descriptor in filter(None, held):
            os.close(descriptor)
    return path


def _pack_runtime(archive: tarfile.TarFile, folder: Path, runtime: Runtime) -> None:
    root = folder / runtime.path
    inventory = read_inventory(root) or {}
    if faults := compare(root, since=1 << 63):
        raise TfenvError(damaged_files(folder, runtime, [f"{runtime.path}/{fault}" for fault in faults]), Exit.PROBLEM)
    for name in [INVENTORY, IN_USE, *own_files(inventory)]:
        member = archive.gettarinfo(root / name, f"{runtime.path}/{name}")
        # Any user must be able to read what is unpacked.
        member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
        member.mode, member.mtime = 0o755 if member.mode & 0o100 else 0o644, int(member.mtime)
        if not member.isreg():
            archive.addfile(member)
            continue
        with (root / name).open("rb") as file:
            archive.addfile(member, source := _Hashing(file))
        if (
            name in inventory
            and not inventory[name].startswith("->")
            and not inventory[name].endswith(source.digest.hexdigest())
        ):
            raise TfenvError(damaged_files(folder, runtime, [f"{runtime.path}/{name} has changed"]), Exit.PROBLEM)


def unpack(
    bundle: str | os.PathLike[str],
    directory: str | os.PathLike[str] | None = None,
    options: DeployOptions | None = None,
) -> DeployResult:
    """deploy --from: unpacks, checks every file, verifies and switches. Needs neither the network nor the cache."""
    import zstandard

    options, path = options or DeployOptions(), Path(bundle)
    check_env(options.env)
    if not path.is_file() or not os.access(path, os.R_OK):
        raise bad_input(
            "file-unreadable", f"cannot read the bundle {path}", "There is no such readable file.", "Check the path."
        )
    try:
        with disk_errors(), path.open("rb") as file, zstandard.ZstdDecompressor().stream_reader(file) as stream:
            session = Session(deployment_dir(directory), options)
            entries = tar_entries(stream)
            manifest = _manifest(path, entries)
            for runtime in manifest.runtimes:
                check_deployable(runtime.requires.platform, session.system, session.folder)
            if options.register_conda:
                check_registrable(session.folder, (runtime.python for runtime in manifest.runtimes))
            with session.working():
                return _install(session, manifest, entries, path)
    except (Refused, zstandard.ZstdError, *BROKEN) as problem:
        raise unusable_archive(str(path), problem, Exit.USAGE, _FIX) from problem


def _manifest(path: Path, entries: Iterator[Entry]) -> Manifest:
    first = next(entries, None)
    source = first.open() if first and first.open and first.name == MANIFEST and first.size <= TEXT_LIMIT else None
    if source is None:
        raise Refused(f"it does not start with {MANIFEST}, so it is not a bundle")
    try:
        return manifest_from(json.load(source), path, _FIX)
    except (ValueError, RecursionError) as problem:
        raise Refused(f"its {MANIFEST} is not valid JSON") from problem


def _install(session: Session, manifest: Manifest, entries: Iterator[Entry], path: Path) -> DeployResult:
    folder = session.folder
    present = {runtime.path: runtime for runtime in (session.before.runtimes if session.before else ())}
    # A runtime's name holds the digest of what it was built from.
    kept = {
        r.path: present[r.path]
        for r in manifest.runtimes
        if r.path in present and not session.changed_files(present[r.path])
    }
    session.damaged = any(r.path in present and r.path not in kept for r in manifest.runtimes)
    roots = {r.path: folders.claim_name(folder, Path(r.path).name) for r in manifest.runtimes if r.path not in kept}

    def place(name: str) -> tuple[Path, str] | None:
        parts = name.split("/", 2)
        root = roots.get("/".join(parts[:2]))
        if root and parts[2:] and parts[2] != INVENTORY and root not in measured:  # the inventory comes first
            measured.add(root)
            check_space(folder, total_size(read_inventory(root) or {}))
        return (root, parts[2]) if root and parts[2:] else None

    measured: set[Path] = set()
    if roots:
        session.options.progress.step(f"Unpacking {path}")
        try:
            extract(entries, place)
        except BaseException:
            for root in roots.values():  # without one, everything in the folder counts as ours to remove
                (root / INVENTORY).unlink(missing_ok=True)
            raise
    runtimes = []
    for packed in manifest.runtimes:
        env = packed.env | dict(session.options.env)
        if packed.path in kept and kept[packed.path].env == env:
            runtimes.append(kept[packed.path])
            continue
        root = roots.get(packed.path, folder / packed.path)
        if faults := compare(root):
            raise unusable_archive(str(path), ValueError(f"{packed.path}/{faults[0]}"), Exit.USAGE, _FIX)
        unproven = replace(
            packed,
            path=f"runtimes/{root.name}",
            env=env,
            verified=Verified.NO,
            verification="It was not verified here (--no-verify).",
        )
        runtimes.append(session.verified(unproven))
        mark_sound(folder, unproven)
    return session.finish(tuple(runtimes), folders.lock_of(folder, tuple(runtimes)), 0)
