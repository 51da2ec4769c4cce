"""The distributions in a site-packages folder, from their metadata."""

import csv
import os
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement

from tfenv.util.files import list_folder, read_optional


def normal(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


@dataclass(frozen=True)
class Package:
    name: str
    version: str
    info: Path  # the .dist-info folder

    def __str__(self) -> str:
        return f"{self.name} {self.version}"

    @property
    def site(self) -> Path:
        return self.info.parent

    @property
    def from_conda(self) -> bool:
        return (read_optional(self.info / "INSTALLER") or "").strip() == "conda"

    @cached_property
    def requirements(self) -> list[Requirement]:
        return parse_requirements(read_optional(self.info / "METADATA") or "")

    @cached_property
    def files(self) -> list[str] | None:
        """What it installed, relative to site-packages. None if it does not say."""
        record = read_optional(self.info / "RECORD")
        return None if record is None else parse_record(record)


def parse_requirements(metadata: str) -> list[Requirement]:
    found = []
    for text in re.findall(r"^Requires-Dist:(.{1,1000})$", metadata.partition("\n\n")[0], re.MULTILINE):
        try:
            found.append(Requirement(text.strip()))
        except (InvalidRequirement, RecursionError):
            continue
    return found


def parse_record(text: str) -> list[str]:
    lines = filter(None, text.replace("\0", "").replace("\\", "/").splitlines())
    try:  # only a name with a comma is quoted, and TensorFlow's 15,000 lines are slow to read as CSV
        return [next(csv.reader([line]))[0] if line[0] == '"' else line.partition(",")[0] for line in lines]
    except csv.Error:
        return []


def read_packages(sites: tuple[Path, ...]) -> dict[str, Package]:
    """By normalised name. The first folder that has one wins, as on import."""
    found: dict[str, Package] = {}
    for site in sites:
        entries = [site / entry for entry in list_folder(str(site)) if entry.endswith((".dist-info", ".egg-info"))]
        # An interrupted upgrade leaves the old metadata beside the new.
        for info in sorted(entries, key=_modified, reverse=True):
            if match := re.match(r"([A-Za-z0-9][\w.-]*?)-([0-9][\w.+!]*)", info.stem):
                found.setdefault(normal(match[1]), Package(normal(match[1]), match[2], info))
    return found


def _modified(path: Path) -> float:
    return os.lstat(path).st_mtime
