"""The cpu profile."""

from collections.abc import Iterator

from tfenv.findings import Finding, error
from tfenv.host.model import Target
from tfenv.host.requirements import Requirements
from tfenv.profiles import catalog
from tfenv.profiles.model import Offer, Profile, Source


def obstacle(target: Target) -> Finding | None:
    if any(target.platform in rule["platforms"] for rule in catalog.table("cpu")["distributions"]):
        return None
    cause, fix = catalog.table("cpu")["unsupported"].get(target.platform, ("No build is published for it.", ""))
    return error("platform-unsupported", f"no TensorFlow runs on {target.platform}", cause, fix)


def offers(target: Target) -> Iterator[Offer]:
    data = catalog.table("cpu")
    for wheel in catalog.wheels_by_rule(data["distributions"], target.platform):
        yield Offer(
            profile=Profile.CPU,
            tensorflow=wheel.version,
            distribution=wheel.distribution,
            pythons=wheel.pythons,
            requires=wheel.requirements(),
        )
    for row in data["conda"]:
        if target.platform in row["platforms"]:
            yield Offer(
                profile=Profile.CPU,
                tensorflow=row["version"],
                distribution="tensorflow-base",
                pythons=(row["python"],),
                requires=Requirements(platform=target.platform, glibc=row["glibc"]),
                source=Source.CONDA,
                packages=catalog.packages_of(row),
                reasons=("This build, from conda-forge, runs on CPUs without AVX.",),
            )
