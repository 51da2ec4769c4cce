"""The C library from sources other than the wheel. Its CUDA needs are those of the same minor release's wheel."""

from collections.abc import Iterator
from dataclasses import replace

from packaging.version import Version

from tfenv.host.model import Target
from tfenv.profiles import catalog
from tfenv.profiles.catalog import Row
from tfenv.profiles.model import Offer, Profile, Source
from tfenv.util.versions import minor

_DEVICES = {Profile.CPU: "cpu", Profile.CUDA: "gpu", Profile.WSL2: "gpu"}


def needs_python(version: str, platform: str) -> bool:
    return not catalog.rows_for(catalog.table("libtensorflow")["wheel"]["without_python"], version, platform)


def offers_from(source: Source, wheels: list[Offer], target: Target) -> list[Offer]:
    found = [
        offer for row in catalog.table("libtensorflow")[source]["builds"] for offer in _row(source, row, wheels, target)
    ]
    return sorted(found, key=lambda offer: Version(offer.tensorflow), reverse=True)


def _row(source: Source, row: Row, wheels: list[Offer], target: Target) -> Iterator[Offer]:
    for version in row["versions"] if target.platform in row["platforms"] else ():
        like = next((offer for offer in wheels if minor(offer.tensorflow) == minor(version)), None)
        if like is None or _DEVICES.get(like.profile) not in row["devices"]:
            continue
        # The wheel's release stays, because its and-cuda extra names the CUDA libraries.
        offer = replace(like, tensorflow=version, source=source, release=f"=={like.tensorflow}")
        data = catalog.table("libtensorflow")[source]
        if source is Source.ARCHIVE:
            path = catalog.rows_for(data["paths"], version)[0]["path"].format(
                device=_DEVICES[like.profile],
                system=data["systems"][target.platform],
                version=version,
                ending="zip" if target.windows else "tar.gz",
            )
            yield replace(offer, packages=replace(like.packages, archive=path))
        elif source is Source.NUGET:
            yield replace(offer, packages=replace(like.packages, nuget=f"{row['id']}/{version}"))
        else:
            packages = catalog.packages_of(data, {"conda": [f"libtensorflow =={version} {row['build']}"]})
            flags = tuple(row.get("cpu_flags", like.requires.cpu_flags))
            yield replace(offer, packages=packages, requires=replace(like.requires, cpu_flags=flags))
