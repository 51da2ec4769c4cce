"""Verifies a deployed runtime, loaded the way an app will load it, and says exactly how far that got."""

import os
from dataclasses import replace
from pathlib import Path

from tfenv.errors import Exit, TfenvError
from tfenv.findings import Command, Finding, Severity, info
from tfenv.host.requirements import describe_needs, system_problem
from tfenv.profiles.model import Kind
from tfenv.resolver.plan import Build
from tfenv.runtime.activation import applied, root_of, settings
from tfenv.runtime.devices import missing_libraries
from tfenv.runtime.machine import Machine
from tfenv.runtime.manifest import Runtime, Verified
from tfenv.runtime.selection import Selection, select
from tfenv.storage import layout
from tfenv.storage.folder import read_runtime_lock
from tfenv.util import process
from tfenv.util.wording import listing
from tfenv.verifier import cuda
from tfenv.verifier.engine import Job, run_tensorflow
from tfenv.verifier.judge import failed, judge, with_added_files

_WORK = {
    Kind.PYTHON: "a matmul, a convolution and the gradient 17502",
    Kind.LIBTENSORFLOW: "an eager matmul and the gradient 17502",
}
# Where selection fails for these, the runtime is at fault or the card is here, so it is no missing GPU.
_FAILURES = ("runtime-damaged", "rocm-libraries-missing")


def verify(folder: Path, runtime: Runtime, machine: Machine) -> tuple[Runtime, list[Finding]]:
    """The runtime with its verification result. Raises TfenvError if it should work here and does not."""
    root = root_of(folder, runtime)
    build = read_runtime_lock(root).runtimes[0].build
    _check_cuda_files(root, runtime, build)
    # A WSL2 runtime loads on plain Linux too; only its GPU is out of reach.
    if problem := system_problem(replace(runtime.requires, wsl=None), machine.system, "the runtime"):
        return _not_run(runtime, problem)
    selection = select(folder, (runtime,), machine)
    if selection.runtime is None and selection.findings[-1].code in _FAILURES:
        raise TfenvError(selection.findings[-1], Exit.PROBLEM)
    if lacking := missing_libraries(runtime, machine):
        words = f"It could not be loaded here without ROCm. {lacking.cause}"
        return replace(runtime, verified=Verified.NO, verification=words), [replace(lacking, severity=Severity.WARNING)]
    job = _job(folder, runtime, build, selection)
    if failure := judge(run_tensorflow(job), folder, runtime):
        raise TfenvError(with_added_files(failure, folder, runtime), Exit.PROBLEM)
    _check_ptxas(root, runtime, build)
    if selection.runtime is None:
        return _loaded_only(runtime, job, selection.findings[-1])
    device = "GPU" if job.use_gpu else "CPU"
    words = f"It computed {_WORK[runtime.kind]} on the {device}."
    return replace(runtime, verified=Verified.COMPUTED, verification=words), []


def _job(folder: Path, runtime: Runtime, build: Build, selection: Selection) -> Job:
    root = root_of(folder, runtime)
    base = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    environ = applied(base, settings(folder, runtime, base, selection.visible_devices))
    python = None
    if (root / layout.HOST_PROGRAM).exists():
        python = root / layout.HOST_PROGRAM
        environ["PYTHONHOME"] = str(root)
    elif runtime.load.python_executable:
        python = root / runtime.load.python_executable
    return Job(
        python=python,
        root=root,
        recipe=runtime.load,
        environ=environ,
        use_gpu=bool(runtime.requires.gpu and selection.runtime),
        symbols=build.symbols,
        libraries=cuda.libraries_to_load(root, runtime.load, build),
    )


def _not_run(runtime: Runtime, problem: Finding) -> tuple[Runtime, list[Finding]]:
    words = f"It could not be run here. {problem.cause}"
    fix = Command.of("tfenv", "check", "--full", label="On its own machine, run")
    note = info("not-verified", f"{runtime.label} is not verified", words, fix)
    return replace(runtime, verified=Verified.NO, verification=words), [note]


def _loaded_only(runtime: Runtime, job: Job, why_no_gpu: Finding) -> tuple[Runtime, list[Finding]]:
    loads = "It loads"
    if job.libraries:
        loads = f"All {len(job.libraries)} CUDA libraries load from the runtime"
    words = f"{loads}, and it computed {_WORK[runtime.kind]} on the CPU. Nothing has run on a GPU."
    fix = Command.of("tfenv", "check", "--full", "--require-gpu", label="Where it will run, check it")
    cause = f"{why_no_gpu.cause} To run, it will need {describe_needs(runtime.requires)}."
    note = info("gpu-not-here", "no GPU here can verify the runtime", cause, fix)
    return replace(runtime, verified=Verified.LOADED, verification=words), [note]


def _check_cuda_files(root: Path, runtime: Runtime, build: Build) -> None:
    if missing := cuda.missing_files(root, runtime.load, build):
        cause = f"It would not find {listing(missing)}, and would fall back to the CPU."
        raise TfenvError(failed("cuda-library-missing", runtime, "lacks CUDA libraries", cause), Exit.PROBLEM)


def _check_ptxas(root: Path, runtime: Runtime, build: Build) -> None:
    if not build.cuda:
        return
    for ptxas in layout.xla_tools(root, build).glob("bin/ptxas*"):
        outcome = process.run([ptxas, "--version"], timeout=60)
        if not outcome.ok:
            cause = f"It {outcome.ending}."
            failure = failed("ptxas-broken", runtime, "cannot run its ptxas", cause, evidence=outcome.tail())
            raise TfenvError(failure, Exit.PROBLEM)
