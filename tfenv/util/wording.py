"""Sizes and lists as messages word them."""

from collections.abc import Iterable


def size(count: int) -> str:
    if count >= 1e9:
        return f"{count / 1e9:.1f} GB"
    if count >= 1e7:
        return f"{count / 1e6:.0f} MB"
    if count:
        return f"{max(count / 1e6, 0.1):.1f} MB"
    return "0.0 MB"


def listing(words: Iterable[str], last: str = "and") -> str:
    """The words as "a, b and c"."""
    items = list(words)
    if len(items) < 2:
        return "".join(items)
    return f"{', '.join(items[:-1])} {last} {items[-1]}"


def counted(count: int, noun: str) -> str:
    """The count with its noun, as "1 file" or "2 files"."""
    if count == 1:
        return f"1 {noun}"
    return f"{count} {noun}s"
