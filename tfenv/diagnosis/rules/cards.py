"""The card and its driver, against what the installed build was made for."""

from collections.abc import Iterator
from dataclasses import replace

from tfenv.diagnosis import advice
from tfenv.diagnosis.inspectors.build_info import BuildInfo
from tfenv.diagnosis.inspectors.machine import Machine
from tfenv.diagnosis.rules.distributions import cpu_build
from tfenv.diagnosis.rules.install import Install
from tfenv.findings import Finding, error, info, warning
from tfenv.host.model import Target, Vendor
from tfenv.host.platforms import LINUX_X64
from tfenv.host.requirements import GpuNeeds, card_problem
from tfenv.profiles import catalog, cuda
from tfenv.util.versions import minor, numbers, older
from tfenv.util.wording import listing


def judge_cards(machine: Machine, release: str, build: BuildInfo) -> Iterator[Finding]:
    if not machine.usable(Vendor.NVIDIA):
        return
    linux = Target(platform=LINUX_X64)  # its builds carry the Windows driver floors too
    known = "1.15" if older(release, "1.15") else release
    offer = next(offer for offer in cuda.offers(linux) if not older(known, minor(offer.tensorflow)))
    if offer.cuda and build.cuda and numbers(build.cuda)[:1] != numbers(offer.cuda.version)[:1]:
        # conda and NVIDIA build a release for other CUDAs; the official build for that CUDA has the same driver floor.
        offer = next(
            (o for o in cuda.offers(linux) if o.cuda and numbers(o.cuda.version)[:1] == numbers(build.cuda)[:1]), offer
        )
    label = f"TensorFlow {release}"
    if offer.requires.gpu and offer.requires.gpu.nvml and machine.host.nvidia_driver.via == "libcuda":
        cause = "The driver's NVML library is missing, and this release needs it."
        fix = "In a container, set NVIDIA_DRIVER_CAPABILITIES=compute,utility. Elsewhere, reinstall the driver."
        yield error("nvml-missing", f"{label} will list no GPU", cause, fix)
    for gpu in machine.usable(Vendor.NVIDIA):
        card = gpu.compute_capability
        problem = card_problem(offer.requires.gpu or GpuNeeds(), gpu, machine.host, label)
        has_kernels = card and any(k.split(".")[0] == card.split(".")[0] and not older(card, k) for k in build.kernels)
        evidence = (f"the build has kernels for {listing(build.kernels)}",) if build.kernels else ()
        if problem and not (problem.code == "gpu-unsupported" and has_kernels):
            fix = f"{problem.fix}\nOr deploy" if problem.fix else "Deploy"
            yield replace(problem, fix=f"{fix} a release that suits it:  tfenv deploy --gpu", evidence=evidence)
        elif card and build.kernels and all(older(card, kernel) for kernel in build.kernels):
            cause = f"The card has compute capability {card}, below all that the build has code for."
            yield error("gpu-unsupported", f"{label} cannot use {gpu.label}", cause, "tfenv deploy --gpu", evidence)
        elif card and build.kernels and not has_kernels:
            cause = (
                f"The build has no kernels for compute capability {card}. The first run is slow; later ones are not."
            )
            yield info("gpu-jit", f"the driver must compile TensorFlow's code for {gpu.label}", cause, "", evidence)


def nvidia(install: Install) -> Iterator[Finding]:
    if install.is_cuda:
        yield from judge_cards(install.machine, install.release, install.env.build)
        host = install.machine.host
        if host.rocm and host.cards(Vendor.AMD) and not host.cards(Vendor.NVIDIA):
            title = f"{install.env.tensorflow} is built for NVIDIA, so the AMD GPU is not used"
            yield warning("cpu-build-on-gpu", title, "AMD publishes its own build.", "tfenv deploy --profile rocm")


def amd(install: Install) -> Iterator[Finding]:
    host, package = install.machine.host, install.env.tensorflow
    if not install.is_rocm or not package:
        return
    fix = "Deploy AMD's newer build for this machine:  tfenv deploy --profile rocm"
    code = [*package.version.split("."), ""][3]  # up to ROCm 6.0, the fourth number is its release
    needs = GpuNeeds(rocm=f"{code[0]}.{code[1]}" if len(code) == 3 and code.isdigit() else None)
    for gpu in install.machine.usable(Vendor.AMD):
        if gpu.gfx in catalog.table("rocm")["broken"].get(package.version, ()):
            cause = f"That is a bug in the wheel: a missing comma in its list of GPUs makes it reject {gpu.gfx}."
            yield error("rocm-target-unsupported", f"{package} ignores {gpu.label}", cause, fix)
        if problem := card_problem(needs, gpu, host, str(package)):
            yield replace(problem, fix=fix)
    if "rocm" in install.env.packages or not install.machine.probed or not host.cards(Vendor.AMD):
        return
    if not host.rocm_installs:
        cause = f"{package} loads its libraries from an installed ROCm, and none was found."
        yield error("rocm-libraries-missing", "ROCm is not installed", cause, "Install ROCm, or set ROCM_PATH to it.")
    elif install.machine.here and "ROCM_PATH" not in install.env.environ:
        cause = "Some builds then miss ROCm's device libraries, and fail when they first compile."
        fix = advice.assign(host, "ROCM_PATH", host.rocm_installs[0].path)
        yield info("rocm-path-unset", "ROCM_PATH is not set", cause, fix)


RULES = (cpu_build, nvidia, amd)
