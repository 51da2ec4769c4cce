"""Adds what the project that --project names needs, be it a Python or a .NET one."""

import os
from dataclasses import replace
from pathlib import Path

from tfenv.findings import info
from tfenv.projects.dotnet import read_needs
from tfenv.projects.kinds import check_is_project, embedding_binding, is_python_project
from tfenv.projects.python.files import files_in
from tfenv.projects.requirements import Requirements
from tfenv.projects.settings import Settings


def with_project(path: Path, settings: Settings, listed: Requirements) -> tuple[Settings, Requirements, str | None]:
    """The settings and requirements with the project's needs, and the project's path if it is a Python one."""
    if is_python_project(path, settings.binding):
        return *_with_python_project(path, settings, listed), os.fspath(path)
    if settings.binding is None:
        return *_with_dotnet_project(path, settings, listed), None
    return settings, listed, None


def _with_python_project(path: Path, settings: Settings, listed: Requirements) -> tuple[Settings, Requirements]:
    # rattler and Poetry's parser take long to import, and a .NET project needs neither.
    from tfenv.projects.python.request import with_python_project

    settings = replace(settings, binding=settings.binding or embedding_binding(path))
    return with_python_project(path, settings, listed)


def _with_dotnet_project(path: Path, settings: Settings, listed: Requirements) -> tuple[Settings, Requirements]:
    check_is_project(path)
    needs = read_needs(path)
    settings = needs.applied_to(settings)
    listed = replace(listed, notes=[*listed.notes, *needs.findings])
    if files := files_in(path):
        title = f"{path} was read as a .NET project, and its Python project was left out"
        fix = f"For the Python one, name its file:  --project {files[0].path}"
        listed = replace(listed, notes=[*listed.notes, info("project-read", title, fix=fix)])
    return settings, listed
