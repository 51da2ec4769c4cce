"""What a project tells people to install outside its requirements files: in READMEs, Dockerfiles and notebooks."""

import enum
import html
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import dropwhile, takewhile
from pathlib import Path
from urllib.parse import unquote

from packaging.requirements import InvalidRequirement, Requirement

from tfenv.errors import bad_input
from tfenv.projects.code.folders import is_dockerfile, is_readme
from tfenv.projects.code.repository import Code, script_text
from tfenv.util.credentials import redact
from tfenv.util.files import MB, decode, read_limited

_MOST_FILES = 200
_LONGEST_LINE = 4000

_WORD = re.compile(r"""(?:"[^"]*"|'[^']*'|[^\s;&|"'])+|[;&|]+""")
_SPACED_OPERATOR = re.compile(r"(?<=[\w\]]) ?([=<>~!]=) ?(?=\d)")
_BEFORE_A_COMMAND = re.compile(r"RUN|[!%]?(sudo|uv)|time|then|do|-\S+|\w+=.*|\(\S+\)|\S*[$>]|[!%]")
_PIP_INSTALL = re.compile(r"(?:\S+ -m (?:uv )?|[!%$]?(?:\S*[/\\])?)pip[\d.]*(?:\.exe)? (?:-\S+ )*install ")
# Source: `pip install --help` and `uv pip install --help`.
_TAKES_A_VALUE = re.compile(
    r"-[a-zA-Z]*[rcetifCbp]|--(requirements?|constraints?|editable|target|(extra-)?index(-url)?|default-index|find-links"
    r"|(no|only)-binary|platform|python(-version|-platform)?|implementation|abi|root|prefix|src|upgrade-strategy|group"
    r"|(install|global|build)-option|config-settings?|progress-bar|root-user-action|report|log|proxy|retries|extra"
    r"|(default-)?timeout|exists-action|trusted-host|(client-)?cert|cache-dir|use-feature|use-deprecated|build"
    r"|index-strategy|resolution|prerelease|exclude-newer|link-mode|torch-backend|overrides?|upgrade-package)"
)
_OWN_INDEX = re.compile(r"-[qUv]*[if]|--(extra-index|index|default-index|find-links|no-index)")
_SETS_AN_INDEX = re.compile(
    r"\b(PIP|UV)_\w*(INDEX|FIND_LINKS)|\bconfig .{0,20}set \w+\.((extra-)?index-url|find-links)"
)
_FILE = re.compile(r"(?i).*\.(txt|whl|zip|gz|tgz|bz2|py|toml|ya?ml|in)|requirements?")
_PLACEHOLDER = re.compile(
    r"(?i)x{3,}|(your|my|some)[_-].*|(package|module|librar(y|ie)|dependenc(y|ie)|pkg|lib)s?([_-]?(name|\d))?"
)
_PROSE = re.compile(r"(?i)an?|and|or|the|to|for|if|in|is|it|of|on|with|then|will|that|this|these|all|from|etc\.?|\(.*")
_IMAGE = re.compile(r"(?i)FROM (?:--\S+ )*(?:\S+/)?tensorflow/tensorflow:(\d+\.\d+\.\d+)")
_COLAB_RELEASE = re.compile(r"% ?tensorflow_version ([12])\b")

_FENCE = re.compile(r"[\s>]*(```|~~~)[^`]*$")
_INLINE_CODE = re.compile(r"`([^`]+)`|<(?:code|pre)>([^<]+)")
_BULLET = re.compile(r"^\s*(?:(?:[-*+>]|\d+[.)])\s+)*")
_BADGE = re.compile(r"https?://[^\s/]+/badge/([^\s/-]+)-([^\s/)\"'?]+)-[^\s)\"']*")
_ADDRESS_OR_TAG = re.compile(r"\b(?:https?://|www\.)[^\s)]*|\]\([^\s)]*\)|</?[a-zA-Z][^<>]*>")
_MENTION = re.compile(
    r"(?i)(?<![\w.])(?<!\w-)(?P<product>tensorflow|tf|keras|python)(?:[-_ ]?[gc]pu|\s?\([gc]pu\))?"
    r"(?P<gap>(?:[\s:|*_`(\[\],-]|version|ver\.){0,12})(?P<operator>[<>=~]=|[<>=≥≤])?[\s*`]{0,3}[vr]?"
    r"(?P<major>[0-3])(?:\.(?P<minor>\d\d?|x|\*)(?P<patch>\.(?:\d+|x|\*))?(?:-?(?:rc|a|b)\d)?)?(?![\w%]|[.,]\d)"
    r"(?:(?P<later>\+|[\s*`(,]{1,4}(?:or|and) (?:later|newer|higher|above|greater|up))"
    r"|\s?(?:-|~|to)\s?(?P=major)\.(?P<last>\d\d?)\b)?"
)
_ANY_PYTHON = ("python", "==3.*")  # which says nothing
_MAJORS = {"tensorflow": "012", "keras": "123", "python": "23"}


class Kind(enum.Enum):
    """The kind of file that gave a hint."""

    README = "readme"
    DOCKERFILE = "dockerfile"
    NOTEBOOK = "notebook"


@dataclass(frozen=True)
class Hint:
    text: str
    place: str
    kind: Kind


@dataclass(frozen=True)
class Instructions:
    installs: tuple[Hint, ...] = ()  # requirements with a name, for the user's usual index
    elsewhere: tuple[Hint, ...] = ()  # addresses, and requirements for another index, which no other may be asked for
    mentions: tuple[Hint, ...] = ()  # the versions of tensorflow, keras and python that a README names, as requirements


@dataclass(frozen=True)
class _Line:
    text: str
    place: str
    kind: Kind
    is_code: bool = True


def read_instructions(root: Path, code: Code) -> Instructions:
    """The hints in the project's READMEs, Dockerfiles and notebooks. A file that cannot be read gives none."""
    installs: list[Hint] = []
    elsewhere: list[Hint] = []
    mentions: list[Hint] = []
    with_own_index = set()  # the files that have set an index for all their later commands
    for line in _lines(root, code):
        file = line.place.partition(":")[0]
        if _SETS_AN_INDEX.search(line.text):
            with_own_index.add(file)
        found = list(_installed_by(line))
        for text, is_elsewhere in found:
            (elsewhere if is_elsewhere or file in with_own_index else installs).append(
                Hint(text, line.place, line.kind)
            )
        if image := _IMAGE.match(line.text):
            installs.append(Hint(f"tensorflow=={image[1]}", line.place, line.kind))
        if colab := _COLAB_RELEASE.match(line.text):
            installs.append(Hint(f"tensorflow=={colab[1]}.*", line.place, line.kind))
        if line.kind is Kind.README and not (found and line.is_code):
            mentions += [Hint(text, line.place, line.kind) for text in _versions_in(line.text)]
    return Instructions(*(tuple(dict.fromkeys(hints)) for hints in (installs, elsewhere, mentions)))


def script_metadata(path: Path) -> str | None:
    """The TOML of a script's `script` block, by the rules of PEP 723. Raises TfenvError if it has two."""
    try:
        lines = iter(script_text(path).split("\n"))
    except (OSError, ValueError):
        return None
    blocks = []
    for line in lines:
        if line.rstrip() == "# /// script":
            comments = [each[2:] for each in takewhile(lambda each: each == "#" or each.startswith("# "), lines)]
            ends = [number for number, each in enumerate(comments) if each.rstrip() == "///"]
            if ends:  # a block that is not closed is ignored, and the last end counts
                blocks.append("".join(f"{each}\n" for each in comments[: ends[-1]]))
    if len(blocks) > 1:
        cause = "It has more than one `# /// script` block."
        raise bad_input("bad-project-file", f"the metadata of {path} is unclear", cause, "Keep one of them.")
    return blocks[0] if blocks else None


def _lines(root: Path, code: Code) -> Iterator[_Line]:
    for path in [path for path in code.other_files if is_readme(path.name) or is_dockerfile(path.name)][:_MOST_FILES]:
        try:
            text = decode(read_limited(path, MB))
        except (OSError, ValueError):
            continue
        name = Path(os.path.relpath(path, root)).as_posix()
        yield from _readme_lines(name, text) if is_readme(path.name) else _dockerfile_lines(name, text)
    for place, text in code.commands:
        yield _Line(" ".join(text[:_LONGEST_LINE].split()), place, Kind.NOTEBOOK)


def _joined(lines: Iterable[tuple[int, str]]) -> Iterator[tuple[int, str, bool]]:
    """Each line with those that continue it: its number, its text with single spaces, and whether it was indented."""
    held: list[tuple[int, str]] = []
    for number, line in (*lines, (0, "")):
        held.append((number, line.rstrip().removesuffix("\\")))
        if not line.rstrip().endswith("\\"):
            text = " ".join(word for _, part in held for word in part.split())
            yield held[0][0], text[:_LONGEST_LINE], held[0][1].startswith(("    ", "\t"))
            held = []


def _dockerfile_lines(name: str, text: str) -> Iterator[_Line]:
    lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()[:1] not in ("", "#")]
    for number, line, _ in _joined(lines):
        if line.startswith("RUN ["):  # the command as a JSON list
            line = " ".join(re.findall(r'"[^"]*"', line))
        yield _Line(line, f"{name}:{number}", Kind.DOCKERFILE)


def _readme_lines(name: str, text: str) -> Iterator[_Line]:
    is_fenced = False
    for number, line, is_indented in _joined(enumerate(text.split("\n"), 1)):
        if _FENCE.match(line):
            is_fenced = not is_fenced
        elif line:
            is_code = is_fenced or (is_indented and "`" not in line)
            yield _Line(html.unescape(_BULLET.sub("", line)), f"{name}:{number}", Kind.README, is_code)


def _installed_by(line: _Line) -> Iterator[tuple[str, bool]]:
    """What the line's pip commands install, and whether each comes from somewhere other than the usual index."""
    if "install" not in line.text:
        return
    spans = [] if line.is_code else ["".join(groups) for groups in _INLINE_CODE.findall(line.text)]
    for text in spans or [line.text]:
        for command in _commands(text):
            words = list(dropwhile(_BEFORE_A_COMMAND.fullmatch, command))
            if start := _PIP_INSTALL.match(" ".join(words) + " "):
                arguments = words[start[0].count(" ") :]
                is_prose = not line.is_code and not spans and any(map(_reads_as_prose, arguments))
                if not is_prose and not any(map(_PLACEHOLDER.fullmatch, arguments)):
                    yield from _requirements(arguments)


def _commands(text: str) -> Iterator[list[str]]:
    """The words of each command in a shell line, without their quotes."""
    words: list[str] = []
    for word in takewhile(lambda word: not word.startswith("#"), _WORD.findall(_SPACED_OPERATOR.sub(r"\1", text))):
        if word[0] in ";&|":
            yield words
            words = []
        else:
            words.append(re.sub(r"""^"([^"]*)"$|^'([^']*)'$|["']""", lambda found: found[1] or found[2] or "", word))
    yield words


def _reads_as_prose(word: str) -> bool:
    return bool(_PROSE.fullmatch(word)) or (word[-1:] in ".:!?" and word[:1].isalpha())


def _requirements(arguments: list[str]) -> Iterator[tuple[str, bool]]:
    has_own_index = any(map(_OWN_INDEX.match, arguments))
    words = takewhile(lambda word: not _PROSE.fullmatch(word) and not re.match(r"\d?[<>]|\$\(|`", word), arguments)
    previous = ""
    for word, following in zip(words, [*arguments[1:], ""], strict=False):
        is_value = _TAKES_A_VALUE.fullmatch(previous) and not (previous in ("-e", "--editable") and "://" in word)
        previous = word
        if is_value or word.startswith("-") or re.search(r"[${}]", word):
            continue
        if "://" in word:
            yield redact(word), True
        elif not _FILE.fullmatch(word) and not word[:1].isdigit():
            with suppress(InvalidRequirement, RecursionError):
                requirement = Requirement(word.rstrip(","))
                if not requirement.url:
                    yield str(requirement), has_own_index or following == "@"


def _versions_in(line: str) -> Iterator[str]:
    text = _BADGE.sub(lambda badge: f" {unquote(badge[1])} {unquote(badge[2])} ".replace("_", " "), line)
    for found in _MENTION.finditer(_ADDRESS_OR_TAG.sub(" ", text)):
        product = found["product"].lower().replace("tf", "tensorflow")
        if (
            found["major"] in _MAJORS[product]
            and (specifier := _specifier(found))
            and (product, specifier) != _ANY_PYTHON
        ):
            yield product + specifier


def _specifier(found: re.Match[str]) -> str | None:
    """The versions that a mention means, to the minor release. A lone number after punctuation is not a version."""
    major, minor, operator = found["major"], found["minor"] or "", found["operator"] or ""
    if not minor and (major == "0" or (not operator and found["gap"].lower().strip(" *_") not in ("", "version"))):
        return None
    version = f"{major}.{int(minor)}" if minor.isdigit() else major
    if operator in (">=", ">", "≥") or found["later"]:
        return f">={version}"
    if operator == "<":
        return f"<{version}"
    if operator in ("<=", "≤"):
        return f"<{major}.{int(minor) + 1}" if minor.isdigit() else f"<{int(major) + 1}"
    if found["last"]:
        return f">={version},<{major}.{int(found['last']) + 1}"
    is_series = version == "2.0" and not found["patch"] and not operator  # as people write it for all of 2.x
    return f"=={major if is_series else version}.*"
