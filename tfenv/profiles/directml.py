"""The directml profile."""

from collections.abc import Iterator
from dataclasses import replace

from tfenv.findings import Finding, error
from tfenv.host.model import Target
from tfenv.host.requirements import GpuNeeds
from tfenv.profiles import catalog
from tfenv.profiles.cuda import WSL1
from tfenv.profiles.model import Offer, Profile


def obstacle(target: Target) -> Finding | None:
    if target.wsl == 1:
        return WSL1
    if target.platform == "win-x64" or (target.platform == "linux-x64" and target.wsl == 2):
        return None
    return error("no-directml", "DirectML does not run on this system", "It needs 64-bit Windows, or WSL2.")


def offers(target: Target) -> Iterator[Offer]:
    data = catalog.table("directml")
    for row in data["builds"]:
        for wheel in catalog.wheels(row["distribution"], target.platform):
            if wheel.version == row["version"]:
                # On Windows the plugin requires tensorflow-cpu, which is a shim for tensorflow-intel there.
                real = [w for w in catalog.wheels("tensorflow-intel", target.platform) if w.version == wheel.version]
                yield Offer(
                    profile=Profile.DIRECTML,
                    tensorflow=wheel.version,
                    distribution=(real or [wheel])[0].distribution,
                    pythons=wheel.pythons,
                    requires=replace(wheel.requirements(), wsl=None if target.windows else 2, gpu=GpuNeeds()),
                    packages=catalog.packages_of(row),
                    reasons=(row["reason"], data["reason"]),
                )
