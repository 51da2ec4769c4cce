"""Strips a 64-bit ELF library of its symbol tables, with no toolchain."""

import os
import struct
from pathlib import Path
from typing import IO, NamedTuple

from tfenv.util.files import MB

_SECTION = struct.Struct("<IIQQQQIIQQ")
_WORTH_CUTTING = MB // 16
_LOADED = 2  # SHF_ALLOC
_STRING_TABLE = 3  # SHT_STRTAB
_SECTIONS_AT = 40  # where the file's header says where the section headers are


class _Section(NamedTuple):
    name: int
    kind: int = 0
    flags: int = 0
    address: int = 0
    offset: int = 0
    size: int = 0
    link: int = 0
    info: int = 0
    alignment: int = 0
    entry_size: int = 0

    def is_cut(self, end: int) -> bool:
        return not self.flags & _LOADED and self.offset + self.size > end


class _Layout(NamedTuple):
    end: int  # of the last loaded byte
    sections: list[_Section]
    names_index: int


def has_symbol_tables(path: Path) -> bool:
    """Whether `strip` would save anything."""
    with path.open("rb") as file:
        return _read_layout(file) is not None


def strip(path: Path) -> int:
    """Cuts the file after its last loaded byte, keeping the section headers that linkers read. Returns the saving."""
    with path.open("r+b") as file:
        layout = _read_layout(file)
        if layout is None:
            return 0
        return file.seek(0, os.SEEK_END) - _cut(file, *layout)


def _read_layout(file: IO[bytes]) -> _Layout | None:
    """None where there is nothing worth cutting off."""
    header = file.read(64)
    if header[:6] != b"\x7fELF\x02\x01":
        return None
    segments_at, sections_at = struct.unpack_from("<QQ", header, 32)
    segment_size, segment_count, _, section_count, names_index = struct.unpack_from("<5H", header, 54)
    file.seek(segments_at)
    spans = [struct.unpack_from("<8xQ16xQ", file.read(segment_size)) for _ in range(segment_count)]
    end = max(offset + length for offset, length in spans)
    file.seek(sections_at)
    sections = [_Section(*_SECTION.unpack(file.read(_SECTION.size))) for _ in range(section_count)]
    if not sections or file.seek(0, os.SEEK_END) - end < _WORTH_CUTTING:
        return None
    return _Layout(end, sections, names_index)


def _cut(file: IO[bytes], end: int, sections: list[_Section], names_index: int) -> int:
    """Writes the sections' names and headers at `end`, and ends the file there. Returns its new size."""
    names = sections[names_index]
    file.seek(names.offset)
    text = file.read(names.size)
    for index, section in enumerate(sections):
        if section.is_cut(end):
            sections[index] = _Section(section.name)
    sections[names_index] = _Section(names.name, _STRING_TABLE, offset=end, size=len(text), alignment=1)
    file.seek(end)
    file.write(text + bytes(-(end + len(text)) % 8))
    table = file.tell()
    file.write(b"".join(_SECTION.pack(*section) for section in sections))
    size = file.truncate()
    file.seek(_SECTIONS_AT)
    file.write(struct.pack("<Q", table))
    return size
