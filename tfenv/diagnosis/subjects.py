"""Tells what a path is, and finds what there is to examine when none is given."""

import os
import re
import shutil
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Literal

from tfenv.diagnosis.inspectors.python_env import interpreter_in, sites_in
from tfenv.errors import bad_input
from tfenv.runtime.manifest import MANIFEST, deployment_dir

_KINDS = "Give a deployment, a Python environment or interpreter, a .NET project or its output folder."


@dataclass(frozen=True)
class Subject:
    kind: Literal["deployment", "python", "dotnet"]
    path: Path
    asked_for: bool = True


def identify(given: str | os.PathLike[str]) -> list[Subject]:
    """Raises TfenvError if there is nothing to examine."""
    name = os.fspath(given)
    if re.fullmatch(r"python[\d.]*(\.exe)?", name) and not os.path.lexists(name):
        name = shutil.which(name) or name
    if not os.path.lexists(name):
        raise bad_input("path-not-found", f"{name} does not exist", fix=_KINDS)
    # Links are not followed: a virtual environment's interpreter is one.
    path = Path(os.path.abspath(name))
    if subjects := (_in_folder(path) or _below(path)) if os.path.isdir(path) else _of_file(path):
        return subjects
    fix = _KINDS if os.path.isdir(path) else f"{_KINDS}\nFor a log:  tfenv doctor --log FILE"
    raise bad_input("path-not-recognised", f"{name} is nothing that tfenv can examine", fix=fix)


def surroundings() -> list[Subject]:
    """What the current folder holds, and the Python that a command typed here would get."""
    found = [Subject(s.kind, s.path, asked_for=False) for s in _in_folder(Path.cwd()) if not _is_system(s)]
    if os.path.lexists(deployment_dir(None) / MANIFEST):
        found.append(Subject("deployment", Path(os.path.abspath(deployment_dir(None))), asked_for=False))
    active = os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX")
    python = (active and interpreter_in(Path(active))) or shutil.which("python") or shutil.which("python3")
    # On a Windows with no Python, that name only opens the Store.
    if python and not ("WindowsApps" in str(python) and not list(Path(python).parent.glob("PythonSoftware*"))):
        found.append(Subject("python", Path(os.path.abspath(python)), asked_for=False))
    return list(dict.fromkeys(found))


def _below(folder: Path) -> list[Subject]:
    """The projects of a repository, or the output folders below bin."""
    from tfenv.diagnosis.inspectors.dotnet_app import is_output, sources_in

    nearby = (path for depth in ("*", "*/*") for path in islice(folder.glob(depth), 2000) if os.path.isdir(path))
    places = [place for path in nearby for place in sources_in(path) or ([path] if is_output(path) else [])]
    return [
        Subject("dotnet", place, asked_for=False) for place in sorted(places) if place.suffix not in (".sln", ".slnx")
    ]


def _is_system(subject: Subject) -> bool:
    return subject.kind == "python" and subject.path.parent.parent in (Path("/"), Path("/usr"))


def _of_file(path: Path) -> list[Subject]:
    name = path.name.lower()
    if name == MANIFEST:
        return [Subject("deployment", path.parent)]
    if re.fullmatch(r"(python|pypy)[\d.]*[mtw]?(\.exe)?", name):
        return [Subject("python", path)]
    from tfenv.projects.dotnet import PROJECT_ENDINGS, projects_of

    if name.endswith((".sln", ".slnx")):
        return [Subject("dotnet", project, asked_for=False) for project in projects_of(path)]
    if name.endswith((*PROJECT_ENDINGS, "packages.config", "project.assets.json")):
        return [Subject("dotnet", path)]
    if name.endswith((".dll", ".exe", ".so", ".dylib", ".deps.json")) or os.path.exists(f"{path}.deps.json"):
        return [Subject("dotnet", path.parent)]
    return []


def _in_folder(folder: Path) -> list[Subject]:
    if os.path.lexists(folder / MANIFEST):
        return [Subject("deployment", folder)]
    if interpreter_in(folder) or sites_in(folder):
        return [Subject("python", interpreter_in(folder) or folder)]
    from tfenv.diagnosis.inspectors.dotnet_app import is_output, sources_in

    found = [subject for source in sources_in(folder) for subject in _of_file(source)]
    if not found and (is_output(folder) or any(folder.glob("runtimes/*/native/*tensorflow*"))):
        found.append(Subject("dotnet", folder))
    if os.path.lexists(folder / "tf-runtime" / MANIFEST):
        found.append(Subject("deployment", folder / "tf-runtime"))
    pythons = filter(None, (interpreter_in(folder / name) for name in (".venv", "venv")))
    return [*found, *(Subject("python", python, asked_for=not found) for python in pythons)]
