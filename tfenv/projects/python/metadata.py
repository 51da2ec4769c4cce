"""What a package says of itself, in pyproject.toml, setup.cfg and setup.py together."""

import os
import re
from pathlib import Path

from packaging.utils import canonicalize_name

from tfenv.projects.code.instructions import script_metadata
from tfenv.projects.python.conda import read_pixi_table
from tfenv.projects.python.documents import Node, check_count, read_toml, toml_in
from tfenv.projects.python.file_kinds import is_for_development
from tfenv.projects.python.indexes import add_pdm_sources
from tfenv.projects.python.lines import Line, parse_line, requirement_in
from tfenv.projects.python.poetry import has_package, read_poetry
from tfenv.projects.python.reading import Reading
from tfenv.projects.python.setuptools import computed_requirements, read_listed_files, read_setup_cfg, read_setup_py
from tfenv.projects.python.uv import Workspace, never, requirements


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


def read_script_metadata(path: Path) -> Reading | None:
    """What a script says of itself in a PEP 723 block, which is a pyproject.toml without the [project] header."""
    text = script_metadata(path) if path.suffix.lower() == ".py" else None
    if text is None:
        return None
    block = toml_in(path, text)
    project = {
        "name": "",
        "dependencies": block["dependencies"].value,
        "requires-python": block["requires-python"].value,
    }
    return _read_pyproject(Node(path, {"project": project, "tool": block["tool"].value}))


def _is_built(pyproject: Node, name: str) -> bool:
    """Whether the project is a package. As in uv, a pyproject.toml with no build system describes an application."""
    tool = pyproject["tool"]
    if tool["poetry"] or "poetry" in pyproject["build-system"]["build-backend"].text():
        return has_package(tool["poetry"], pyproject.path.parent, name)
    return bool(pyproject["build-system"] or tool["uv"]["package"] or tool["setuptools"])


def _read_pyproject(document: Node) -> Reading:
    project = document["project"]
    tool = document["tool"]
    groups = document["dependency-groups"]
    workspace = Workspace.of(document)
    if not (project or tool["poetry"] or tool["pixi"] or workspace.members or tool["uv"]["default-groups"]):
        return Reading()  # it only configures other tools
    reading = Reading(files=[document.path], name=project["name"].text(), python=project["requires-python"].text())
    reading.packages = [_line(document.path, text) for text in project["dependencies"].texts()]
    if "dependencies" in project["dynamic"].texts():
        reading.add(read_listed_files(document.path.parent / name for name in _dynamic_files(tool)))
    reading.packages = workspace.with_sources(reading.packages) if project else workspace.member_lines()
    for extra, listed in project["optional-dependencies"].entries().items():
        lines = [line for line in map(parse_line, listed.texts()) if line.name]
        reading.extras[extra] = workspace.with_sources(lines, extra=extra)
    taken = _default_groups(tool["uv"]["default-groups"], groups)
    for group in taken:
        reading.packages += workspace.with_sources(_group(groups, group), group=group)
    others = [*groups.entries(), *tool["pdm"]["dev-dependencies"].entries()]
    reading.leave_out("a group for development", [group for group in others if group not in taken])
    if tool["poetry"]:
        reading.add(read_poetry(tool["poetry"], reading.packages))
    if tool["pixi"]:
        reading.add(read_pixi_table(tool["pixi"]))
    workspace.add_settings(reading)
    _add_pdm_settings(reading, tool["pdm"])
    reading.has_own_sources = (
        bool(workspace.members or reading.ties) and "dependencies" not in project["dynamic"].texts()
    )
    return reading


def _line(path: Path, text: str) -> Line:
    """A requirement in pyproject.toml, with PDM's and Hatch's words for the project's own folder filled in."""
    folder = Path(os.path.abspath(path.parent)).as_uri()
    return requirement_in(path, text.replace("file:///${PROJECT_ROOT}", folder).replace("{root:uri}", folder))


def _default_groups(chosen: Node, groups: Node) -> list[str]:
    """The groups that uv installs unasked, but for those whose names say that they are for development."""
    names = list(groups.entries()) if chosen.value == "all" else chosen.texts()
    return [name for name in names if not is_for_development(name)]


def _group(groups: Node, first: str) -> list[Line]:
    """A dependency group's lines, with those of the groups that it includes."""
    by_name = {canonicalize_name(name): group for name, group in groups.entries().items()}
    names = [canonicalize_name(first)]
    lines = []
    for name in names:
        if name not in by_name:
            raise groups.error(f"has no group {name[:100]}", "Add it, or correct the name.")
        for item in by_name[name].items():
            if not isinstance(item.value, dict):
                lines.append(_line(item.path, item.text()))
            elif (included := canonicalize_name(item["include-group"].text())) not in names:
                names.append(included)
    return lines


def _add_pdm_settings(reading: Reading, pdm: Node) -> None:
    add_pdm_sources(reading, pdm)
    for name, wanted in pdm["resolution"]["overrides"].entries().items():
        text = re.sub(r"^(?=\d)", "==", wanted.text())
        reading.overrides.append(requirement_in(pdm.path, f"{name} @ {text}" if "://" in text else name + text))
    reading.overrides += [never(line.name) for line in requirements(pdm["resolution"]["excludes"])]


def _dynamic_files(tool: Node) -> list[str]:
    """The requirements files from which setuptools, or Hatch's plugin, takes the dependencies."""
    files = tool["setuptools"]["dynamic"]["dependencies"]["file"]
    files = files or tool["hatch"]["metadata"]["hooks"]["requirements_txt"]["files"]
    return [file.text() for file in files.one_or_more()]
