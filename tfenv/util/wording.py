"""Small pieces of text that messages share: commands to paste, sizes, times, lists, and text without credentials."""

import os
import re
import shlex
import time
from collections.abc import Iterable

_USER_INFO = re.compile(r"(?<=://)[^/\s]{1,2048}@")
_TOKEN_PATH = re.compile(r"(?<=/t/)[\w-]{8,}")
_QUERY = re.compile(r"(https?://[^\s?\"'`]{1,2048}\?)[^\s\"'`)]+")


def redact(text: str) -> str:
    """Hides the three places where an address carries a secret: user:password@, conda's /t/TOKEN, and the query."""
    return _QUERY.sub(r"\1****", _TOKEN_PATH.sub("****", _USER_INFO.sub("****@", text)))


def command(*words: str | os.PathLike[str], windows: bool = os.name == "nt") -> str:
    """A command line to paste, quoted for sh or for PowerShell."""
    quote = _powershell_word if windows else shlex.quote
    return " ".join(quote(os.fspath(word)) for word in words)


def powershell_string(text: str) -> str:
    # PowerShell also ends a string at typographic single quotes.
    return "'" + re.sub("(['\u2018-\u201b])", r"\1\1", text) + "'"


def _powershell_word(word: str) -> str:
    if re.fullmatch(r"[\w.:\\/=+-]+", word):
        return word
    # Double quotes suit cmd as well, and are safe while nothing inside them expands.
    return powershell_string(word) if re.search('[$`"%\u201c-\u201e]', word) else f'"{word}"'


def size(count: int) -> str:
    return (
        f"{count / 1e9:.1f} GB" if count >= 1e9 else f"{max(count / 1e6, 0.1 if count else 0):.{int(count < 1e7)}f} MB"
    )


def moment(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(seconds))


def listing(words: Iterable[str], last: str = "and") -> str:
    items = list(words)
    return f"{', '.join(items[:-1])} {last} {items[-1]}" if len(items) > 1 else "".join(items)
