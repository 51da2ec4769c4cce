"""The rocm profile, under each of AMD's three distribution schemes."""

from collections.abc import Iterator
from dataclasses import replace

from packaging.version import Version

from tfenv.findings import Finding, error
from tfenv.host.model import Target, Vendor
from tfenv.host.platforms import LINUX_X64
from tfenv.host.requirements import GpuNeeds, Requirements
from tfenv.profiles import catalog
from tfenv.profiles.cuda import WSL1
from tfenv.profiles.model import Offer, Packages, Profile
from tfenv.util.versions import minor, numbers

_NAME = "tensorflow-rocm"


def obstacle(target: Target) -> Finding | None:
    if target.wsl == 1:
        return WSL1
    if target.platform != "linux-x64":
        return error(
            "no-rocm-build", f"no ROCm build exists for {target.platform}", "AMD builds TensorFlow for linux-x64 only."
        )
    data = catalog.table("rocm")
    known = {gfx for row in data["targets"] for gfx in row["gfx"]} | data["near_misses"].keys()
    cards = [gpu.gfx for gpu in target.cards(Vendor.AMD)]
    if cards and all(gfx and gfx not in known for gfx in cards):
        cause = f"AMD's builds have code for {', '.join(sorted(known - data['near_misses'].keys()))}."
        return error("gpu-unsupported", f"no ROCm build can use a {cards[0]} card", cause)
    if target.rocm is None and not _instinct(target):
        cause = "Each AMD build runs on one ROCm release, which must be installed on the machine, and none was found."
        fix = (
            "Install ROCm and deploy again. For an image build, name the release and the card:  --rocm 6.4.2 "
            "--gfx gfx1100"
        )
        return error("rocm-missing", "ROCm is not installed", cause, fix)
    if not any(offers(target)):
        listed = f"5.2 to {data['listings'][-1]['rocm']}, " + ", ".join(
            row["rocm"] for row in reversed(data["indexes"])
        )
        cause = f"The catalog has builds for ROCm {listed}."
        return error("rocm-unknown", f"no TensorFlow is known for ROCm {target.rocm}", cause, "Install one of those.")
    return None


def offers(target: Target) -> Iterator[Offer]:
    installed = [*_from_index(target, target.rocm), *_from_listing(target, target.rocm)] if target.rocm else []
    for offer in installed or _with_rocm_wheels(target):
        yield _with_override(offer, target)


def _instinct(target: Target) -> list[str]:
    found = {gpu.gfx for gpu in target.cards(Vendor.AMD)}
    return [gfx for gfx in catalog.table("rocm")["index_gfx"] if gfx in found]


def _needs(rocm: str, glibc: str | None, broken: list[str]) -> Requirements:
    data = catalog.table("rocm")
    row = next(row for row in data["targets"] if catalog.matches(rocm, row["rocm"]))
    gpu = GpuNeeds(vendor=Vendor.AMD, gfx=tuple(gfx for gfx in row["gfx"] if gfx not in broken), rocm=rocm)
    flags = tuple(catalog.table("cpu")["flags"]["linux-x64"])
    return Requirements(platform=LINUX_X64, glibc=glibc, cpu_flags=flags, gpu=gpu, libraries=tuple(data["libraries"]))


def _from_index(target: Target, rocm: str) -> Iterator[Offer]:
    for wheel in catalog.wheels(_NAME, target.platform):
        *release, code = wheel.version.split(".")
        if len(release) == 3 and f"{code[0]}.{code[1]}" == minor(rocm):
            yield Offer(
                profile=Profile.ROCM,
                tensorflow=".".join(release),
                distribution=_NAME,
                release=f"=={wheel.version}",
                pythons=wheel.pythons,
                requires=_needs(rocm, wheel.floor, catalog.table("rocm")["broken"].get(wheel.version, [])),
                reasons=(f"tensorflow-rocm {wheel.version} is AMD's build for ROCm {minor(rocm)}.",),
            )


def _from_listing(target: Target, rocm: str) -> Iterator[Offer]:
    data = catalog.table("rocm")
    # AMD names a folder X.Y for a first release and X.Y.Z for a patch.
    folder = rocm if len(numbers(rocm)) > 2 else minor(rocm)
    for row in data["listings"]:
        for version in row["tensorflow"] if row["rocm"] == minor(rocm) else ():
            major, second = Version(version).release[:2]
            # The package index has files of some of the same minor releases, built for older ROCm.
            others = [
                f"!={w.version}" for w in catalog.wheels(_NAME, target.platform) if minor(w.version) == minor(version)
            ]
            yield Offer(
                profile=Profile.ROCM,
                tensorflow=version,
                distribution=_NAME,
                release=",".join([f">={major}.{second}.0.dev0", f"<{major}.{second + 1}", *others]),
                pythons=tuple(catalog.rows_for(data["listing_pythons"], version)[0]["pythons"]),
                requires=_needs(rocm, data["listing_glibc"], []),
                packages=Packages(repositories=(f"listing:rocm-rel-{folder}",)),
                reasons=(f"It is AMD's build for ROCm {folder}, from AMD's own repository.",),
            )


def _with_rocm_wheels(target: Target) -> Iterator[Offer]:
    data = catalog.table("rocm")
    gfx = _instinct(target) or data["index_gfx"]
    for row in data["indexes"]:
        for version in row["tensorflow"] if target.rocm is None or minor(target.rocm) == minor(row["rocm"]) else ():
            extras = ",".join(["libraries", *(f"device-{name}" for name in gfx)])
            needs = _needs(row["rocm"], data["listing_glibc"], [])
            yield Offer(
                profile=Profile.ROCM,
                tensorflow=version,
                distribution=_NAME,
                release=f"=={version}+rocm{row['rocm']}",
                pythons=(data["index_python"],),
                requires=replace(needs, gpu=GpuNeeds(vendor=Vendor.AMD, gfx=tuple(gfx)), libraries=()),
                packages=Packages(
                    wheels=(f"rocm[{extras}]=={row['rocm']}",),
                    from_source=("rocm",),
                    repositories=("frameworks", row["repository"]),
                ),
                reasons=(f"ROCm {row['rocm']} itself goes into the folder, from AMD's wheels.",),
            )


def _with_override(offer: Offer, target: Target) -> Offer:
    """Lets a card with no code of its own pass for its relative. A last resort: it acts on every GPU."""
    needs = offer.requires.gpu
    cards = [gpu.gfx for gpu in target.cards(Vendor.AMD) if gpu.gfx]
    if needs is None or any(gfx in needs.gfx for gfx in cards):
        return offer
    for gfx in cards:
        relative, value = catalog.table("rocm")["near_misses"].get(gfx, (None, None))
        if relative in needs.gfx:
            reason = (
                f"The build has no code for {gfx}, so the runtime sets HSA_OVERRIDE_GFX_VERSION={value} and the card "
                f"runs as its relative {relative}. Users report that this works; AMD does not support it."
            )
            return replace(
                offer,
                requires=replace(offer.requires, gpu=replace(needs, gfx=(relative, gfx))),
                environment={"HSA_OVERRIDE_GFX_VERSION": value},
                reasons=(*offer.reasons, reason),
            )
    return offer
