"""Streams a log as people save them, in blocks of clean text."""

import codecs
import json
import re
from collections.abc import Iterator
from typing import IO

from tfenv.errors import TfenvError, bad_input
from tfenv.util.files import MB

BLOCK = MB
_OVERLAP = 2000  # a message that straddles two blocks is whole in the second
_LINE_READ = 4 * MB  # of a longer line, only the start and the end are looked at
_LINE_LIMIT = 256 * MB
_SIGNATURES = (b"\x7fELF", b"MZ\x90", b"\x1f\x8b", b"PK\x03\x04", b"\x89PNG", b"\xff\xd8\xff", b"%PDF", b"\xfd7zXZ")
_CONTROL = re.compile(r"[\x01-\x06\x0e-\x1a\x1c-\x1f]")
_ESCAPE = re.compile(r"\x1b(?:\[[0-9;?]{0,40}[A-Za-z]|\][^\x07\x1b\n]{0,300}(?:\x07|\x1b\\))")
# What CI systems, BuildKit, Compose and mail programs put before every line, wrapped ones too.
_PREFIX = re.compile(
    r"\n(?:\[?\d{4}-\d\d-\d\dT[\d:.+-]{8,30}Z?\]? (?:std(?:out|err) [FP] )?|\[\d\d:\d\d:\d\d[\d.]{0,10}\]:? "
    r"|#\d{1,4} \d{1,6}\.\d{1,4} |[\w.-]{1,40}[-_]\d{1,3} {1,20}\| |> ){1,3}"
)
_SPELLINGS = (
    ("\0", ""),  # PowerShell's >> appends UTF-16 to a file of any encoding
    ("\r\n", "\n"),
    ("\r", "\n"),
    ("\b", "\n"),
    ("\\u001b", "\x1b"),
    ("\\u0027", "'"),
    ("&#39;", "'"),
    ("&#x27;", "'"),
    ("&quot;", '"'),
    ("\xa0", " "),
    ("\ufeff", ""),
)


class EndlessLine(Exception):
    """Reading stopped inside a line that no program would write."""


def blocks(stream: IO[bytes], name: str) -> Iterator[str]:
    """Overlapping blocks, in bounded memory. Raises TfenvError for a binary file."""
    data = stream.read(BLOCK)
    encoding = json.detect_encoding(data)
    _refuse_binary(data[:8192], encoding, name)
    decoder = codecs.getincrementaldecoder(encoding)(errors="replace")
    carried, unbroken = "\n", 0
    while data:
        try:
            text = decoder.decode(data)
        except UnicodeError as problem:
            raise _binary(name) from problem
        unbroken = 0 if "\n" in text or "\r" in text or "\b" in text else unbroken + len(data)
        if unbroken > _LINE_LIMIT:
            raise EndlessLine
        data = stream.read(BLOCK)
        text = carried + text
        # The end of a block may be half a line, which could be read as another version number.
        end = text.rfind("\n", -_OVERLAP) if data else -1
        if unbroken <= _LINE_READ or not data:
            yield clean(text[:end] if end > 0 else text)
        start = text.find("\n", -2 * _OVERLAP, -_OVERLAP)
        carried = text[start:] if start >= 0 else text[-2 * _OVERLAP :]


def clean(text: str) -> str:
    for odd, plain in _SPELLINGS:
        if odd[0] in text:
            text = text.replace(odd, plain)
    if "\x1b" in text:
        text = _ESCAPE.sub("", text)
    return _PREFIX.sub("\n", text)


def _refuse_binary(head: bytes, encoding: str, name: str) -> None:
    try:
        text = head.decode(encoding, "replace").replace("\0", "")
    except UnicodeError as problem:
        raise _binary(name) from problem
    odd = len(_CONTROL.findall(text))
    if head.startswith(_SIGNATURES) or (head and not text and not any(head)) or odd > 3 + len(text) // 50:
        raise _binary(name)


def _binary(name: str) -> TfenvError:
    fix = "Unpack it if it is compressed. Or save the program's output as text:  PROGRAM > log.txt 2>&1"
    return bad_input("log-not-text", f"{name} is not a text log", "It holds binary data.", fix)
