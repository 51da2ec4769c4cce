"""Which of a deployment's runtimes this machine gets. The C# loader's Selection.cs does the same."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from tfenv.findings import Finding, Severity, error, warning
from tfenv.host.model import Gpu, Host, Vendor
from tfenv.host.requirements import GpuNeeds, card_problem, describe_needs, system_problem
from tfenv.host.system import probe_system
from tfenv.runtime.manifest import Runtime, repair_command
from tfenv.util.wording import listing


@dataclass(frozen=True)
class Selection:
    runtime: Runtime | None
    findings: tuple[Finding, ...]
    visible_devices: str | None = None  # set where some cards must be hidden from the runtime


def machine_with_gpus(system: Host) -> Callable[[], Host]:
    """Asks the drivers only if a GPU runtime comes up, and only once."""

    @cache
    def probe() -> Host:
        from tfenv.host.detect import with_gpus

        return with_gpus(system)

    return probe


def select(folder: Path, runtimes: tuple[Runtime, ...], require_gpu: bool = False) -> Selection:
    system = probe_system()
    machine = machine_with_gpus(system)
    forced = os.environ.get("TFENV_TF_PROFILE", "").strip().lower()
    candidates = [runtime for runtime in runtimes if forced in ("", runtime.profile)]
    if not candidates:
        cause = f"TFENV_TF_PROFILE asks for it, and the deployment has {listing(r.profile for r in runtimes)}."
        return Selection(
            None,
            (
                error(
                    "profile-not-deployed",
                    f"{forced!r} is not a deployed profile",
                    cause,
                    "Unset or correct TFENV_TF_PROFILE.",
                ),
            ),
        )
    passed: list[Finding] = []
    for runtime in candidates:
        if require_gpu and runtime.requires.gpu is None:
            continue
        problem = system_problem(runtime.requires, system, runtime.label)
        if not problem and (broken := damage(folder, runtime)):
            # Damage is never a reason to fall back: nobody would notice.
            return Selection(None, (*_as_warnings(passed), broken))
        problem = problem or (device_problem(runtime, machine(), folder) if runtime.requires.gpu else None)
        if not problem:
            left_out, visible = hide_unfit(runtime, machine()) if runtime.requires.gpu else ([], None)
            return Selection(runtime, (*_as_warnings(passed), *left_out), visible)
        passed.append(problem)
    if require_gpu and not passed:
        cause = "TFENV_TF_PROFILE forces the CPU runtime." if forced else "The deployment holds only a CPU runtime."
        fix = "Unset TFENV_TF_PROFILE." if forced else runtimes[0].redeploy_command(folder, "--gpu")
        passed.append(error("gpu-required", "a GPU is required, but there is no GPU runtime to use", cause, fix))
    return Selection(None, tuple(passed))


def _as_warnings(passed: list[Finding]) -> list[Finding]:
    return [replace(problem, severity=Severity.WARNING, title=f"passed over: {problem.title}") for problem in passed]


def damage(folder: Path, runtime: Runtime) -> Finding | None:
    root = folder / runtime.path
    faults = []
    for name, size in runtime.files.items():
        try:
            if (actual := os.stat(f"{root}/{name}").st_size) != size:
                faults.append(f"{runtime.path}/{name} has {actual} bytes, not {size}")
        except OSError as problem:
            faults.append(
                f"{runtime.path}/{name} "
                + ("is missing" if isinstance(problem, FileNotFoundError) else "cannot be read")
            )
    return damaged_files(folder, runtime, faults) if faults else None


def damaged_files(folder: Path, runtime: Runtime, faults: list[str]) -> Finding:
    cause = faults[0] + (f", and {len(faults) - 1} more files are wrong." if faults[1:] else ".")
    return error(
        "runtime-damaged", f"{runtime.label} is damaged", cause, f"Repair it:  {repair_command(folder)}", faults
    )


def device_problem(runtime: Runtime, host: Host, folder: Path) -> Finding | None:
    """Why a GPU runtime has no device to compute on here."""
    needs, what = runtime.requires.gpu or GpuNeeds(), runtime.label
    title = f"{what} has no GPU to run on"
    if needs.vendor is None and host.wsl == 2:  # Windows shows every DirectX adapter through this one device
        return (
            None
            if os.path.exists("/dev/dxg")
            else error("no-gpu", title, "/dev/dxg is missing.", "Update the GPU driver on Windows.")
        )
    cards = host.cards(needs.vendor)
    if needs.vendor is None:  # DirectML does not go through the CUDA or ROCm driver
        return None if cards else error("no-gpu", title, "No display adapter was found.", "Install the GPU's driver.")
    driver = host.nvidia_driver
    if needs.vendor is Vendor.NVIDIA and driver.code:
        from tfenv.host.nvidia import FAULTS, driver_advice

        cause = f"The reason: {driver.reason}. It needs {describe_needs(runtime.requires)}."
        return error(driver.code, title, cause, FAULTS[driver.code][2] or driver_advice(host))
    if needs.nvml and driver.via == "libcuda":
        cause = "The driver's NVML library is missing, and without it this release lists no GPU."
        return error("nvml-missing", title, cause, "In a container, set NVIDIA_DRIVER_CAPABILITIES=compute,utility.")
    fallback = f"For a CPU runtime to fall back on, deploy with:  --profile {runtime.profile},cpu"
    if not cards:
        return error("no-gpu", title, f"None was found. It needs {describe_needs(runtime.requires)}.", fallback)
    usable = [gpu for gpu in cards if gpu.usable]
    if not usable and (hidden := next((gpu.hidden_by for gpu in cards if gpu.hidden_by), None)):
        return error(
            "gpu-hidden", title, f"{hidden} hides every GPU.", f"Unset {hidden.partition('=')[0]}, or set it to 0."
        )
    if not usable:
        return error(
            "gpu-unusable", title, f"{cards[0].label} cannot be used: {cards[0].problem}.", "Run: tfenv detect"
        )
    problems = [card_problem(needs, gpu, host, what) for gpu in usable]
    if all(problems) and (first := problems[0]):
        return replace(first, fix=first.fix or f"Deploy again for this machine:  {runtime.redeploy_command(folder)}")
    return missing_libraries(runtime, host)


def missing_libraries(runtime: Runtime, host: Host) -> Finding | None:
    if not runtime.requires.libraries:
        return None
    folders = [f"{install.path}/lib" for install in host.rocm_installs[:1]]
    folders += [
        *os.environ.get("LD_LIBRARY_PATH", "").split(":"),
        "/usr/lib/x86_64-linux-gnu",
        "/usr/lib64",
        "/usr/lib",
    ]
    missing = [
        name for name in runtime.requires.libraries if not any(os.path.exists(f"{f}/{name}") for f in folders if f)
    ]
    if not missing:
        return None
    fix = f"It needs {describe_needs(runtime.requires)}. Install that ROCm, or set ROCM_PATH to where it is."
    return error(
        "rocm-libraries-missing", f"{runtime.label} lacks ROCm's libraries", f"Not found: {', '.join(missing)}.", fix
    )


def hide_unfit(runtime: Runtime, host: Host) -> tuple[list[Finding], str | None]:
    """TensorFlow lists a card that it has no code for, and fails on the first operation placed there."""
    needs = runtime.requires.gpu or GpuNeeds()
    if needs.vendor is not Vendor.NVIDIA:
        return [], None
    fit: list[str] = []
    unfit: list[Gpu] = []
    for index, gpu in enumerate(host.cards(Vendor.NVIDIA)):
        if gpu.usable and card_problem(needs, gpu, host, runtime.label):
            unfit.append(gpu)
        elif gpu.usable:
            fit.append(gpu.uuid or str(index))
    cause = f"{runtime.label} cannot use it, so it is hidden through CUDA_VISIBLE_DEVICES."
    return [warning("gpu-left-out", f"{gpu.label} will not be used", cause) for gpu in unfit], ",".join(
        fit
    ) if unfit else None
