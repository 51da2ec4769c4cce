"""The checklist for the machine and for a Python environment."""

from collections.abc import Iterator
from dataclasses import replace

from tfenv.diagnosis.checklist import Check, apply
from tfenv.diagnosis.inspectors.machine import Machine
from tfenv.diagnosis.rules import cards, distributions, libraries, packages
from tfenv.diagnosis.rules import machine as machine_rules
from tfenv.diagnosis.rules.install import Install
from tfenv.findings import Severity
from tfenv.host.model import Gpu, Vendor
from tfenv.util.versions import older

RUN = "Run"
QUICK = Check(RUN, "left out by --quick", skipped=True)
ELSEWHERE = Check(RUN, "it cannot run on this machine", skipped=True)


def examine_machine(machine: Machine, alone: bool) -> Iterator[Check]:
    """`alone`: no install is examined, so the machine is judged against TensorFlow at large."""
    host = machine.host
    traits = [
        host.platform,
        host.glibc and f"glibc {host.glibc}",
        host.wsl and f"WSL{host.wsl}",
        host.container and "container",
    ]
    details = [f"CPU flags: {'unknown' if host.cpu_flags is None else ' '.join(host.cpu_flags)}"]
    details += [f"VC++ runtime {host.vc_runtime.version}"] if host.vc_runtime else []
    name = host.os if machine.here else f"target {host.os}".strip()
    findings = apply(machine_rules.SYSTEM_RULES, machine)
    yield Check("System", f"{name} ({', '.join(str(trait) for trait in traits if trait)})", findings, tuple(details))
    findings = apply((*machine_rules.GPU_RULES, *([machine_rules.driver_age] if alone else [])), machine)
    kinds = (("CUDA toolkit", host.cuda_toolkits), ("cuDNN", host.cudnn), ("ROCm", host.rocm_installs))
    details = [f"{kind} {install.version} at {install.path}" for kind, installs in kinds for install in installs]
    none = "not given" if host.gpus is None else "none found"
    yield Check("GPU", "; ".join(map(_gpu, host.gpus or ())) or none, findings, tuple(details))


def _gpu(gpu: Gpu) -> str:
    facts = [
        gpu.compute_capability and f"compute capability {gpu.compute_capability}",
        gpu.gfx,
        gpu.driver and f"driver {gpu.driver}",
    ]
    return ", ".join(filter(None, [gpu.label, *facts]))


def examine_python(install: Install, quick: bool) -> Iterator[Check]:
    env = install.env
    summary = f"{env.version or 'version unknown'} at {env.prefix}"
    yield Check(
        "Python", summary, apply(distributions.PYTHON_RULES, install), tuple(f"looks in {s}" for s in env.sites)
    )
    if not env.release:
        return
    kind = "CUDA" if install.is_cuda else "ROCm" if install.is_rocm else "CPU"
    findings = apply((*distributions.RULES, libraries.own_library, *cards.RULES), install)
    yield Check("TensorFlow", f"{', '.join(map(str, env.family))} ({kind} build)", findings, (f"in {env.folder}",))
    yield from examine_packages(install)
    if quick:
        yield QUICK
    elif env.failure or not env.python or not install.machine.can_run or older(env.version or "0", "3.7"):
        yield ELSEWHERE if not older(env.version or "3.7", "3.7") else replace(ELSEWHERE, summary="it needs Python 3.7")
    else:
        yield _trial(install)


def examine_packages(install: Install) -> Iterator[Check]:
    shown = ("numpy", "protobuf", "h5py", "keras", "tensorflow-metal", "tensorflow-directml-plugin")
    installed = install.env.packages
    summary = ", ".join(str(installed[name]) for name in shown if name in installed) or "none of those that matter"
    yield Check("Packages", summary, apply(packages.RULES, install))
    if not install.is_cuda:
        return
    cuda = libraries.Cuda(install)
    if not (cuda.has_card or cuda.wheels):
        yield Check("CUDA libraries", "not needed without an NVIDIA GPU", skipped=True)
    elif not cuda.search:
        yield Check("CUDA libraries", "the build is for a CUDA that tfenv does not know", skipped=True)
    else:
        findings, lookups = apply(libraries.CUDA_RULES, cuda), cuda.search.lookups
        if not cuda.has_card:  # whatever the packages say, nothing is lost on this machine
            findings = tuple(
                replace(f, severity=Severity.INFO) if f.code == "nvidia-wheels-changed" and cuda.search.missing else f
                for f in findings
            )
        summary = f"{sum(bool(lookup.path) for lookup in lookups)} of {len(lookups)} found"
        yield Check("CUDA libraries", summary, findings, tuple(cuda.details()))


def _trial(install: Install) -> Check:
    from tfenv.diagnosis.inspectors.trial import try_python
    from tfenv.diagnosis.rules.trial import describe, judge_trial

    machine = install.machine
    wanted = [(install.is_cuda, Vendor.NVIDIA), (install.is_rocm, Vendor.AMD), (install.has_plugin, None)]
    trial = try_python(install.env, machine.here and any(fits and machine.usable(vendor) for fits, vendor in wanted))
    findings = tuple(judge_trial(trial, install.pip(), install.afresh().replace("Or deploy", "Deploy")))
    return Check(RUN, describe(trial), findings, tuple(trial.outcome.tail(20)))
