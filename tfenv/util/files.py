"""Reading files as people save them, within limits, and writing files in one step."""

import codecs
import json
import os
from itertools import islice
from pathlib import Path
from typing import TypeVar

from tfenv.errors import TfenvError, bad_input
from tfenv.util.records import ShapeError, load

T = TypeVar("T")
MB = 1 << 20
TEXT_LIMIT = 16 * MB

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def encoding_of(head: bytes) -> str:
    """From the byte order mark, or from where the NULs of unmarked UTF-16 fall."""
    for mark, encoding in _MARKS:
        if head.startswith(mark):
            return encoding
    head = head[:4096]
    even, odd = head[0::2].count(0), head[1::2].count(0)
    if max(even, odd) * 4 > len(head):
        return "utf-16-le" if odd >= even else "utf-16-be"
    return "utf-8"


def decode(data: bytes) -> str:
    encoding = encoding_of(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError:
        text = data.decode("cp1252" if encoding == "utf-8" else encoding, errors="replace")
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def read_text(path: Path, what: str, limit: int = TEXT_LIMIT) -> str:
    """`what` names the kind of file in errors, such as "target file"."""
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except (OSError, ValueError) as problem:
        cause = f"{getattr(problem, 'strerror', None) or problem}."
        raise bad_input("file-unreadable", f"cannot read the {what} {path}", cause, "Check the path.") from problem
    if len(data) > limit:
        cause = f"It is over {limit // MB} MB, far more than any real {what}."
        raise bad_input("file-too-large", f"{path} is too large", cause, "Check that it is the file you meant.")
    return decode(data)


def read_optional(path: str | Path) -> str | None:
    """A small system or settings file, or None where it cannot be read."""
    try:
        with open(path, "rb") as file:
            # The kernel refuses one large read of a file in /proc/sys.
            return decode(b"".join(islice(iter(lambda: file.read(1 << 16), b""), TEXT_LIMIT >> 16)))
    except (OSError, ValueError):
        return None


def damaged(path: Path, what: str, cause: str, fix: str) -> TfenvError:
    return bad_input(f"{what.split()[0]}-damaged", f"{path} is not a usable {what}", cause, fix)


def read_json(path: Path, what: str, fix: str, limit: int = TEXT_LIMIT) -> object:
    try:
        return json.loads(read_text(path, what, limit))
    except (ValueError, RecursionError) as problem:
        raise damaged(path, what, f"It is not valid JSON: {problem}.", fix) from problem


def to_record(kind: type[T], data: object, path: Path, what: str, fix: str, schema: int = 1) -> T:
    """Refuses a format version above `schema` before looking at anything else."""
    found = data.get("schema") if isinstance(data, dict) else None
    if isinstance(found, int) and found > schema:
        cause = f"Its format is version {found}; this tfenv reads up to version {schema}."
        raise bad_input(f"{what.split()[0]}-too-new", f"{path} was written by a newer tfenv", cause, "Upgrade tfenv.")
    try:
        return load(kind, data)
    except ShapeError as problem:
        raise damaged(path, what, f"{problem}.", fix) from problem


def write_atomic(path: Path, text: str, scratch: Path | None = None) -> bool:
    """Readers see the old text or the new, whatever interrupts. False for an unchanged file, which is left alone."""
    data = text.encode("utf-8", "surrogateescape")
    if path.is_file() and path.stat().st_size == len(data) and path.read_bytes() == data:
        return False
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = (scratch or path.parent) / f".{path.name}.{os.getpid()}.tmp"
    try:
        with draft.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)
    return True


def to_json(data: object) -> str:
    return json.dumps(data, indent=2) + "\n"


def digest_of(data: object) -> str:
    """The SHA-256 of plain JSON data."""
    import hashlib

    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()


def sha256_of(path: str | Path) -> str:
    import hashlib  # loads OpenSSL, which a start-up check does not need

    digest = hashlib.sha256()
    with open(path, "rb", buffering=0) as file:
        while block := file.read(1 << 16):  # a larger buffer would be mapped and unmapped for each small file
            digest.update(block)
    return digest.hexdigest()
