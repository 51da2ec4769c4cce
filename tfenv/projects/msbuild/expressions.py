"""Expands $(Property) and property functions. Values stay escaped, as in MSBuild, until they are used."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from tfenv.dotnet.escaping import escape
from tfenv.projects.msbuild.functions import STRING_METHODS, Function, static_functions
from tfenv.projects.msbuild.model import Unknown

QUOTES = "'\"`"
_LONGEST = 4096  # properties that double each other would otherwise fill the memory
_DEEPEST = 20
_PROPERTY = re.compile(r"[A-Za-z_][\w-]*")
_STATIC = re.compile(r"\[([\w.]+)\]::(\w+)\s*")
_METHOD = re.compile(r"\s*\.(\w+)\s*")
# What MSBuild and the SDK define is not empty merely because the project's own files do not set it.
_OF_THE_SDK = re.compile(
    r"msbuild(?!treat|warnings).*|net(core)?sdk.*|bundled.*|microsoft.*|using.*sdk.*|visualstudioversion|language"
    r"|defaultlanguage.*|target(framework|platform)moniker|target(dir|name|path|ext|filename)|outdir|outputpath"
    r"|(base)?intermediateoutputpath|baseoutputpath|project(dir|name|path)|nugetpackageroot|defineconstants|pkg.*_.*"
)


def closing(text: str, opening: int) -> int:
    """Where the parenthesis or the quote at `opening` ends."""
    awaited = [_partner(text[opening])]
    for index in range(opening + 1, len(text)):
        character = text[index]
        if character == awaited[-1]:
            awaited.pop()
        elif text.startswith("$(", index - 1) or (awaited[-1] == ")" and character in f"({QUOTES}"):
            awaited.append(_partner(character))
        if not awaited:
            return index
        if len(awaited) > _DEEPEST:
            break
    raise Unknown(text[:100])


def _partner(opening: str) -> str:
    return opening.replace("(", ")")


@dataclass(frozen=True)
class Scope:
    """The properties as one file of a project sees them."""

    properties: dict[str, str | Unknown]
    project: Path
    file: Path

    def value(self, text: str) -> str:
        """The text as it is finally meant. Raises Unknown."""
        return unquote(self.expand(text))

    def expand(self, text: str) -> str:
        if len(text) > _LONGEST:
            raise Unknown(f"a value of over {_LONGEST:,} characters")
        expanded = ""
        while (start := text.find("$(")) >= 0:
            end = closing(text, start + 1)
            expanded += text[:start] + self._evaluate(text[start + 2 : end].strip())
            text = text[end + 1 :]
            if len(expanded) > _LONGEST:
                raise Unknown(f"a value of over {_LONGEST:,} characters")
        return expanded + text

    def _property(self, name: str) -> str:
        of_this_file = {
            "msbuildthisfile": self.file.name,
            "msbuildthisfilename": self.file.stem,
            "msbuildthisfilefullpath": str(self.file),
            "msbuildthisfiledirectory": os.path.join(self.file.parent, ""),
        }
        key = name.lower()
        if key in of_this_file:
            return escape(of_this_file[key])
        if key not in self.properties and _OF_THE_SDK.fullmatch(key):
            raise Unknown(f"$({name})")
        value = self.properties.get(key, "")
        if isinstance(value, Unknown):
            raise Unknown(*value.args)
        return value

    def _evaluate(self, body: str) -> str:
        """The value of what stands between $( and )."""
        if _PROPERTY.fullmatch(body):
            return self._property(body)
        unknown = Unknown(f"$({body[:200]})")
        if static := _STATIC.match(body):
            function = static_functions(self.project, self.file).get(f"{static[1]}::{static[2]}".lower())
            value, rest = self._call(function, [], body[static.end() :], unknown)
        elif name := _PROPERTY.match(body):
            value, rest = unquote(self._property(name[0])), body[name.end() :]
        else:
            raise unknown
        while method := _METHOD.match(rest):
            value, rest = self._call(STRING_METHODS.get(method[1].lower()), [value], rest[method.end() :], unknown)
        if rest.strip():
            raise unknown
        return escape(value)

    def _call(self, function: Function | None, arguments: list[str], rest: str, unknown: Unknown) -> tuple[str, str]:
        """Calls it with the further arguments that `rest` starts with. Returns the result and the text after them."""
        if function is None:
            raise unknown
        if rest.startswith("("):
            end = closing(rest, 0)
            arguments = [*arguments, *map(self.value, _arguments(rest[1:end]))]
            rest = rest[end + 1 :]
        try:
            result = str(function(*arguments))
        except (TypeError, ValueError, OSError) as problem:  # an overload that is not known here
            raise unknown from problem
        if len(result) > _LONGEST:
            raise unknown
        return result, rest


def _arguments(text: str) -> Iterator[str]:
    if not text.strip():
        return
    start = index = 0
    while index <= len(text):
        if index == len(text) or text[index] == ",":
            yield _without_quotes(text[start:index].strip())
            start = index + 1
        elif text[index] in f"({QUOTES}":
            index = closing(text, index)
        index += 1


def _without_quotes(text: str) -> str:
    if text and text[0] in QUOTES:
        return text[1:-1]
    return text
