"""What a shared library needs and where it looks, read from the file without loading it."""

import mmap
import os
import struct
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

_LOAD, _DYNAMIC, _INTERPRETER = 1, 2, 3  # ELF segments
_NEEDED, _STRINGS, _SONAME, _RPATH, _RUNPATH = 1, 5, 14, 15, 29  # and dynamic tags
_VERSIONS_DEFINED, _VERSIONS_NEEDED = 0x6FFFFFFC, 0x6FFFFFFE
_LONGEST = 1 << 16  # of a text or a table, so that a damaged file is soon done with


@dataclass(frozen=True)
class Binary:
    soname: str | None = None
    needed: tuple[str, ...] = ()
    runpath: tuple[Path, ...] = ()  # RUNPATH, or else RPATH, with $ORIGIN filled in
    rpath: bool = False  # the old kind, which comes before LD_LIBRARY_PATH and is inherited
    interpreter: str | None = None
    needs_versions: frozenset[str] = frozenset()  # of symbols, such as GLIBCXX_3.4.30
    offers_versions: frozenset[str] = frozenset()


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
    """Reads what the loader reads. pyelftools opens every section first, which takes half a second for TensorFlow."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        wide, order = data[4] == 2, "<" if data[5] == 1 else ">"

        def at(offset: int, layout: str) -> tuple[int, ...]:
            return struct.unpack_from(order + layout, data, offset)

        def text(offset: int) -> str:
            return os.fsdecode(data[offset : data.find(b"\0", offset, offset + _LONGEST) + 1][:-1])

        start, step, count = at(32, "Q14xHH") if wide else at(28, "I10xHH")
        # Each is its type, its place in the file, its address and its size.
        segments = [at(start + step * index, "I4xQQ8xQ" if wide else "III4xI") for index in range(count)]
        tags: defaultdict[int, list[int]] = defaultdict(list)
        for _, offset, _, length in (segment for segment in segments if segment[0] == _DYNAMIC):
            entries = struct.iter_unpack(
                order + ("qQ" if wide else "iI"), data[offset : offset + min(length, _LONGEST)]
            )
            for tag, value in takewhile(lambda entry: entry[0], entries):
                tags[tag].append(value)

        def places(tag: int) -> list[int]:
            loaded = [segment[1:] for segment in segments if segment[0] == _LOAD]
            return [
                place + a - address for a in tags[tag] for place, address, size in loaded if 0 <= a - address < size
            ]

        def names(offsets: Iterable[int]) -> list[str]:
            return [text(table + offset) for table in places(_STRINGS)[:1] for offset in offsets]

        def chain(offsets: Iterable[int], layout: str) -> Iterator[tuple[int, int]]:
            """Linked records: the place of each, and its one field of interest."""
            for offset in offsets:
                for _ in range(_LONGEST >> 6):
                    value, following = at(offset, layout)
                    yield offset, value
                    if not following:
                        break
                    offset += following

        wanted = chain((place + first for place, first in chain(places(_VERSIONS_NEEDED), "8xII")), "8xII")
        offered = (at(place + first, "I")[0] for place, first in chain(places(_VERSIONS_DEFINED), "12xII"))
        folders = ":".join(names(tags[_RUNPATH] or tags[_RPATH])).replace("${ORIGIN}", "$ORIGIN").split(":")
        origin = str(path.absolute().parent)
        return Binary(
            soname=next(iter(names(tags[_SONAME])), None),
            needed=tuple(names(tags[_NEEDED])),
            runpath=tuple(dict.fromkeys(Path(entry.replace("$ORIGIN", origin)) for entry in folders if entry)),
            rpath=bool(tags[_RPATH]) and not tags[_RUNPATH],
            interpreter=next((text(segment[1]) for segment in segments if segment[0] == _INTERPRETER), None),
            needs_versions=frozenset(names(name for _, name in wanted)),
            offers_versions=frozenset(names(offered)),
        )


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
