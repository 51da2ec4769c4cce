"""The pattern language of the log rules, and the scan that applies it in linear time.

A pattern is the message as printed, in any letter case. `*` stands for a stretch of any text, and `{name}` for a
value of one of the kinds below. Any kind of quote matches any other, and a space at the end asks for the end of a word.
"""

import re
import string
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import islice

# No kind admits a character that means anything to a shell, so that values are safe in printed commands.
_VERSION = r"\d{1,9}(?:\.\d{1,9}){0,3}"
KINDS = {
    "version": _VERSION,
    "wanted": _VERSION,
    "python": r"[23]\.?\d{1,2}",
    "number": r"\d{1,9}",
    "library": r"(?<![\w+-])[\w+-]{1,60}(?:\.\d{1,4}){0,3}\.(?:dll|dylib|pyd|so(?:\.\d{1,4}){0,3})",
    "name": r"[a-z_][\w.-]{0,80}(?<![.-])",
    "symbol": r"[a-z_]\w{0,200}",
    "gfx": r"gfx[0-9a-f]{3,4}",
    "list": r"[\w ,.]{1,1500}",
}
_QUOTES = "'\"`\u2018\u2019\u201c\u201d"
_PIECES = re.compile(r"(\*|\{\w+\})")
_LOWER = bytes.maketrans(string.ascii_uppercase.encode(), string.ascii_lowercase.encode())
_NOT_LETTERS = bytes(byte for byte in range(256) if chr(byte) not in string.ascii_letters + "\n")
# A line break stays where the next line plainly starts a message of its own.
_WRAP = re.compile(r"\n(?!\d{4}-\d\d-\d\d |[IWEF]\d{4} |[IWEF] [\w/]+\.cc|[\w.]{0,80}(?:Error|Exception):|\n)")
_HITS_KEPT = 24
_EXACT_BLOCKS = 4
_SHAPES_KEPT = 200_000


@dataclass(frozen=True)
class Hit:
    values: dict[str, str]
    line: str
    place: tuple[int, int]


@dataclass
class Scan:
    hits: dict[str, list[Hit]] = field(default_factory=dict)  # by pattern; one for each set of values
    blank: bool = True


def _letters(text: str) -> bytes:
    return text.encode("utf-8", "replace").translate(_LOWER, _NOT_LETTERS)


@cache
def anchor(pattern: str) -> bytes:
    """Letters that every match holds, however it is wrapped."""
    return max((_letters(piece) for piece in _PIECES.split(pattern)[::2]), key=len)


@cache
def compiled(pattern: str) -> re.Pattern[str]:
    def literal(character: str) -> str:
        if character in _QUOTES:
            return rf"\\?[{_QUOTES}]"
        return r"\s{0,40}" if character == " " else r"[\\/]{1,2}" if character == "/" else re.escape(character)

    parts = [
        ".{0,400}?"
        if piece == "*"
        else f"(?P<{piece[1:-1]}>{KINDS[piece[1:-1]]})"
        if index % 2
        else "".join(map(literal, piece))
        for index, piece in enumerate(_PIECES.split(pattern.rstrip()))
    ]
    end = r"(?!\d)" if pattern[-1].isdigit() else r"(?!\w)" if pattern[-1] == " " else ""
    return re.compile("".join(parts) + end, re.IGNORECASE | re.ASCII)


def scan(blocks: Iterable[str], patterns: Sequence[str], result: Scan) -> None:
    """Fills `result` as it goes, so that it holds what was found if reading fails."""
    visits = dict.fromkeys(patterns, 0)
    seen: set[int] = set()
    index, block = 0, ""
    for index, block in enumerate(blocks):
        result.blank = result.blank and not block.strip()
        lines = _letters(block).split(b"\n")
        if index < _EXACT_BLOCKS:
            everything = fresh = b"".join(lines)
        else:
            # A long log repeats a few lines with other numbers. Anchors are looked for in one line of each shape,
            # and a pattern that keeps coming up is tried again only for a shape not met before.
            shapes = dict.fromkeys(lines)
            everything, fresh = b"".join(shapes), b"".join(line for line in shapes if hash(line) not in seen)
            seen.update(map(hash, islice(shapes, max(0, _SHAPES_KEPT - len(seen)))))
        due = [p for p, count in visits.items() if anchor(p) in (everything if count < _EXACT_BLOCKS else fresh)]
        for pattern in due:
            visits[pattern] += 1
        _search(block, index, due, result)
    if index >= _EXACT_BLOCKS:  # the end is where the fatal message usually is
        everything = _letters(block).replace(b"\n", b"")
        _search(block, index, [pattern for pattern in patterns if anchor(pattern) in everything], result)


def _search(block: str, index: int, patterns: list[str], result: Scan) -> None:
    unwrapped = None
    for pattern in patterns:
        kept = result.hits.get(pattern, [])
        if len(kept) >= (_HITS_KEPT if "{" in pattern else 1):
            continue
        unwrapped = _WRAP.sub("", block) if unwrapped is None else unwrapped
        plain, joined = (list(_hits(pattern, text, index)) for text in (block, unwrapped))
        for hit in joined if len(joined) > len(plain) else plain:
            if len(kept) < _HITS_KEPT and all(hit.values != other.values for other in kept):
                kept.append(hit)
                result.hits[pattern] = kept


def _hits(pattern: str, text: str, index: int) -> Iterator[Hit]:
    for match in islice(compiled(pattern).finditer(text), 200 if "{" in pattern else 1):
        before = text[max(0, match.start() - 160) : match.start()]
        after = text[match.end() : match.end() + 200]
        head, tail = before.rpartition("\n")[2], after.partition("\n")[0]
        # A word cut in two is dropped: half an address would get past the removal of credentials.
        head = "... " + head.partition(" ")[2] if len(head) == 160 else head
        tail = tail.rpartition(" ")[0] + " ..." if len(tail) == 200 else tail
        yield Hit(match.groupdict(), " ".join((head + match[0] + tail).split()), (index, match.start()))
