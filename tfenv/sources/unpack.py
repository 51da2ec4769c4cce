"""Unpacks tar and zip files so that nothing lands outside the folder, by path or by link."""

import gzip
import os
import posixpath
import shutil
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO

from tfenv.errors import Exit, TfenvError
from tfenv.findings import error
from tfenv.util.files import MB, is_inside, link_or_copy
from tfenv.util.wording import size

ENTRY_LIMIT = 500_000
SIZE_LIMIT = 64_000 * MB
_HEADER_LIMIT = MB
BROKEN = (
    tarfile.TarError,
    zipfile.BadZipFile,
    gzip.BadGzipFile,
    zlib.error,
    EOFError,
    NotImplementedError,
    RuntimeError,
)


class Refused(Exception):
    """The archive is unsafe or over a limit; the message says how."""


@dataclass(frozen=True)
class Entry:
    name: str
    size: int = 0
    executable: bool = False
    open: Callable[[], IO[bytes] | None] | None = None  # for a file
    symlink: str | None = None
    hardlink: str | None = None


class _BoundedHeader(tarfile.TarInfo):
    """tarfile reads a long name or an extended header whole, however large it claims to be."""

    def _proc_member(self, archive: tarfile.TarFile) -> tarfile.TarInfo:
        if not self.isreg() and self.size > _HEADER_LIMIT:
            raise Refused("it has an oversized header")
        member: tarfile.TarInfo = super()._proc_member(archive)  # type: ignore[misc]
        return member


def tar_entries(stream: IO[bytes]) -> Iterator[Entry]:
    with tarfile.open(fileobj=stream, mode="r|", bufsize=MB // 4, tarinfo=_BoundedHeader) as archive:
        while member := archive.next():
            if member.isreg():
                yield Entry(member.name, member.size, bool(member.mode & 0o100), partial(archive.extractfile, member))
            elif member.issym():
                yield Entry(member.name, symlink=member.linkname)
            elif member.islnk():
                yield Entry(member.name, hardlink=member.linkname)
            elif member.isdir():
                yield Entry(member.name)
            else:
                raise Refused(f"{member.name} is a device or a pipe")
    while stream.read(MB):  # the checksum comes last
        pass


def zip_entries(path: Path) -> Iterator[Entry]:
    with zipfile.ZipFile(path) as archive:
        members = archive.infolist()
        _within_limits(len(members), sum(member.file_size for member in members))
        for member in members:
            mode = member.external_attr >> 16
            if stat.S_ISLNK(mode):
                yield Entry(member.filename, symlink=archive.open(member).read(4096).decode(errors="replace"))
            elif not member.is_dir():
                yield Entry(member.filename, member.file_size, bool(mode & 0o100), partial(archive.open, member))


def _within_limits(count: int, total: int) -> None:
    if count > ENTRY_LIMIT or total > SIZE_LIMIT:
        raise Refused(f"it holds over {ENTRY_LIMIT} entries or {size(SIZE_LIMIT)}")


def _clean(name: str) -> str:
    if not is_inside(name) or "\0" in name or (os.name == "nt" and ":" in name):
        raise Refused(f"{name!r} would land outside the folder")
    return posixpath.normpath(name.replace("\\", "/"))


def extract(entries: Iterable[Entry], place: Callable[[str], tuple[Path, str] | None]) -> None:
    """`place` gives a member's root folder and its path below that, or None to pass it over.

    Links are made last, so that no file is ever written through one, and must resolve inside their root.
    """
    links: list[tuple[Path, Path, str]] = []
    total = 0
    for count, entry in enumerate(entries, 1):
        _within_limits(count, total := total + entry.size)
        name = _clean(entry.name)
        if name == "." or not (placed := place(name)):
            continue
        path = placed[0] / placed[1]
        try:
            if entry.symlink is not None:
                links.append((placed[0], path, entry.symlink))
            else:
                _write(entry, path, place)
        except (FileExistsError, NotADirectoryError, IsADirectoryError, FileNotFoundError) as problem:
            raise Refused(f"{name} clashes with another entry, or links to a missing one") from problem
    _make_links(links)


def _write(entry: Entry, path: Path, place: Callable[[str], tuple[Path, str] | None]) -> None:
    (path.parent if entry.open or entry.hardlink else path).mkdir(parents=True, exist_ok=True)
    if entry.hardlink:
        if not (original := place(_clean(entry.hardlink))):
            raise FileNotFoundError(entry.hardlink)
        link_or_copy(original[0] / original[1], path)
    elif entry.open and (source := entry.open()):
        with (
            source,
            open(path, "xb", opener=lambda p, flags: os.open(p, flags, 0o777 if entry.executable else 0o666)) as file,
        ):
            shutil.copyfileobj(source, file, MB)


def _make_links(links: list[tuple[Path, Path, str]]) -> None:
    paths = {path for _, path, _ in links}
    for _, path, target in links:
        if os.path.isabs(target) or not target or "\0" in target or paths & set(path.parents) or os.path.lexists(path):
            raise Refused(f"the link {path.name} points outside the folder, or clashes with another entry")
    if len(paths) < len(links):
        raise Refused("it has two links of one name")
    for _, path, target in links:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.symlink_to(target)
    for root, path, _ in links:
        if not Path(os.path.realpath(path)).is_relative_to(os.path.realpath(root)):
            for made in paths:
                made.unlink()
            raise Refused(f"the link {path.name} points outside the folder")


def unpack_file(archive: Path, name: str, place: Callable[[str], tuple[Path, str] | None]) -> None:
    """`name` is the file's own name, which tells zip from tar.gz."""
    try:
        if name.endswith(".tar.gz"):
            with gzip.open(archive) as stream:
                extract(tar_entries(stream), place)  # type: ignore[arg-type]
        else:
            extract(zip_entries(archive), place)
    except (Refused, *BROKEN) as problem:
        raise unusable_archive(name, problem, Exit.TRANSFER, "Try again, or fetch it from another source.") from problem


def unusable_archive(name: str, problem: Exception, status: Exit, fix: str) -> TfenvError:
    if isinstance(problem, Refused):
        return TfenvError(error("archive-unsafe", f"{name} was refused", f"The reason: {problem}.", fix), status)
    return TfenvError(error("archive-damaged", f"{name} is damaged", f"It cannot be unpacked: {problem}.", fix), status)
