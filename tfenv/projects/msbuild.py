"""The package references of an MSBuild project, read without running MSBuild."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree import ElementTree

from tfenv.errors import bad_input
from tfenv.util.files import read_text

_IMPORT_LIMIT = 200
_VALUE_LIMIT = 4096


@dataclass
class Project:
    """Names are in lower case. Conditions are not evaluated, so a name may have several values."""

    properties: dict[str, list[str]] = field(default_factory=dict)
    references: dict[str, list[str]] = field(default_factory=dict)
    central: dict[str, list[str]] = field(default_factory=dict)
    projects: list[Path] = field(default_factory=list)
    files: set[Path] = field(default_factory=set)

    def expand(self, text: str, depth: int = 0) -> list[str]:
        """Every value that the text may take. A property that is not defined stays as written."""
        match = re.search(r"\$\(\s*([\w.-]+)\s*\)", text)
        values = self.properties.get(match[1].lower()) if match else None
        if not match or not values or depth > 8 or len(text) > _VALUE_LIMIT:
            return [text.strip()]
        filled = [text[: match.start()] + value + text[match.end() :] for value in values[:3]]
        return list(dict.fromkeys(result for option in filled for result in self.expand(option, depth + 1)))

    def packages(self) -> dict[str, list[str]]:
        return {
            name: [value for text in versions or self.central.get(name, []) for value in self.expand(text)]
            for name, versions in self.references.items()
        }


def read_xml(path: Path, what: str) -> ElementTree.Element:
    """Tags and attribute names come back in lower case, without namespaces."""
    text = re.sub(r"^\s*<\?xml[^>]*\?>", "", read_text(path, what))
    try:
        if "<!ENTITY" in text:
            raise ElementTree.ParseError("it declares entities")
        root = ElementTree.fromstring(text)
    except (ElementTree.ParseError, ValueError) as problem:
        fix = "Mend the file, or leave it out and pass what it holds as flags (tfenv deploy --help)."
        raise bad_input(
            "xml-damaged", f"{path} is not a usable {what}", f"It is not plain XML: {problem}.", fix
        ) from problem
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
        element.attrib = {name.lower(): value for name, value in element.attrib.items()}
    return root


def locate(folder: Path, relative: str) -> Path | None:
    """Follows a path as Windows would: backslashes, and any letter case."""
    path = folder
    for part in Path(relative.strip().replace("\\", "/")).parts:
        if not os.path.exists(path / part):
            names = os.listdir(path) if os.path.isdir(path) and os.access(path, os.R_OK) else []
            part = next((name for name in names if name.lower() == part.lower()), "")
            if not part:
                return None
        path /= part
    return path.resolve() if path.is_file() else None


def nearest(folder: Path, name: str) -> Path | None:
    return next(filter(None, (locate(parent, name) for parent in (folder, *folder.parents))), None)


def read_project(path: Path) -> Project:
    project, path = Project(), path.resolve()
    project.properties["msbuildprojectdirectory"] = [str(path.parent)]
    before = [nearest(path.parent, name) for name in ("Directory.Build.props", "Directory.Packages.props")]
    for file in filter(None, [*before, path, nearest(path.parent, "Directory.Build.targets")]):
        _read_into(project, file)
    return project


def _read_into(project: Project, path: Path) -> None:
    if path in project.files or len(project.files) >= _IMPORT_LIMIT:
        return
    project.files.add(path)
    for element in read_xml(path, "project file").iter():
        if element.tag == "propertygroup":
            for setting in element:
                _set_property(project, setting, "condition" in element.attrib)
        elif element.tag in ("packagereference", "globalpackagereference", "packageversion"):
            _add_package(project, element)
        elif element.tag == "projectreference":
            project.projects += _files(project, path, element.get("include", ""))
        elif element.tag == "import":
            for file in _files(project, path, element.get("project", "")):
                _read_into(project, file)


def _set_property(project: Project, setting: ElementTree.Element, conditional: bool) -> None:
    known = project.properties.get(setting.tag, [])
    condition = setting.get("condition", "").lower().replace(" ", "")
    if known and condition == f"'$({setting.tag})'==''":  # a default for what is already set
        return
    project.properties[setting.tag] = [*(known if conditional or condition else []), (setting.text or "").strip()]


def _add_package(project: Project, element: ElementTree.Element) -> None:
    values = element.attrib | {child.tag: child.text or "" for child in element}
    version = values.get("versionoverride") or values.get("version")
    table = project.central if element.tag == "packageversion" else project.references
    for text in (values.get("include") or values.get("update") or "").split(";"):
        name = project.expand(text)[0].lower()
        if "include" in values:
            table.setdefault(name, []).extend([version] if version else [])
        elif name in table and version:
            table[name] = [version]
    for name in values.get("remove", "").lower().split(";"):
        table.pop(name.strip(), None)


def _files(project: Project, origin: Path, text: str) -> list[Path]:
    if above := re.search(r"GetPathOfFileAbove\(\s*'?([\w.]+)", text, re.IGNORECASE):
        return list(filter(None, [nearest(origin.parent.parent, above[1])]))
    text = re.sub(r"\$\(MSBuildThisFileDirectory\)[\\/]?", "", text, flags=re.IGNORECASE)
    return list(filter(None, (locate(origin.parent, option) for option in project.expand(text) if option)))
