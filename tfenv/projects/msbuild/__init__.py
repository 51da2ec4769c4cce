"""Evaluates MSBuild projects: with MSBuild where an SDK is installed, and otherwise with our own reader."""

from tfenv.projects.msbuild.reader import read_project

__all__ = ["read_project"]
