"""Reads the data files of this package."""

import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from tfenv.host.platforms import Platform
from tfenv.host.requirements import Requirements
from tfenv.profiles.model import Packages

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

Row = dict[str, Any]
_specifiers = cache(SpecifierSet)


@dataclass(frozen=True)
class Wheel:
    """The wheels of one release for one platform."""

    distribution: str
    version: str
    platform: str
    pythons: tuple[str, ...]
    floor: str | None  # the oldest glibc or macOS

    def requirements(self) -> Requirements:
        return Requirements(
            platform=Platform(self.platform),
            glibc=self.floor if self.platform.startswith("linux") else None,
            macos=self.floor if self.platform.startswith("osx") else None,
            cpu_flags=tuple(table("cpu")["flags"].get(self.platform, ())),
        )


def parse_toml(text: str) -> Row:
    return tomllib.loads(text)


@cache
def table(name: str, folder: Path = Path(__file__).parent) -> Row:
    return parse_toml((folder / f"{name}.toml").read_text(encoding="utf-8"))


@cache
def matches(version: str, specifier: str) -> bool:
    return not specifier or _specifiers(specifier).contains(version, prereleases=True)


def rows_for(rows: list[Row], version: str, platform: str | None = None) -> list[Row]:
    """The rows whose `tensorflow` and `platforms`, where they have them, take in this release."""
    return [
        row
        for row in rows
        if matches(version, row.get("tensorflow", ""))
        and (platform is None or platform in row.get("platforms", [platform]))
    ]


@cache
def wheels(distribution: str, platform: str) -> tuple[Wheel, ...]:
    """Newest first."""
    found = [
        Wheel(distribution, version, platform, tuple(entry[0].split()), entry[1] if entry[1:] else None)
        for version, platforms in table("releases")[distribution].items()
        if (entry := platforms.get(platform))
    ]
    return tuple(sorted(found, key=lambda wheel: Version(wheel.version), reverse=True))


def wheels_by_rule(rules: list[Row], platform: str) -> list[Wheel]:
    """For each release, newest first, the wheels of each rule that names a distribution for it, in the rules' order."""
    found = [
        wheel
        for rule in rules
        if platform in rule.get("platforms", [platform])
        for wheel in wheels(rule["distribution"], platform)
        if rows_for([rule], wheel.version)
    ]
    return sorted(found, key=lambda wheel: Version(wheel.version), reverse=True)


def newest_release() -> str:
    return str(max(table("releases")["tensorflow"], key=Version))


def distributions() -> frozenset[str]:
    """The names that all own the `tensorflow` package folder, so that two of them corrupt each other."""
    return frozenset(table("pins")["family"])


def packages_of(*rows: Row) -> Packages:
    """Joins the package lists of catalog rows."""
    keys = (
        "wheels",
        "constraints",
        "overrides",
        "excludes",
        "from_source",
        "repositories",
        "conda",
        "conda_constraints",
    )
    lists: Row = {key: tuple(dict.fromkeys(item for row in rows for item in row.get(key, ()))) for key in keys}
    return Packages(**lists)
