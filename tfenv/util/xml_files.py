"""Finds and reads the XML files of MSBuild and NuGet, which pay no heed to letter case."""

import os
import re
from pathlib import Path
from xml.etree import ElementTree

from tfenv.errors import bad_input
from tfenv.findings import Command, Fix
from tfenv.util.files import list_folder, read_text


def read_xml(path: Path, what: str) -> ElementTree.Element:
    """The root element. Tags and attribute names come back in lower case, without namespaces."""
    try:
        root = _parse(read_text(path, what))
    except (ElementTree.ParseError, ValueError) as problem:
        fix: Fix = [
            "Mend the file, or leave it out and pass what it holds as flags.",
            Command.of("tfenv", "deploy", "--help", label="To list the flags"),
        ]
        cause = f"It is not plain XML: {problem}."
        raise bad_input("xml-damaged", f"{path} is not a usable {what}", cause, fix) from problem
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
        element.attrib = {name.lower(): value for name, value in element.attrib.items()}
    return root


def _parse(text: str) -> ElementTree.Element:
    if "<!ENTITY" in text:
        raise ElementTree.ParseError("it declares entities")
    without_declaration = re.sub(r"^\s*<\?xml[^>]*\?>", "", text)
    return ElementTree.fromstring(without_declaration)


def locate(folder: Path, relative: str) -> Path | None:
    """The file at a path that is read as Windows would read it: with backslashes, and in any letter case."""
    path = folder
    for part in Path(relative.strip().replace("\\", "/")).parts:
        child = _child(path, part)
        if child is None:
            return None
        path = child
    if not path.is_file():
        return None
    return path.resolve()


def _child(folder: Path, name: str) -> Path | None:
    if os.path.exists(folder / name):
        return folder / name
    for candidate in list_folder(folder):
        if candidate.lower() == name.lower():
            return folder / candidate
    return None
