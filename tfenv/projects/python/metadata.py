"""What a package says of itself, in pyproject.toml, setup.cfg and setup.py together."""

import os
from pathlib import Path

from packaging.utils import canonicalize_name

from tfenv.projects.python.documents import Node, check_count, read_toml
from tfenv.projects.python.indexes import add_indexes
from tfenv.projects.python.lines import Line, all_of, folder_line, git_address, line_text, parse_line, requirement_in
from tfenv.projects.python.poetry import has_package, read_poetry
from tfenv.projects.python.reading import Reading
from tfenv.projects.python.setuptools import computed_requirements, read_files, read_setup_cfg, read_setup_py


def read_metadata(root: Path) -> Reading:
    reading = Reading()
    pyproject = Node(root / "pyproject.toml", None)
    if os.path.isfile(pyproject.path):
        pyproject = read_toml(pyproject.path)
        reading = _read_pyproject(pyproject)
    is_dynamic = "dependencies" in pyproject["project"]["dynamic"].texts()
    is_final = bool(reading.packages) and not is_dynamic
    for name, read in (("setup.cfg", read_setup_cfg), ("setup.py", read_setup_py)):
        if not os.path.isfile(root / name):
            continue
        older = read(root / name)
        if is_final:
            older = Reading(is_package=older.is_package)
        reading.add(older)
    check_count(root, len(reading.packages))
    if is_dynamic and not reading.packages and not reading.findings:
        reading.findings.append(computed_requirements(pyproject.path))
    if reading.name and _is_built(pyproject, reading.name):
        reading.is_package = True
    if pyproject["tool"]["uv"]["package"].value is False:
        reading.is_package = False
    return reading


def _is_built(pyproject: Node, name: str) -> bool:
    """A pyproject.toml with no build system describes an application, as uv has it."""
    tool = pyproject["tool"]
    if tool["poetry"] or "poetry" in pyproject["build-system"]["build-backend"].text():
        return has_package(tool["poetry"], pyproject.path.parent, name)
    return bool(pyproject["build-system"] or tool["uv"]["package"] or tool["setuptools"])


def _read_pyproject(document: Node) -> Reading:
    project = document["project"]
    tool = document["tool"]
    if not project and not tool["poetry"]:
        return Reading()  # it only configures other tools
    reading = Reading(files=[document.path], name=project["name"].text(), python=project["requires-python"].text())
    reading.packages = _requirements(project["dependencies"])
    for extra, lines in project["optional-dependencies"].entries().items():
        reading.extras[extra] = [line for line in map(parse_line, lines.texts()) if line.name]
    if "dependencies" in project["dynamic"].texts():
        reading.add(read_files(document.path.parent / name for name in _dynamic_files(tool)))
    if tool["poetry"]:
        reading.add(read_poetry(tool["poetry"]))
    reading.leave_out("a group for development", document["dependency-groups"].entries())
    _apply_uv(reading, tool["uv"])
    return reading


def _requirements(node: Node) -> list[Line]:
    return [requirement_in(node.path, text) for text in node.texts()]


def _dynamic_files(tool: Node) -> list[str]:
    """The requirements files from which setuptools, or Hatch's plugin, takes the dependencies."""
    files = tool["setuptools"]["dynamic"]["dependencies"]["file"]
    files = files or tool["hatch"]["metadata"]["hooks"]["requirements_txt"]["files"]
    if isinstance(files.value, str):
        return [files.text()]
    return files.texts()


def _apply_uv(reading: Reading, uv: Node) -> None:
    reading.constraints += _requirements(uv["constraint-dependencies"])
    reading.leave_out("an override of uv's, which tfenv cannot apply", _requirements(uv["override-dependencies"]))
    add_indexes(reading, uv["index"])
    sources = {canonicalize_name(name): source for name, source in uv["sources"].entries().items()}
    members = uv["workspace"]["members"].texts()
    lines = []
    for line in reading.packages:
        source = sources.get(canonicalize_name(line.name))
        if source and isinstance(source.value, list):
            lines += [_from_source(line, choice, members) for choice in source.items()]
        elif source:
            lines.append(_from_source(line, source, members))
        else:
            lines.append(line)
    reading.packages = lines


def _from_source(line: Line, source: Node, members: list[str]) -> Line:
    root = source.path.parent
    if source["workspace"]:
        return folder_line(root, _member(line.name, source, members), editable=True)
    if source["path"]:
        return folder_line(root, source["path"].text(), editable=bool(source["editable"]))
    url = source["url"].text()
    if source["git"]:
        revision = source["rev"] or source["tag"] or source["branch"]
        url = git_address(source["git"].text(), revision.text(), source["subdirectory"].text())
    if not url:
        return line
    marker = all_of(line.marker, source["marker"].text())
    return requirement_in(source.path, line_text(line.name, line.extras, marker=marker, url=url))


def _member(name: str, source: Node, members: list[str]) -> str:
    """The folder of a workspace's member."""
    for pattern in members:
        if os.path.isabs(pattern) or "**" in pattern:
            continue
        for file in sorted(source.path.parent.glob(f"./{pattern}/pyproject.toml")):
            if canonicalize_name(read_toml(file)["project"]["name"].text()) == name:
                return os.path.abspath(file.parent)
    raise source.error("is no member of this workspace", "Name the workspace's top folder with --project.")
