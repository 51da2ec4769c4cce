"""The table of profiles, in the order in which they are preferred."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from tfenv.findings import Finding
from tfenv.host.model import Gpu, Target, Vendor
from tfenv.profiles import catalog, cpu, cuda, directml, metal, rocm
from tfenv.profiles.model import Offer, Profile


@dataclass(frozen=True)
class Rules:
    obstacle: Callable[[Target], Finding | None]  # why no release at all can run under this profile
    offers: Callable[[Target], Iterable[Offer]]  # newest first
    serves: Callable[[Target, Gpu], bool]  # whether it is a natural choice for this card
    has_c_library: bool = True


PROFILES = {
    Profile.CUDA: Rules(
        obstacle=cuda.obstacle,
        offers=cuda.offers,
        serves=lambda target, gpu: gpu.vendor is Vendor.NVIDIA and target.wsl != 2,
    ),
    Profile.WSL2: Rules(
        obstacle=cuda.wsl2_obstacle,
        offers=cuda.wsl2_offers,
        serves=lambda target, gpu: gpu.vendor is Vendor.NVIDIA and target.wsl == 2,
    ),
    Profile.ROCM: Rules(
        obstacle=rocm.obstacle,
        offers=rocm.offers,
        serves=lambda target, gpu: gpu.vendor is Vendor.AMD and not target.windows,
    ),
    Profile.METAL: Rules(
        obstacle=metal.obstacle,
        offers=metal.offers,
        serves=lambda target, gpu: gpu.vendor is Vendor.APPLE,
        has_c_library=False,
    ),
    Profile.DIRECTML: Rules(
        obstacle=directml.obstacle,
        offers=directml.offers,
        serves=lambda target, gpu: target.windows_driver and target.wsl != 1,
        has_c_library=False,
    ),
    Profile.CPU: Rules(
        obstacle=cpu.obstacle,
        offers=cpu.offers,
        serves=lambda target, gpu: False,
    ),
}


def obstacle_to(profile: Profile, target: Target) -> Finding | None:
    """Why no TensorFlow runs on the target, or else why none of this profile does."""
    return cpu.obstacle(target) or PROFILES[profile].obstacle(target)


def profiles_for(target: Target, gpus: Sequence[Gpu]) -> list[Profile]:
    """The profiles that serve any of these cards, best first."""
    return [profile for profile, rules in PROFILES.items() if any(rules.serves(target, gpu) for gpu in gpus)]


def assumed_profile(target: Target) -> Profile:
    """What --gpu means where no GPU is in sight, as in an image build."""
    if target.platform.is_macos:
        return Profile.METAL
    if target.rocm:
        return Profile.ROCM
    if target.wsl == 2 and not target.container:
        return Profile.WSL2
    return Profile.CUDA


def is_integrated(gpu: Gpu) -> bool:
    return re.search(catalog.directml().integrated, gpu.name) is not None
