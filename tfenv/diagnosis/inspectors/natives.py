"""A native library's processor and exports, read without loading it."""

import os
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import Any

_ELF = {3: "x86", 40: "arm", 62: "x64", 183: "arm64"}
_PE = {0x14C: "x86", 0x8664: "x64", 0xAA64: "arm64", 0x1C4: "arm"}
_MACH = {0x01000007: "x64", 0x0100000C: "arm64"}


def platform_of(path: Path) -> str | None:
    """Such as linux-x64, or osx-any for a universal file. None if it is no program or library, or is cut short."""
    try:
        with path.open("rb") as file:
            head, size = file.read(4096), os.fstat(file.fileno()).st_size
    except OSError:
        return None

    def number(offset: int, length: int) -> int:
        return int.from_bytes(head[offset : offset + length], "little")

    if head.startswith(b"\x7fELF") and len(head) >= 64:
        sections = number(40, 8) if head[4] == 2 else number(32, 4)  # their table ends the file
        return f"linux-{_ELF.get(number(18, 2), 'other')}" if sections <= size else None
    if head.startswith(b"MZ") and head[(start := number(60, 4)) : start + 4] == b"PE\0\0":
        table = start + 24 + number(start + 20, 2)
        ends = (
            number(row + 16, 4) + number(row + 20, 4) for row in range(table, table + 40 * number(start + 6, 2), 40)
        )
        return f"win-{_PE.get(number(start + 4, 2), 'other')}" if max(ends, default=0) <= size else None
    if head.startswith(b"\xcf\xfa\xed\xfe"):
        return f"osx-{_MACH.get(number(4, 4), 'other')}"
    return "osx-any" if head.startswith(b"\xca\xfe\xba\xbe") else None


def runs_on(built_for: str, platform: str) -> bool:
    return built_for == platform.replace("-musl", "") or (built_for == "osx-any" and platform.startswith("osx"))


def exported(path: Path, names: Iterable[str]) -> set[str] | None:
    """Those of `names` that the library defines. None where that cannot be read, as on macOS."""
    system = (platform_of(path) or "").partition("-")[0]
    try:
        return {"linux": _elf_exports, "win": _pe_exports}[system](path, set(names))
    except Exception:  # the parsers raise many types for damaged files
        return None


def _elf_exports(path: Path, names: set[str]) -> set[str]:
    """TensorFlow exports several hundred thousand symbols, so they are looked up as the loader does, by hash."""
    from elftools.elf.elffile import ELFFile

    with path.open("rb") as file:
        sections = islice(ELFFile(file).iter_sections(), 500)
        table: Any = next(section for section in sections if section["sh_type"] in ("SHT_GNU_HASH", "SHT_HASH"))
        return {name for name in names if (s := table.get_symbol(name)) and s["st_shndx"] != "SHN_UNDEF"}


def _pe_exports(path: Path, names: set[str]) -> set[str]:
    import pefile

    with pefile.PE(os.fspath(path), fast_load=True) as image:
        address = image.OPTIONAL_HEADER.DATA_DIRECTORY[0].VirtualAddress
        if not address:
            return set()
        # pefile's own export parser gives up after a few thousand, and TensorFlow has tens of thousands.
        count, table = min(image.get_dword_at_rva(address + 24), 1 << 17), image.get_dword_at_rva(address + 32)
        found = (image.get_string_at_rva(image.get_dword_at_rva(table + 4 * i), 128) for i in range(count))
        return names & {name.decode("ascii", "replace") for name in found}
