"""The variables that hide GPUs from a process. NVML and sysfs ignore them, so they are applied here."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from tfenv.host.model import Gpu


def apply_cuda_visibility(
    gpus: Sequence[Gpu], value: str | None, name: str = "CUDA_VISIBLE_DEVICES"
) -> tuple[Gpu, ...]:
    """Entries are indices or UUID prefixes among the cards still visible; the list ends at the first bad one."""
    if value is None:
        return tuple(gpus)
    visible = [i for i, gpu in enumerate(gpus) if not gpu.hidden_by]
    shown: set[int] = set()
    for entry in (part.strip() for part in value.split(",")):
        if entry.startswith("MIG-"):  # an instance of some card: which one, only the driver knows
            return tuple(gpus)
        if re.fullmatch(r"[0-9]{1,9}", entry):
            matches = visible[int(entry) : int(entry) + 1]
        elif entry.startswith("GPU-"):
            if not any(gpu.uuid for gpu in gpus):
                return tuple(gpus)
            matches = [i for i in visible if (gpus[i].uuid or "").startswith(entry)]
        else:
            matches = []
        if len(matches) != 1:
            break
        shown.add(matches[0])
    masked = list(gpus)
    for index in set(visible) - shown:
        masked[index] = replace(gpus[index], hidden_by=f"{name}={value}")
    return tuple(masked)


def apply_rocm_visibility(gpus: Sequence[Gpu], environ: Mapping[str, str]) -> tuple[Gpu, ...]:
    """ROCR's mask applies first; HIP then numbers what is left, and reads CUDA's variable if its own is unset."""
    shown = apply_cuda_visibility(gpus, environ.get("ROCR_VISIBLE_DEVICES"), "ROCR_VISIBLE_DEVICES")
    name = "HIP_VISIBLE_DEVICES" if "HIP_VISIBLE_DEVICES" in environ else "CUDA_VISIBLE_DEVICES"
    return apply_cuda_visibility(shown, environ.get(name), name)
