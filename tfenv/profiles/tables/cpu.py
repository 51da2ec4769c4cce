"""The types of cpu.toml."""

from dataclasses import dataclass

from tfenv.host.platforms import Platform
from tfenv.profiles.model import Packages
from tfenv.profiles.tables.common import DistributionRule


@dataclass(frozen=True, kw_only=True)
class CondaBuild(Packages):
    platforms: tuple[Platform, ...]
    version: str
    python: str
    glibc: str


@dataclass(frozen=True, kw_only=True)
class UnsupportedPlatform:
    cause: str
    fix: str = ""


@dataclass(frozen=True, kw_only=True)
class CpuTable:
    distributions: tuple[DistributionRule, ...]
    flags: dict[str, tuple[str, ...]]  # by platform
    conda: tuple[CondaBuild, ...]
    unsupported: dict[str, UnsupportedPlatform]  # by platform
