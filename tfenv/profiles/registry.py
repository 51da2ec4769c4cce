"""The table of profiles, in the order in which they are preferred."""

import re
from collections.abc import Callable, Iterable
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


def _directx(target: Target, gpu: Gpu) -> bool:
    return target.windows_driver and target.wsl != 1


PROFILES = {
    Profile.CUDA: Rules(cuda.obstacle, cuda.offers, lambda t, gpu: gpu.vendor is Vendor.NVIDIA and t.wsl != 2),
    Profile.WSL2: Rules(
        cuda.wsl2_obstacle, cuda.wsl2_offers, lambda t, gpu: gpu.vendor is Vendor.NVIDIA and t.wsl == 2
    ),
    Profile.ROCM: Rules(rocm.obstacle, rocm.offers, lambda t, gpu: gpu.vendor is Vendor.AMD and not t.windows),
    Profile.METAL: Rules(metal.obstacle, metal.offers, lambda t, gpu: gpu.vendor is Vendor.APPLE, has_c_library=False),
    Profile.DIRECTML: Rules(directml.obstacle, directml.offers, _directx, has_c_library=False),
    Profile.CPU: Rules(cpu.obstacle, cpu.offers, lambda t, gpu: False),
}


def profiles_for(target: Target, gpus: Iterable[Gpu]) -> list[Profile]:
    cards = list(gpus)
    return [profile for profile, rules in PROFILES.items() if any(rules.serves(target, gpu) for gpu in cards)]


def assumed_profile(target: Target) -> Profile:
    """What --gpu means where no GPU is in sight, as in an image build."""
    if target.platform.startswith("osx"):
        return Profile.METAL
    return Profile.ROCM if target.rocm else Profile.WSL2 if target.wsl == 2 and not target.container else Profile.CUDA


def is_integrated(gpu: Gpu) -> bool:
    return re.search(catalog.table("directml")["integrated"], gpu.name) is not None
