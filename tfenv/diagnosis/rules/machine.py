"""The machine: its system, its CPU, its GPUs and their drivers."""

import os
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from tfenv.diagnosis import advice
from tfenv.diagnosis.inspectors.machine import Machine
from tfenv.findings import Finding, Severity, error, info, warning
from tfenv.host.amd import NO_KFD_ACCESS
from tfenv.host.driver_faults import FAULTS, driver_advice, driver_findings
from tfenv.host.model import Vendor
from tfenv.host.requirements import GpuNeeds, Requirements, card_problem, system_problem
from tfenv.host.system import WSL_LIBRARIES
from tfenv.profiles import catalog, cpu, cuda, rocm
from tfenv.util.versions import minor
from tfenv.util.wording import listing

_GPUS_ALL = "Install nvidia-container-toolkit on the host, and start the container with:  docker run --gpus all IMAGE"


def system(machine: Machine) -> Iterator[Finding]:
    host = machine.host
    if obstacle := cpu.obstacle(host):
        yield obstacle
    needs = Requirements(platform=host.platform, cpu_flags=tuple(catalog.table("cpu")["flags"].get(host.platform, ())))
    if problem := system_problem(needs, host, "the official builds of TensorFlow"):
        other = "\nOr deploy a build that needs no AVX:  tfenv deploy --cpu" if host.platform == "linux-x64" else ""
        yield replace(problem, fix=problem.fix + other)
    if host.wsl == 1:
        yield replace(cuda.WSL1, severity=Severity.WARNING if host.gpus else Severity.INFO)
    yield from (finding for finding in host.findings if finding.code in ("rosetta", "process-32-bit"))


def vc_runtime(machine: Machine) -> Iterator[Finding]:
    if machine.host.windows and machine.probed and not machine.host.vc_runtime:
        cause = "TensorFlow from pip or NuGet needs its msvcp140_1.dll. A tfenv deployment brings its own."
        yield warning("vc-runtime-missing", "the Visual C++ runtime is not installed", cause, advice.VC_RUNTIME)


def nvidia_driver(machine: Machine) -> Iterator[Finding]:
    host = machine.host
    cards, driver = host.cards(Vendor.NVIDIA), host.nvidia_driver
    absent = driver.code == "driver-missing" or (not machine.probed and host.gpus == ())
    if absent and host.container and not host.cards(Vendor.AMD):
        asked = machine.here and machine.environ.get("NVIDIA_VISIBLE_DEVICES")
        cause = "No NVIDIA driver is visible in it. That is fine if it is meant to run on the CPU."
        evidence = [
            *(f"on the bus: {gpu.label}" for gpu in cards),
            *([f"NVIDIA_VISIBLE_DEVICES={asked}"] if asked else []),
        ]
        make = warning if evidence else info
        yield make("container-without-gpu", "this container was started without GPUs", cause, _GPUS_ALL, evidence)
        return
    if absent and not cards:
        return
    faults = driver_findings(driver, cards, host)
    for finding in faults:
        severity = Severity.WARNING if finding.code == "driver-missing" else Severity.ERROR
        yield replace(finding, severity=severity, evidence=tuple(f"on the bus: {gpu.label}" for gpu in cards))
    for gpu in cards if not faults else ():
        if gpu.problem:
            fix = f"The driver may be too old for the card, or another driver may hold it. {driver_advice(host)}"
            yield error("gpu-unusable", f"{gpu.label} cannot be used", f"The reason: {gpu.problem}.", fix)
    if driver.version and not driver.code and not cards:
        fix = str(FAULTS["driver-error"].fix) + (f"\n{_GPUS_ALL}" if host.container else "")
        yield warning(
            "gpu-unusable", "the NVIDIA driver runs, but lists no GPU", f"Its version is {driver.version}.", fix
        )


def driver_age(machine: Machine) -> Iterator[Finding]:
    """Judged against the newest release. An install that is examined is judged against its own."""
    host = machine.host
    cards = machine.usable(Vendor.NVIDIA)
    for newest in islice(cuda.offers(replace(host, gpus=None)), 1 if cards else 0):
        for gpu in cards:
            problem = card_problem(
                newest.requires.gpu or GpuNeeds(), gpu, host, f"TensorFlow {minor(newest.tensorflow)}"
            )
            if problem and problem.code == "driver-too-old":
                fix = f"{problem.fix}\nOr deploy an older release that it runs:  tfenv deploy --gpu"
                yield replace(problem, severity=Severity.WARNING, fix=fix)


def driver_library(machine: Machine) -> Iterator[Finding]:
    lookup = machine.libcuda
    if not lookup or not lookup.path:
        return
    found = [f"{path} ({why})" for path, why in lookup.hits]
    real = os.path.realpath(lookup.path)
    if "stubs" in lookup.path.parts:
        fix = f"Take {lookup.path.parent} off {lookup.hits[0][1]}."
        cause = "That libcuda exists only to link against, and finds no GPU."
        yield error("driver-stub", "the CUDA toolkit's stub hides the driver", cause, fix, found)
    elif (
        machine.host.wsl == 2 and machine.has(f"{WSL_LIBRARIES}/libcuda.so.1") and not real.startswith("/usr/lib/wsl/")
    ):
        cause = "Under WSL only the Windows driver's libcuda reaches the GPU, and another one comes before it."
        fix = advice.repair(
            "sudo apt-get purge 'nvidia-driver-*' 'libnvidia-compute-*' 'cuda-drivers*'",
            f"Then, on Windows:  wsl --shutdown\nOr, for this shell:  export LD_LIBRARY_PATH={WSL_LIBRARIES}",
        )
        yield error("wsl-linux-driver", "a Linux NVIDIA driver is installed inside WSL", cause, fix, found)


def visibility(machine: Machine) -> Iterator[Finding]:
    cards = machine.host.gpus or ()
    for setting in dict.fromkeys(gpu.hidden_by for gpu in cards if gpu.hidden_by):
        hidden = [gpu for gpu in cards if gpu.hidden_by == setting]
        name, peers = setting.partition("=")[0], machine.host.cards(hidden[0].vendor)
        fix = f"To use every GPU:  {advice.unset(machine.host, name)}"
        if any(not gpu.hidden_by for gpu in peers):
            yield info("gpu-hidden", f"{setting} hides {listing(gpu.label for gpu in hidden)}", "Others remain.", fix)
        else:
            indices = "0" if len(peers) == 1 else f"0 to {len(peers) - 1}"
            cause = f"TensorFlow will run on the CPU. The list ends at its first bad entry; valid here: {indices}."
            yield warning("gpu-hidden", f"{setting} hides every GPU", cause, fix)


def amd(machine: Machine) -> Iterator[Finding]:
    host = machine.host
    cards = [gpu for gpu in host.cards(Vendor.AMD) if gpu.gfx]
    # Many desktops have an AMD GPU that nobody means to compute on.
    make = error if host.rocm else info
    if any(gpu.problem == NO_KFD_ACCESS for gpu in cards):
        fix = 'Join the groups, then log in again:  sudo usermod -aG render,video "$USER"'
        fix = "Start the container with:  --group-add video --group-add render" if host.container else fix
        yield make("rocm-no-permission", "this user cannot open the AMD GPU", f"{NO_KFD_ACCESS}.", fix)
    elif cards and machine.here and not host.wsl and not machine.has("/dev/kfd"):
        fix = "Start a container with:  --device /dev/kfd --device /dev/dri\nElsewhere:  sudo modprobe amdgpu"
        yield make("rocm-no-device", "ROCm cannot reach the AMD GPU", "/dev/kfd does not exist.", fix)
    offers = list(rocm.offers(replace(host, gpus=None))) if host.rocm and not rocm.obstacle(host) else []
    served = {gfx for offer in offers if offer.requires.gpu for gfx in offer.requires.gpu.gfx}
    if served and cards and not any(gpu.gfx in served for gpu in cards):
        relative, value = catalog.table("rocm")["near_misses"].get(cards[0].gfx, (None, None))
        if not value or machine.environ.get("HSA_OVERRIDE_GFX_VERSION") != value:
            cause = f"The card is {cards[0].gfx}; the builds for ROCm {host.rocm} are for {listing(sorted(served))}."
            fix = f"Users run it as its relative {relative}:  export HSA_OVERRIDE_GFX_VERSION={value}"
            fix = fix if value else "Try a newer ROCm, or use the CPU:  tfenv deploy --cpu"
            yield warning("rocm-target-unsupported", f"TensorFlow has no code for {cards[0].label}", cause, fix)


SYSTEM_RULES = (system, vc_runtime)
GPU_RULES = (nvidia_driver, driver_library, visibility, amd)
