"""What a shared library needs and where it looks, read from the file without loading it."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Binary:
    soname: str | None = None
    needed: tuple[str, ...] = ()
    runpath: tuple[Path, ...] = ()  # RUNPATH, or else RPATH, with $ORIGIN filled in
    rpath: bool = False  # the old kind, which comes before LD_LIBRARY_PATH and is inherited
    interpreter: str | None = None


def read_binary(path: Path) -> Binary:
    """ELF or PE. Any other or damaged file needs nothing, as far as can be told."""
    try:
        with path.open("rb") as file:
            magic = file.read(4)
        if magic == b"\x7fELF":
            return _read_elf(path)
        if magic[:2] == b"MZ":
            return _read_pe(path)
    except Exception:  # the parsers raise many types for cut-short files
        pass
    return Binary()


def _read_elf(path: Path) -> Binary:
    from elftools.elf.dynamic import DynamicSegment
    from elftools.elf.elffile import ELFFile
    from elftools.elf.segments import InterpSegment

    tags: dict[str, list[str]] = {"needed": [], "soname": [], "runpath": [], "rpath": []}
    interpreter = None
    with path.open("rb") as file:
        for segment in ELFFile(file).iter_segments():
            if isinstance(segment, InterpSegment):
                interpreter = segment.get_interp_name()
            elif isinstance(segment, DynamicSegment):
                for tag in segment.iter_tags():
                    name = str(tag.entry.d_tag)[3:].lower()
                    if name in tags:
                        tags[name].append(getattr(tag, name))
    origin = str(path.absolute().parent)
    entries = ":".join(tags["runpath"] or tags["rpath"]).replace("${ORIGIN}", "$ORIGIN").split(":")
    runpath = dict.fromkeys(Path(entry.replace("$ORIGIN", origin)) for entry in entries if entry)
    inherited = bool(tags["rpath"]) and not tags["runpath"]
    return Binary(next(iter(tags["soname"]), None), tuple(tags["needed"]), tuple(runpath), inherited, interpreter)


def _read_pe(path: Path) -> Binary:
    import pefile

    with pefile.PE(os.fspath(path), fast_load=True) as image:
        imports = [pefile.DIRECTORY_ENTRY["IMAGE_DIRECTORY_ENTRY_IMPORT"]]
        image.parse_data_directories(imports, import_dllnames_only=True)
        return Binary(needed=tuple(entry.dll.decode() for entry in getattr(image, "DIRECTORY_ENTRY_IMPORT", ())))


def find_in(folders: Iterable[Path], name: str) -> Path | None:
    return next((folder / name for folder in folders if os.path.isfile(folder / name)), None)


def dependency_order(libraries: dict[str, Path], roots: Iterable[str]) -> list[str]:
    """The roots and those of `libraries` that they need, each after its own needs. DLL names match in any case."""
    names = {name.lower(): name for name in libraries}
    seen: set[str] = set()
    order: list[str] = []

    def visit(name: str) -> None:
        if name not in seen:
            seen.add(name)
            for needed in read_binary(libraries[name]).needed:
                if needed.lower() in names:
                    visit(names[needed.lower()])
            order.append(name)

    for root in roots:
        visit(root)
    return order
