"""--slim: drops what running a model never touches."""

import shutil
import struct
from pathlib import Path

from tfenv.storage.inventory import walk
from tfenv.util.files import MB
from tfenv.util.wording import size

# What is dropped, and where it lies below the runtime or below site-packages.
_IN_RUNTIME = {
    "manuals and build files": ("man", "share/man", "share/doc", "share/info", "share/terminfo", "lib/cmake"),
    "static libraries": ("lib/*.a",),
}
_IN_SITE = {
    "C++ headers and sources": ("tensorflow*/include", "tensorflow*/xla_aot_runtime_src", "nvidia/*/include"),
    "libclang": ("clang/native",),
    "static libraries": ("nvidia/*/lib/*.a", "nvidia/*/lib/x64"),
    "test suites": ("numpy/**/tests", "h5py/tests"),
}
_SECTION = struct.Struct("<IIQQQQIIQQ")


def slim(root: Path, site: Path, binaries: list[Path]) -> list[str]:
    """Returns a line for each kind of thing that was dropped."""
    dropped: dict[str, int] = {}
    if (root / "lib/terminfo").is_symlink():  # to a folder that goes
        (root / "lib/terminfo").unlink()
    for base, table in ((root, _IN_RUNTIME), (site, _IN_SITE)):
        for what, patterns in table.items():
            for path in [path for pattern in patterns for path in base.glob(pattern)]:
                dropped[what] = dropped.get(what, 0) + _remove(path)
    large = [
        Path(e.path) for name, e in walk(root) if ".so" in name and not e.is_symlink() and e.stat().st_size > 8 * MB
    ]
    # NVIDIA's licence allows its libraries to be passed on only unchanged.
    dropped["symbol tables"] = sum(
        strip(path) for path in {*binaries, *large} if "nvidia" not in path.parts and not path.name.startswith("libcu")
    )
    return [f"{what}: {size(count)}" for what, count in dropped.items() if count]


def _remove(path: Path) -> int:
    if path.is_symlink() or path.is_file():
        count = path.lstat().st_size
        path.unlink()
        return count
    if not path.is_dir():
        return 0
    count = sum(entry.stat(follow_symlinks=False).st_size for _, entry in walk(path))
    shutil.rmtree(path)
    return count


def strip(path: Path) -> int:
    """Cuts a 64-bit ELF file after its last loaded byte, keeping the section headers that linkers read."""
    with path.open("r+b") as file:
        header = file.read(64)
        if header[:6] != b"\x7fELF\x02\x01":
            return 0
        segments_at, sections_at = struct.unpack_from("<QQ", header, 32)
        segment_size, segment_count, _, section_count, names_index = struct.unpack_from("<5H", header, 54)
        file.seek(segments_at)
        spans = [struct.unpack_from("<8xQ16xQ", file.read(segment_size)) for _ in range(segment_count)]
        end = max(offset + length for offset, length in spans)
        file.seek(sections_at)
        sections = [list(_SECTION.unpack(file.read(64))) for _ in range(section_count)]
        before = file.seek(0, 2)
        if not sections or before - end < MB:
            return 0
        file.seek(sections[names_index][4])
        names = file.read(sections[names_index][5])
        for section in sections:
            if not section[2] & 2 and section[4] + section[5] > end:  # not SHF_ALLOC, and about to be cut
                section[1:] = (
                    [0] * 9 if section is not sections[names_index] else [3, 0, 0, end, len(names), 0, 0, 1, 0]
                )
        file.seek(end)
        file.write(names + bytes(-(end + len(names)) % 8))
        table = file.tell()
        file.write(b"".join(_SECTION.pack(*section) for section in sections))
        after = file.truncate()
        file.seek(40)
        file.write(struct.pack("<Q", table))
    return before - after
