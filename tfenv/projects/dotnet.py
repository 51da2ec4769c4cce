"""Finds the binding, and its version, in whatever file of a .NET project is at hand."""

import os
import re
from pathlib import Path

from tfenv.dotnet.bindings import binding_table, find_binding
from tfenv.errors import TfenvError, bad_input
from tfenv.profiles import catalog
from tfenv.projects.msbuild import locate, read_project, read_xml
from tfenv.util.files import MB, JsonFile, read_text
from tfenv.util.versions import numbers
from tfenv.util.wording import listing

References = dict[str, list[str]]  # NuGet id in lower case: the versions, as written

PROJECT_ENDINGS = (".csproj", ".fsproj", ".vbproj")
_SOLUTION_ENDINGS = (".sln", ".slnx")
_LOOSE_FILES = ("packages.config", "project.assets.json", "obj/project.assets.json", "Directory.Packages.props")
_PROJECT_LIMIT = 5000
_PASS_IT = "Name it yourself:  --binding NAME==VERSION, as in  --binding tensorflow.net==0.150.0"


def binding_of(path: str | os.PathLike[str]) -> str:
    """NAME==VERSION, as --binding takes it."""
    references = read_references(Path(path))
    found = {
        name: versions
        for name, entry in binding_table().items()
        if (ids := [package.lower() for package in entry["packages"] if package.lower() in references])
        for versions in [[version for package in ids for version in references[package]] or [""]]
    }
    if "ml.net" in found:  # it brings its own TensorFlow.NET
        found.pop("tensorflow.net", None)
    if not found:
        raise _unclear(path, _why_none(references))
    choices = {f"{name}=={_pick(path, name, text)}" for name, versions in found.items() for text in versions}
    if len({(binding.name, binding.row.versions) for binding in map(find_binding, choices)}) > 1:
        raise _unclear(path, f"It references {listing(sorted(choices))}, which need different runtimes.")
    return max(choices, key=lambda choice: numbers(choice.partition("==")[2]))


def _unclear(path: str | os.PathLike[str], cause: str) -> TfenvError:
    return bad_input("binding-unclear", f"cannot tell which binding {os.fspath(path)} uses", cause, _PASS_IT)


def _why_none(references: References) -> str:
    for entry in binding_table().values():
        for package in entry.get("brought_by", ()):
            if package.lower() in references:
                return f"{package} brings in {entry['title']}; after `dotnet restore` its version can be read."
    return "It references none of " + listing((entry["packages"][0] for entry in binding_table().values()), "or") + "."


def _pick(path: str | os.PathLike[str], name: str, text: str) -> str:
    """The version that NuGet would restore: the lower end of a range, or the newest that a float admits."""
    if match := re.fullmatch(
        r"\[?\s*([0-9]+(?:\.[0-9]+){0,3})(-[\w.*-]*)?(?:\+[\w.-]+)?\s*(?:\]|,[^\])]*[\])])?", text
    ):
        return match[1] + (match[2] or "").partition("*")[0].rstrip("-.")
    if match := re.fullmatch(r"((?:[0-9]+\.){0,3})\*(?:-[\w.]*\*)?", text):
        rows = binding_table()[name]["rows"]
        starts = [start for row in rows for start in re.findall(r"(?:>=|==)([0-9.]*[0-9])", row["versions"])]
        admitted = [start for start in starts if (start + ".").startswith(match[1])]
        if match[1] and any(catalog.matches(match[1] + "0", row["versions"]) for row in rows):
            admitted.append(match[1] + "0")
        if admitted:
            return str(max(admitted, key=numbers))
    shown = (
        f"is {text!r}, which only a restore can settle: run `dotnet restore` and try again" if text else "is not given"
    )
    raise _unclear(path, f"The version of {binding_table()[name]['title']} {shown}.")


def read_references(path: Path) -> References:
    """The NuGet packages of a project file, a solution, a package list or a folder that holds one."""
    references: References = {}
    queue = _in_folder(path) if os.path.isdir(path) else [path]
    seen: set[Path] = set()
    while queue and len(seen) < _PROJECT_LIMIT:
        file = queue.pop()
        if file not in seen:
            seen.add(file)
            packages, more = _read(file)
            queue += more
            for name, versions in packages.items():
                references.setdefault(name, []).extend(versions)
    return references


def _in_folder(folder: Path) -> list[Path]:
    files = sorted(folder.iterdir())
    for endings in (PROJECT_ENDINGS, _SOLUTION_ENDINGS):
        if found := [file for file in files if file.suffix.lower() in endings]:
            return found
    if loose := next(filter(None, (locate(folder, name) for name in _LOOSE_FILES)), None):
        return [loose]
    raise _unclear(folder, "It holds no project file, solution, packages.config or project.assets.json.")


def projects_of(solution: Path) -> list[Path]:
    names = re.findall(r'"([^"\n]+\.(?:cs|fs|vb)proj)"', read_text(solution, "solution"), re.IGNORECASE)
    return list(filter(None, (locate(solution.parent, name) for name in names)))


def _read(file: Path) -> tuple[References, list[Path]]:
    """The file's own packages, and the projects that it points to."""
    ending = file.suffix.lower()
    if ending in _SOLUTION_ENDINGS:
        return {}, projects_of(file)
    if ending == ".json":
        return _restored(file), []
    if ending == ".config":
        packages = read_xml(file, "package list").iter("package")
        return {item.get("id", "").strip().lower(): [item.get("version", "").strip()] for item in packages}, []
    project = read_project(file)
    if ending not in PROJECT_ENDINGS and not project.references:  # a central list, with no project to narrow it
        project.references = {name: [] for name in project.central}
    written = project.packages()
    if assets := locate(file.parent, "obj/project.assets.json"):
        written = _with_restored(written, _restored(assets))
    return written, project.projects + list(filter(None, [locate(file.parent, "packages.config")]))


def _with_restored(written: References, restored: References) -> References:
    """The last restore settles floats and shows what came in indirectly; an exact version in the project is newer."""
    exact = {
        name: v for name, v in written.items() if v and all(re.fullmatch(r"\[?[0-9][\w.+-]*\]?", text) for text in v)
    }
    bindings = {package.lower() for entry in binding_table().values() for package in entry["packages"]}
    if bindings & written.keys():
        restored = {name: versions for name, versions in restored.items() if name in written or name not in bindings}
    return written | restored | exact


def _restored(file: Path) -> References:
    """project.assets.json, or an app's deps.json, which lists its packages the same way."""
    fix = "Run `dotnet restore`, or pass --binding NAME==VERSION."
    data = JsonFile(file, "project file", "project-damaged", fix).read(256 * MB)
    libraries = data.get("libraries") if isinstance(data, dict) else None
    pairs = (key.partition("/") for key in (libraries if isinstance(libraries, dict) else ()))
    return {name.lower(): [version] for name, _, version in pairs}
