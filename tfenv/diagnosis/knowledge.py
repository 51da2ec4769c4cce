"""Questions that log rules and install rules both put to the catalog."""

import re
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path

from packaging.version import InvalidVersion, Version

from tfenv.profiles import catalog, cuda
from tfenv.profiles.catalog import Row
from tfenv.util.versions import minor, numbers


def facts(section: str) -> Row:
    found: Row = catalog.table("facts", Path(__file__).parent)[section]
    return found


def release_of(text: str) -> str | None:
    """2.18.0 for 2.18.0rc1 or 2.18.0+nv25.2, which the catalog's specifiers would misplace."""
    try:
        return ".".join(map(str, Version(text).release[:3]))
    except InvalidVersion:
        return None


def span(versions: list[str]) -> str:
    """Minor releases as "2.5 to 2.11"."""
    ordered = sorted({minor(version) for version in versions}, key=numbers)
    return f"{ordered[0]} to {ordered[-1]}" if ordered[1:] else "".join(ordered)


def releases(specifier: str = "") -> list[str]:
    return [version for version in catalog.table("releases")["tensorflow"] if catalog.matches(version, specifier)]


def cuda_build(release: str) -> Row:
    """The catalog's row for the official CUDA build of a release."""
    return catalog.rows_for(catalog.table("cuda")["builds"], release)[0]


def builds_wanting(libraries: list[str]) -> list[Row]:
    """The official builds that open every one of these files, leaving out those that no build opens."""
    builds = catalog.table("cuda")["builds"]
    opened = [{name.lower() for windows in (True, False) for name in cuda.libraries(b, windows)} for b in builds]
    wanted = {name.lower() for name in libraries} & set().union(*opened)
    return [build for build, names in zip(builds, opened, strict=True) if wanted and wanted <= names]


def library_family(name: str) -> str | None:
    """The key of the list in facts.toml that holds this library."""
    stem = re.sub(r"^lib", "", name.lower())
    if stem.partition(".")[0] in facts("cuda")["driver"]:
        return "driver"
    families = ("libraries", "optional", "rocm", "vc_runtime")
    return next((family for family in families if stem.startswith(tuple(facts("cuda")[family]))), None)


def entry_point(symbol: str) -> Row | None:
    rows = catalog.table("facts", Path(__file__).parent)["entry_points"]
    return next((row for row in rows if symbol in row["names"]), None)


def is_unused_import(symbol: str) -> bool:
    return any(fnmatchcase(symbol, pattern) for pattern in facts("dotnet")["unused_imports"])


@cache
def cpu_wheels(platform: str) -> tuple[catalog.Wheel, ...]:
    """Newest first."""
    return tuple(catalog.wheels_by_rule(catalog.table("cpu")["distributions"], platform))


def releases_for_python(python: str, platform: str) -> list[str]:
    """The releases that pip can install on this Python without a compiler, newest first."""
    unusable = [row for row in catalog.table("pins")["python"]["unusable"] if row["python"] == python]
    return [
        wheel.version
        for wheel in cpu_wheels(platform)
        if python in wheel.pythons and not catalog.rows_for(unusable, wheel.version)
    ]


def pythons_for(release: str, platform: str) -> list[str]:
    known = catalog.table("pins")["python"]["preferred"]
    fitting = (p for p in known if any(minor(found) == minor(release) for found in releases_for_python(p, platform)))
    return sorted(fitting, key=numbers)
