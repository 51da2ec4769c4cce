"""The types of directml.toml."""

from dataclasses import dataclass

from tfenv.profiles.model import Packages


@dataclass(frozen=True, kw_only=True)
class DirectmlBuild(Packages):
    version: str
    distribution: str
    reason: str


@dataclass(frozen=True, kw_only=True)
class DirectmlTable:
    integrated: str  # a pattern for adapters' names
    reason: str
    builds: tuple[DirectmlBuild, ...]
