"""What a .NET assembly imports from TensorFlow, and whether it forces a 32-bit process."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

_SIZE_LIMIT = 64 << 20
_MODULE = re.compile(r"(lib)?tensorflow(\.dll|\.so|\.dylib)?")
_REQUIRES_32_BIT = 0x2  # set for "Prefer 32-bit" too


@dataclass(frozen=True)
class Assembly:
    path: Path
    imports: dict[str, frozenset[str]] = field(default_factory=dict)  # entry points, by the name given to DllImport
    is_32_bit: bool = False
    deployments: tuple[str, ...] = ()  # where the tfenv loader in it was told to look


def read_assembly(path: Path) -> Assembly | None:
    """None for a native or damaged file. Metadata is slow to parse, so only a file that names TensorFlow is."""
    try:
        if not 0 < os.path.getsize(path) <= _SIZE_LIMIT:
            return None
        data = path.read_bytes()
        if (flags := _runtime_flags(data)) is None:
            return None
        named = re.search(rb"tensorflow(\.dll|\.so|\.dylib)?\0", data)
        return Assembly(path, _imports(data) if named else {}, bool(flags & _REQUIRES_32_BIT), _deployments(data))
    except Exception:  # the parsers raise many types for damaged files
        return None


def _runtime_flags(data: bytes) -> int | None:
    if not data.startswith(b"MZ") or b"BSJB" not in data:
        return None
    import pefile

    image = pefile.PE(data=data, fast_load=True)
    address = image.OPTIONAL_HEADER.DATA_DIRECTORY[14].VirtualAddress
    return int(image.get_dword_at_rva(address + 16)) if address else None


def _imports(data: bytes) -> dict[str, frozenset[str]]:
    import logging

    import dnfile

    logging.getLogger("dnfile").setLevel(logging.CRITICAL)
    reader: Any = dnfile.dnPE  # only partly typed
    table = reader(data=data, clr_lazy_load=True).net.mdtables.ImplMap
    found: dict[str, set[str]] = {}
    for row in table or ():
        module = str(row.ImportScope.row.Name)
        if _MODULE.fullmatch(module):
            found.setdefault(module, set()).add(str(row.ImportName))
    return {module: frozenset(names) for module, names in found.items()}


def _deployments(data: bytes) -> tuple[str, ...]:
    """tfenv.props stores each place as an attribute: a key, then a length of one or two bytes, then the path."""
    places = []
    for key in (b"TfEnv.FromOutput", b"TfEnv.FromPublish", b"TfEnv.Directory"):
        if (start := data.find(key)) >= 0:
            start += len(key)
            width = 2 if data[start] & 0x80 else 1
            length = int.from_bytes(data[start : start + width], "big") & 0x3FFF
            places.append(data[start + width : start + width + length].decode("utf-8", "replace").replace("\\", "/"))
    return tuple(places)
