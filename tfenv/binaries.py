"""What a shared library needs and where it looks, read from the file without loading it."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import takewhile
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
    from elftools.common.utils import parse_cstring_from_stream, struct_parse
    from elftools.elf.elffile import ELFFile

    tags: dict[str, list[str]] = {"needed": [], "soname": [], "runpath": [], "rpath": []}
    with path.open("rb") as file:
        elf = ELFFile(file)

        def text(offset: int) -> str:
            return os.fsdecode(parse_cstring_from_stream(file, offset) or b"")

        # pyelftools' own segment objects open every section, which takes half a second for TensorFlow.
        places = (elf["e_phoff"] + index * elf["e_phentsize"] for index in range(elf["e_phnum"]))
        segments = [struct_parse(elf.structs.Elf_Phdr, file, place) for place in places]
        interpreter = next((text(s["p_offset"]) for s in segments if s["p_type"] == "PT_INTERP"), None)
        entries = [
            struct_parse(elf.structs.Elf_Dyn, file, s["p_offset"] + offset)
            for s in segments
            if s["p_type"] == "PT_DYNAMIC"
            for offset in range(0, min(s["p_filesz"], 1 << 16), elf.structs.Elf_Dyn.sizeof())
        ]
        dynamic = [(str(entry["d_tag"])[3:].lower(), entry["d_val"]) for entry in entries]
        dynamic = list(takewhile(lambda entry: entry[0] != "null", dynamic))
        address = dict(dynamic).get("strtab", -1)
        for s in segments:
            if s["p_type"] == "PT_LOAD" and 0 <= address - s["p_vaddr"] < s["p_filesz"]:
                for name, value in (entry for entry in dynamic if entry[0] in tags):
                    tags[name].append(text(address - s["p_vaddr"] + s["p_offset"] + value))
    origin = str(path.absolute().parent)
    folders = ":".join(tags["runpath"] or tags["rpath"]).replace("${ORIGIN}", "$ORIGIN").split(":")
    runpath = dict.fromkeys(Path(entry.replace("$ORIGIN", origin)) for entry in folders if entry)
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
