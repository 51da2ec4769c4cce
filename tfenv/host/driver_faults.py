"""The ways in which the NVIDIA driver fails, and what cures each. Nothing here probes."""

from dataclasses import dataclass

from tfenv.findings import Action, Command, Finding, Fix, Manual, actions_of, info, warning
from tfenv.host.model import Driver, Gpu, Target, Vendor

_REINSTALL = "Reboot. If that does not cure it, reinstall the NVIDIA driver."


@dataclass(frozen=True)
class Fault:
    reason: str
    fix: Fix = ""  # empty where it depends on the kind of machine
    nvml_error: int | None = None


# By finding code.
FAULTS = {
    "driver-missing": Fault("no NVIDIA driver is installed, or it is not visible here", nvml_error=12),
    "driver-not-loaded": Fault(
        "the NVIDIA driver is installed, but its kernel module is not loaded",
        (
            Command.of("sudo", "modprobe", "nvidia", label="Reboot, or run"),
            "After a kernel update or with Secure Boot on, reinstall the driver.",
        ),
        nvml_error=9,
    ),
    "driver-mismatch": Fault(
        "the NVIDIA driver's library and kernel module have different versions (a version mismatch)",
        "Reboot: the driver was upgraded while the old one was running.",
        nvml_error=18,
    ),
    "driver-no-permission": Fault(
        "this user has no permission to use the GPU", "Check the owner and mode of /dev/nvidia*.", nvml_error=4
    ),
    "gpu-unpowered": Fault(
        "a power cable is not attached to the GPU", "Shut down and connect the card's power cables.", nvml_error=8
    ),
    "gpu-lost": Fault(
        "the GPU is lost: it has fallen off the bus", "Reboot, and check the card's power and cooling.", nvml_error=15
    ),
    "driver-error": Fault(
        "NVML reported an unknown error", f"In a container, restart the container. {_REINSTALL}", nvml_error=999
    ),
    "driver-hung": Fault("NVML did not answer in time (timed out): the driver hangs", _REINSTALL),
    "driver-crashed": Fault("NVML crashed", _REINSTALL),
    "libcuda-missing": Fault(
        "NVML works, but the driver's CUDA library is missing",
        "In a container, set NVIDIA_DRIVER_CAPABILITIES=compute,utility. Elsewhere, reinstall the NVIDIA driver.",
    ),
}


def fault_code(nvml_error: int) -> str:
    return next((code for code, fault in FAULTS.items() if fault.nvml_error == nvml_error), "driver-error")


def driver_advice(system: Target, floor: str | None = None) -> str:
    """How to get a driver, or a newer one, on this kind of machine."""
    wanted = "the NVIDIA driver"
    if floor:
        wanted = f"NVIDIA driver {floor} or newer"
    elif system.container:
        return "Start the container with --gpus all; the host needs the NVIDIA driver and nvidia-container-toolkit."
    if system.wsl:
        return f"Install {wanted} on Windows, never inside WSL, then run: wsl --shutdown"
    if system.container:
        return f"Install {wanted} on the host, then reboot."
    return f"Install {wanted}, then reboot."


def driver_fix(code: str, system: Target) -> tuple[Action, ...]:
    """What cures the fault of this code."""
    return actions_of(FAULTS[code].fix) or (Manual(driver_advice(system)),)


def driver_findings(driver: Driver, gpus: tuple[Gpu, ...], system: Target) -> list[Finding]:
    """The fault of the driver, or else those of single cards."""
    cards = [gpu for gpu in gpus if gpu.vendor is Vendor.NVIDIA]
    if driver.code is None:
        return [
            warning(gpu.fault, f"{gpu.label} cannot be used", f"The reason: {gpu.problem}.", FAULTS[gpu.fault].fix)
            for gpu in cards
            if gpu.fault and gpu.fault in FAULTS
        ]
    title = "no NVIDIA GPU can be used"
    cause = f"The reason: {driver.reason}."
    if driver.code == "driver-missing" and not cards:  # it matters only where there is a card for it
        return [info(driver.code, title, cause, f"If this machine has an NVIDIA GPU: {driver_advice(system)}")]
    return [warning(driver.code, title, cause, driver_fix(driver.code, system))]
