"""A tiny program that runs Python through libpython, the way an app that embeds it does.

conda-forge's bin/python is linked statically and has an RPATH, so it proves nothing about embedding. No Python can
host a second one either, since extension modules would bind to the wrong copy, and users have no C compiler. So
the program is written here, byte by byte: it links libstdc++, as .NET does, and libpython, and calls Python's main.
"""

import struct
from pathlib import Path

from tfenv.runtime.manifest import STATE, Recipe
from tfenv.util.binaries import read_binary
from tfenv.util.versions import older

EMBEDDER = f"{STATE}/embedder"
_BASE = 0x400000


def _x64(start: int, slots: int) -> bytes:
    # xor ebp,ebp; mov r9,rdx; pop rsi; mov rdx,rsp; and rsp,-16; push rax; push rsp; xor r8d,r8d; xor ecx,ecx
    code = bytes.fromhex("31ed 4989d1 5e 4889e2 4883e4f0 50 54 4531c0 31c9")
    code += b"\x48\x8b\x3d" + struct.pack("<i", slots + 8 - (start + len(code) + 7))  # mov rdi,[main]
    return code + b"\xff\x15" + struct.pack("<i", slots - (start + len(code) + 6)) + b"\xf4"  # call [__libc_start_main]


def _arm64(start: int, slots: int) -> bytes:
    def load(register: int, index: int, address: int) -> int:
        return 0x58000000 | ((address - start - 4 * index) // 4 & 0x7FFFF) << 5 | register

    # mov x29,0; mov x30,0; mov x5,x0; ldr x1,[sp]; add x2,sp,8; mov x6,sp; mov x3,0; mov x4,0
    words = [0xD280001D, 0xD280001E, 0xAA0003E5, 0xF94003E1, 0x910023E2, 0x910003E6, 0xD2800003, 0xD2800004]
    return struct.pack("<11I", *words, load(0, 8, slots + 8), load(16, 9, slots), 0xD63F0200)  # blr x16


# platform: the ELF machine, its GLOB_DAT relocation, and the start-up code
_MACHINES = {"linux-x64": (62, 6, _x64), "linux-arm64": (183, 1025, _arm64)}


def add_embedder(root: Path, recipe: Recipe, platform: str, python: str) -> None:
    """Only for Linux. On Windows python.exe itself runs through the DLL."""
    loader = read_binary(root / (recipe.python_executable or "")).interpreter
    if platform in _MACHINES and loader and recipe.python_library:
        main = "_Py_UnixMain" if older(python, "3.8") else "Py_BytesMain"
        libraries = ["libstdc++.so.6", f"$ORIGIN/../{recipe.python_library}", "libc.so.6"]
        (root / EMBEDDER).write_bytes(program(platform, loader, libraries, main))
        (root / EMBEDDER).chmod(0o755)


def program(platform: str, loader: str, libraries: list[str], main: str) -> bytes:
    """An ELF executable that passes its arguments to the function `main` in one of the libraries."""
    machine, relocation, start_up = _MACHINES[platform]
    strings, at = b"\0", {}
    for text in [loader, *libraries, "__libc_start_main", main]:
        at[text] = len(strings)
        strings += text.encode() + b"\0"
    # Two pages, far enough apart for any page size: the headers and the code, then the tables, which are written to.
    code, data = 0x200, 0x10000
    slots, symbols, relocations, hashes, dynamic, names = (
        data + offset for offset in (0, 0x10, 0x60, 0x90, 0xB0, 0x200)
    )
    tags = [(1, at[name]) for name in libraries]
    tags += [(4, _BASE + hashes), (5, _BASE + names), (6, _BASE + symbols), (7, _BASE + relocations)]
    tags += [(8, 48), (9, 24), (10, len(strings)), (11, 24), (21, 0), (0, 0)]
    segments = [
        (6, 4, 64, 6 * 56, 8),  # PHDR
        (3, 4, names + at[loader], len(loader) + 1, 1),  # INTERP
        (1, 5, 0, 0x300, data),  # LOAD
        (1, 6, data, names - data + len(strings), data),  # LOAD
        (2, 6, dynamic, 16 * len(tags), 8),  # DYNAMIC
        (0x6474E551, 6, 0, 0, 16),  # GNU_STACK, not executable
    ]
    parts = {
        0: b"\x7fELF\x02\x01\x01"
        + bytes(9)
        + struct.pack("<HHIQQQI6H", 2, machine, 1, _BASE + code, 64, 0, 0, 64, 56, 6, 64, 0, 0),
        64: b"".join(struct.pack("<IIQQQQQQ", k, f, o, _BASE + o, _BASE + o, n, n, a) for k, f, o, n, a in segments),
        code: start_up(code, slots),
        symbols + 24: b"".join(
            struct.pack("<IBBHQQ", at[name], 0x12, 0, 0, 0, 0) for name in ("__libc_start_main", main)
        ),
        relocations: b"".join(
            struct.pack("<QQq", _BASE + slots + 8 * i, (i + 1) << 32 | relocation, 0) for i in range(2)
        ),
        hashes: struct.pack("<6I", 1, 3, 0, 0, 0, 0),
        dynamic: b"".join(struct.pack("<qQ", *tag) for tag in tags),
        names: strings,
    }
    image = bytearray(names + len(strings))
    for offset, content in parts.items():
        image[offset : offset + len(content)] = content
    return bytes(image)
