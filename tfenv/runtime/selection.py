"""Which of a deployment's runtimes a machine gets, for every verb. The C# loader's Selection.cs does the same."""

import logging
import os
from dataclasses import dataclass, replace
from pathlib import Path

from tfenv.findings import Finding, SetVariable, Severity, error
from tfenv.host.requirements import system_problem
from tfenv.runtime.devices import device_problem, hide_unfit_cards
from tfenv.runtime.machine import Machine
from tfenv.runtime.manifest import Runtime, repair_command
from tfenv.runtime.stored_request import stored_request
from tfenv.util.wording import listing

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Selection:
    runtime: Runtime | None
    findings: tuple[Finding, ...]  # with no runtime, the last is an error that says why
    visible_devices: str | None = None  # set where some cards must be hidden from the runtime


def forced_profile() -> str:
    """The profile that the user's environment insists on; empty for any."""
    return os.environ.get("TFENV_TF_PROFILE", "").strip().lower()


def select(
    folder: Path, runtimes: tuple[Runtime, ...], machine: Machine, *, require_gpu: bool = False, profile: str = ""
) -> Selection:
    """The first of the runtimes that the machine can use."""
    candidates = [runtime for runtime in runtimes if profile in ("", runtime.profile)]
    if not candidates:
        return Selection(None, (_profile_not_deployed(profile, runtimes),))
    if require_gpu:
        candidates = [runtime for runtime in candidates if runtime.requires.gpu]
    if not candidates:
        return Selection(None, (_gpu_required(folder, runtimes[0], profile),))
    problems: list[Finding] = []
    for runtime in candidates:
        problem = system_problem(runtime.requires, machine.system, runtime.label)
        if not problem and (broken := damage(folder, runtime)):
            # Damage is never a reason to fall back: nobody would notice.
            return Selection(None, (*_passed_over(problems), broken))
        problem = problem or device_problem(folder, runtime, machine)
        if not problem:
            log.info("selected %s", runtime.label)
            left_out, visible_devices = hide_unfit_cards(runtime, machine)
            return Selection(runtime, (*_passed_over(problems), *left_out), visible_devices)
        log.info("passed over %s: %s", runtime.label, problem.cause)
        problems.append(problem)
    return Selection(None, tuple(problems))


def _passed_over(problems: list[Finding]) -> list[Finding]:
    return [replace(problem, severity=Severity.WARNING, title=f"passed over: {problem.title}") for problem in problems]


def _profile_not_deployed(profile: str, runtimes: tuple[Runtime, ...]) -> Finding:
    deployed = listing(runtime.profile for runtime in runtimes)
    cause = f"TFENV_TF_PROFILE asks for it, and the deployment has {deployed}."
    fix = SetVariable("TFENV_TF_PROFILE", None, label="Correct it, or let tfenv choose")
    return error("profile-not-deployed", f"{profile!r} is not a deployed profile", cause, fix)


def _gpu_required(folder: Path, runtime: Runtime, profile: str) -> Finding:
    title = "a GPU is required, but there is no GPU runtime to use"
    if profile:
        cause = "TFENV_TF_PROFILE forces the CPU runtime."
        return error("gpu-required", title, cause, SetVariable("TFENV_TF_PROFILE", None, label="Let tfenv choose"))
    request = stored_request(folder, runtime).without_profile()
    fix = request.command("tfenv", "deploy", folder, adding=["--gpu"], label="Deploy one")
    return error("gpu-required", title, "The deployment holds only a CPU runtime.", fix)


def damage(folder: Path, runtime: Runtime) -> Finding | None:
    """Compares the sizes of the files that the manifest lists."""
    root = folder / runtime.path
    faults = []
    for name, expected in runtime.files.items():
        try:
            size = os.stat(f"{root}/{name}").st_size
        except FileNotFoundError:
            faults.append(f"{name} is missing")
        except OSError:
            faults.append(f"{name} cannot be read")
        else:
            if size != expected:
                faults.append(f"{name} has {size} bytes, not {expected}")
    if not faults:
        return None
    return damaged_files(folder, runtime, faults)


def damaged_files(folder: Path, runtime: Runtime, faults: list[str]) -> Finding:
    """The finding for `faults`, each of which starts with a path below the runtime."""
    evidence = [f"{runtime.path}/{fault}" for fault in faults]
    cause = f"{evidence[0]}."
    if len(faults) > 1:
        cause = f"{evidence[0]}, one of {len(faults)} files that are wrong."
    return error("runtime-damaged", f"{runtime.label} is damaged", cause, repair_command(folder), evidence)
