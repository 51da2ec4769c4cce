"""uv's part of pyproject.toml: its workspace, sources, indexes, constraints and overrides."""

import contextlib
import glob
import os
import re
from dataclasses import dataclass, field, replace
from pathlib import Path

from packaging.utils import canonicalize_name
from poetry.core.version.markers import parse_marker

from tfenv.errors import TfenvError
from tfenv.projects.python.documents import Node, check_count, read_toml
from tfenv.projects.python.indexes import index_name
from tfenv.projects.python.lines import Line, folder_line, place_in, requirement_in
from tfenv.projects.python.reading import Reading
from tfenv.sources.tool_settings import read_uv_project
from tfenv.util.files import is_inside


@dataclass
class Workspace:
    """A project with the workspace that it belongs to, which may be the project alone."""

    project: Node  # its pyproject.toml
    top: Node  # the workspace's
    members: dict[str, Node]
    _followed: set[tuple[str, str, str]] = field(default_factory=set)  # each a member, an extra and a marker

    @staticmethod
    def of(project: Node) -> "Workspace":
        if project["tool"]["uv"]["workspace"].value is not None:
            return Workspace(project, project, _members(project))
        for folder in Path(os.path.abspath(project.path)).parents[1:]:
            with contextlib.suppress(TfenvError):  # a file that is not there, or that is no part of this project
                top = read_toml(folder / "pyproject.toml")
                members = _members(top)
                if any(os.path.samefile(member.path, project.path) for member in members.values()):
                    return Workspace(project, top, members)
                break
        return Workspace(project, project, {})

    def member_lines(self) -> list[Line]:
        """The lines of all the members, for a top folder that is no project of its own."""
        return [line for name in self.members for line in self._member(Line.named(name))]

    def with_sources(self, lines: list[Line], *, extra: str = "", group: str = "") -> list[Line]:
        """The project's lines, each from where its source says, with all that the members among them require."""
        self._followed = {(_name(self.project), "", "")}
        return self._from_sources(lines, self.project, extra, group)

    def add_settings(self, reading: Reading) -> None:
        """Adds the constraints, overrides, ties and indexes of [tool.uv] to the reading."""
        uv = self.top["tool"]["uv"]
        reading.constraints += requirements(uv["constraint-dependencies"])
        if day := re.match(r"\d{4}-\d\d-\d\d", str(uv["exclude-newer"].value)):  # and not a span, as in "7 days"
            reading.exclude_newer = day[0]
        reading.overrides += self.with_sources(requirements(uv["override-dependencies"]))
        reading.overrides += [never(line.name) for line in requirements(uv["exclude-dependencies"])]
        for name, source in self._sources(self.project).items():
            for choice in source.one_or_more():
                if choice["index"] and not (choice["extra"] or choice["group"]):
                    reading.ties.append(self._from_source(requirement_in(choice.path, name), choice)[0])
        for position, document in enumerate((self.project, self.top, *self.members.values())):
            settings = read_uv_project(document.path.parent)
            is_other_member = position > 1
            for index in settings.indexes:
                index = replace(index, explicit=index.explicit or is_other_member)
                if not any((each.name, each.url) == (index.name, index.url) for each in reading.options.indexes):
                    reading.options.indexes.append(index)
            if not is_other_member:
                reading.options.find_links += set(settings.find_links) - set(reading.options.find_links)
                reading.options.no_index |= settings.no_index
        reading.options.trusted_hosts += read_uv_project(self.top.path.parent).trusted_hosts
        if self.top is not self.project:
            reading.workspace = self.top.path.parent

    def _sources(self, document: Node) -> dict[str, Node]:
        """A member's own sources, on top of the workspace's."""
        tables = [each["tool"]["uv"]["sources"].entries() for each in (self.top, document)]
        return {canonicalize_name(name): source for table in tables for name, source in table.items()}

    def _from_sources(self, lines: list[Line], document: Node, extra: str = "", group: str = "") -> list[Line]:
        sources = self._sources(document)
        found = []
        for line in lines:
            if line.name == _name(document) and line.name in self.members:
                found += self._member(line)
                continue
            rest: Line | None = line
            for choice in sources[line.name].one_or_more() if line.name in sources else []:
                if rest and choice["extra"].text() in ("", extra) and choice["group"].text() in ("", group):
                    found += self._from_source(line, choice)
                    rest = rest.only_where(_inverse(choice["marker"])) if choice["marker"] else None
            found += filter(None, [rest])
        return found

    def _from_source(self, line: Line, source: Node) -> list[Line]:
        line = line.only_where(source["marker"].marker())
        if source["workspace"]:
            if line.name not in self.members:
                raise source.error("is no member of this workspace", "Add its folder to [tool.uv.workspace].")
            return self._member(line, editable=source["editable"].value is not False)
        if place := place_in(source, line.name):
            return [line.from_place(place)]
        if not source["index"]:
            raise source.error("names no source", "Give it `index`, `git`, `url`, `path` or `workspace`.")
        return [replace(line, index=index_name(source["index"].text()))]

    def _member(self, line: Line, *, editable: bool = True) -> list[Line]:
        """The member's folder, and what it requires. uv would otherwise bring folders that no lock of tfenv's names."""
        document = self.members[line.name]
        project = document["project"]
        lines = []
        for extra in ("", *line.extras):
            if {(line.name, extra, line.marker), (line.name, extra, "")} & self._followed:
                continue
            self._followed.add((line.name, extra, line.marker))
            check_count(document.path, len(self._followed) * 10)  # each step may add to a marker, and to the stack
            listed = project["optional-dependencies"][extra] if extra else project["dependencies"]
            needed = [each.only_where(line.marker) for each in requirements(listed)]
            if not extra and document["tool"]["uv"]["package"].value is not False:
                folder = folder_line(document.path.parent, ".", editable=editable, name=line.name)
                is_static = "dependencies" not in project["dynamic"].texts()
                lines.append(folder.with_parts(marker=line.marker, no_deps=is_static))
            lines += self._from_sources(needed, document, extra)
        return lines


def requirements(node: Node) -> list[Line]:
    return [requirement_in(node.path, text) for text in node.texts()]


def never(name: str) -> Line:
    """The override that leaves a package out, whoever requires it."""
    return Line.named(name, marker='sys_platform == "never"')


def _name(document: Node) -> str:
    return canonicalize_name(document["project"]["name"].text())


def _inverse(marker: Node) -> str:
    try:
        return str(parse_marker(marker.marker()).invert())
    except ValueError as problem:
        raise marker.error("is not a marker", "Write it like \"sys_platform == 'linux'\".") from problem


def _members(top: Node) -> dict[str, Node]:
    workspace = top["tool"]["uv"]["workspace"]

    def files(patterns: Node) -> set[str]:
        folder = glob.escape(os.path.abspath(top.path.parent))
        found = [
            glob.glob(os.path.join(folder, each, "pyproject.toml"), recursive=is_inside(each))
            for each in patterns.texts()
        ]
        return {os.path.normpath(file) for each in found for file in each}

    paths = sorted(files(workspace["members"]) - files(workspace["exclude"]))
    check_count(top.path, len(paths))
    documents = [*(read_toml(Path(path)) for path in paths), top] if workspace.value is not None else []
    return {_name(document): document for document in documents if _name(document)}
