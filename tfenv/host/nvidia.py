"""The NVIDIA driver and its GPUs, from what the NVML child process reports."""

import contextlib
import json
import os
import re
from pathlib import Path
from typing import Any

from tfenv.findings import Finding, Fix, info, warning
from tfenv.host.model import Driver, Gpu, State, Target, Vendor
from tfenv.host.system import WSL_LIBRARIES
from tfenv.host.visibility import apply_cuda_visibility
from tfenv.util import process
from tfenv.util.files import read_optional
from tfenv.util.versions import is_dotted

_RELOAD = "Reboot. If that does not cure it, reinstall the NVIDIA driver."
# finding code: (NVML's error number, the reason, the fix)
FAULTS = {
    "driver-missing": (12, "no NVIDIA driver is installed, or it is not visible here", ""),
    "driver-not-loaded": (
        9,
        "the NVIDIA driver is installed, but its kernel module is not loaded",
        "Reboot, or run: sudo modprobe nvidia\nAfter a kernel update or with Secure Boot on, reinstall the driver.",
    ),
    "driver-mismatch": (
        18,
        "the NVIDIA driver's library and kernel module have different versions (a version mismatch)",
        "Reboot: the driver was upgraded while the old one was running.",
    ),
    "driver-no-permission": (
        4,
        "this user has no permission to use the GPU",
        "Check the owner and mode of /dev/nvidia*.",
    ),
    "gpu-unpowered": (8, "a power cable is not attached to the GPU", "Shut down and connect the card's power cables."),
    "gpu-lost": (15, "the GPU is lost: it has fallen off the bus", "Reboot, and check the card's power and cooling."),
    "driver-error": (999, "NVML reported an unknown error", "In a container, restart the container. " + _RELOAD),
    "driver-hung": (None, "NVML did not answer in time (timed out): the driver hangs", _RELOAD),
    "driver-crashed": (None, "NVML crashed", _RELOAD),
    "libcuda-missing": (
        None,
        "NVML works, but the driver's CUDA library is missing",
        "In a container, set NVIDIA_DRIVER_CAPABILITIES=compute,utility. Elsewhere, reinstall the NVIDIA driver.",
    ),
}


def probe_timeout() -> float:
    with contextlib.suppress(ValueError):
        return min(max(0.1, float(os.environ.get("TFENV_TF_PROBE_TIMEOUT", ""))), 3600)
    return 15


def probe_nvidia(system: Target) -> tuple[Driver, tuple[Gpu, ...]]:
    # Under WSL only the Windows driver's libraries work, whatever a Linux package has put on the search path.
    first = [f"{WSL_LIBRARIES}/{name}" for name in ("libnvidia-ml.so.1", "libcuda.so.1")] if system.wsl else []
    child = process.python_script(Path(__file__).with_name("driver_child.py"), "-S")
    outcome = process.run_abandoning([*child, *first], timeout=probe_timeout())
    facts: dict[str, Any] = {}
    cards = []
    for line in outcome.stdout.splitlines():
        with contextlib.suppress(ValueError, TypeError):  # drivers print too
            facts.update(json.loads(line))
            if "gpu" in facts:
                cards.append(facts.pop("gpu"))
    driver = _driver(facts, outcome)
    gpus = [_gpu(card, driver, index) for index, card in enumerate(cards)]
    return driver, apply_cuda_visibility(gpus, os.environ.get("CUDA_VISIBLE_DEVICES"))


def _fault(number: int) -> str:
    return next((code for code, fault in FAULTS.items() if fault[0] == number), "driver-error")


def _driver(facts: dict[str, Any], outcome: process.Outcome) -> Driver:
    code, detail = None, ""
    if not outcome.ok:
        code = "driver-hung" if outcome.status is None else "driver-crashed"
        detail = "" if outcome.status is None else f": the probe {outcome.ending}"
    elif facts.get("error"):
        code = _fault(facts["error"])
        detail = "" if code == "driver-missing" else f" (NVML error {facts['error']})"
    elif facts.get("no_libcuda"):
        code = "libcuda-missing"
    version = facts.get("version") or kernel_module_version()
    return Driver(
        state=State.FOUND if code is None else State.ABSENT if code == "driver-missing" else State.UNKNOWN,
        version=version if version and is_dotted(version) else None,
        cuda_level=facts.get("cuda_level"),
        reason=code and FAULTS[code][1] + detail,
        code=code,
        via=facts.get("via"),
    )


def _gpu(card: dict[str, Any], driver: Driver, index: int) -> Gpu:
    return Gpu(
        vendor=Vendor.NVIDIA,
        name=card.get("name") or f"NVIDIA GPU {index}",
        compute_capability=card.get("compute_capability"),
        driver=driver.version,
        cuda_level=driver.cuda_level,
        uuid=card.get("uuid"),
        memory_mb=card.get("memory_mb"),
        problem=FAULTS[_fault(card["error"])][1] if "error" in card else driver.reason,
    )


def kernel_module_version() -> str | None:
    text = read_optional("/sys/module/nvidia/version") or read_optional("/proc/driver/nvidia/version") or ""
    match = re.search(r"\b\d{3,}\.\d+(\.\d+)?\b", text)
    return match[0] if match else None


def driver_advice(system: Target, floor: str | None = None) -> str:
    """How to get a driver, or a newer one, on this kind of machine."""
    wanted = f"NVIDIA driver {floor} or newer" if floor else "the NVIDIA driver"
    if system.container and not floor:
        return "Start the container with --gpus all; the host needs the NVIDIA driver and nvidia-container-toolkit."
    if system.wsl:
        return f"Install {wanted} on Windows, never inside WSL, then run: wsl --shutdown"
    return f"Install {wanted}{' on the host' if system.container else ''}, then reboot."


def driver_fix(code: str, system: Target) -> Fix:
    """What cures the driver's fault of this code."""
    return FAULTS[code][2] or driver_advice(system)


def driver_findings(driver: Driver, gpus: tuple[Gpu, ...], system: Target) -> list[Finding]:
    """A missing driver matters only where there is a card for it."""
    cards = [gpu for gpu in gpus if gpu.vendor is Vendor.NVIDIA]
    if driver.code:
        make = info if driver.code == "driver-missing" and not cards else warning
        fix = FAULTS[driver.code][2] or ("" if cards else "If this machine has an NVIDIA GPU: ") + driver_advice(system)
        return [make(driver.code, "no NVIDIA GPU can be used", f"The reason: {driver.reason}.", fix)]
    return [
        warning(code, f"{gpu.label} cannot be used", f"The reason: {reason}.", fix)
        for gpu in cards
        for code, (_, reason, fix) in FAULTS.items()
        if gpu.problem == reason
    ]
