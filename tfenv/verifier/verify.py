"""Proves a runtime in a child process, loaded the way an app will load it, and says exactly how far that got."""

import contextlib
import json
import os
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from tfenv.builder.build import layout
from tfenv.builder.host_program import EMBEDDER
from tfenv.builder.wiring import unreachable, xla_tools
from tfenv.deployer.proofs import Proof
from tfenv.errors import Exit, TfenvError
from tfenv.findings import Finding, Severity, info
from tfenv.host.model import Host
from tfenv.host.requirements import describe_needs, system_problem
from tfenv.profiles.model import Kind
from tfenv.resolver.plan import Build
from tfenv.runtime.activation import applied, settings
from tfenv.runtime.manifest import Runtime, Verified
from tfenv.runtime.selection import device_problem, hide_unfit, missing_libraries
from tfenv.storage.folder import read_runtime_lock
from tfenv.util import process
from tfenv.util.binaries import read_binary
from tfenv.util.records import dump
from tfenv.util.wording import command, listing
from tfenv.verifier.judge import Run, failed, is_cuda, judge, with_added_files

_WORK = {
    Kind.PYTHON: "a matmul, a convolution and the gradient 17502",
    Kind.LIBTENSORFLOW: "an eager matmul and the gradient 17502",
}
_SCRIPT = Path(__file__).parent / "payload" / "compute.py"
_HIDE_GPUS = {"CUDA_VISIBLE_DEVICES": "-1", "HIP_VISIBLE_DEVICES": "-1", "DML_VISIBLE_DEVICES": "-1"}


def verify(
    folder: Path, runtime: Runtime, system: Host, machine: Callable[[], Host], proof: Proof | None = None
) -> tuple[Runtime, list[Finding]]:
    """The runtime with its verdict. Raises TfenvError if it should work here and does not."""
    root, needs = Path(os.path.abspath(folder / runtime.path)), runtime.requires
    build = read_runtime_lock(root).runtimes[0].build
    opened = _check_wiring(root, runtime, build)
    if problem := system_problem(replace(needs, wsl=None), system, "the runtime"):
        words = f"It could not be run here. {problem.cause}"
        note = info(
            "not-verified", f"{runtime.label} is not verified", words, "On its own machine, run:  tfenv check --full"
        )
        return replace(runtime, verified=Verified.NO, verification=words), [note]
    absent = needs.gpu and (system_problem(needs, system, "it") or device_problem(runtime, machine(), folder))
    if needs.gpu and (lacking := missing_libraries(runtime, machine())):
        if absent == lacking:  # the card is here, so its libraries should be too
            raise TfenvError(lacking, Exit.PROBLEM)
        words = f"It could not be loaded here without ROCm. {lacking.cause}"
        return replace(runtime, verified=Verified.NO, verification=words), [replace(lacking, severity=Severity.WARNING)]
    use_gpu = bool(needs.gpu) and not absent
    visible = hide_unfit(runtime, machine())[1] if use_gpu else None
    run = _run(folder, root, runtime, {"use_gpu": use_gpu, "symbols": build.symbols, "open": opened}, visible)
    if failure := judge(run, runtime, root, use_gpu):
        raise TfenvError(with_added_files(failure, folder, runtime), Exit.PROBLEM)
    _check_ptxas(root, runtime, build)
    if proof:
        proof.record(run.facts["mapped"])
    work = _WORK[runtime.kind]
    if not absent:
        return replace(
            runtime,
            verified=Verified.COMPUTED,
            verification=f"It computed {work} on the {'GPU' if use_gpu else 'CPU'}.",
        ), []
    loads = f"All {len(opened)} CUDA libraries load from the runtime" if opened else "It loads"
    words = f"{loads}, and it computed {work} on the CPU. Nothing has run on a GPU."
    cause = f"{absent.cause.partition(' It needs')[0]} To run, it will need {describe_needs(needs)}."
    note = info(
        "gpu-not-here",
        "no GPU here can prove the runtime",
        cause,
        "Where it will run, check it:  tfenv check --full --require-gpu",
    )
    return replace(runtime, verified=Verified.LOADED, verification=words), [note]


def verified_before(folder: Path, runtime: Runtime, when: str) -> tuple[Runtime, list[Finding]]:
    """The verdict for a runtime whose proof is on record."""
    words = f"An identical copy computed {_WORK[runtime.kind]} on this machine's CPU, at {when}."
    cause = "Every file has the same SHA-256, and the machine and the environment are the same."
    fix = f"To compute again:  {command('tfenv', 'check', folder, '--full')}"
    note = info("verification-reused", "a recorded verification was reused", cause, fix)
    return replace(runtime, verified=Verified.COMPUTED, verification=words), [note]


def _check_wiring(root: Path, runtime: Runtime, build: Build) -> list[str]:
    """Follows TensorFlow's search by hand, since with no driver it tries nothing. Returns the libraries to load."""
    if not build.cuda:
        return []
    site, binaries = layout(root, build)
    missing = unreachable(build.cuda.libraries, binaries, runtime.load, root)
    tools = xla_tools(site) or site
    missing += [name for name in ("bin/ptxas*", "nvvm/libdevice/libdevice.10.bc") if not any(tools.glob(name))]
    if missing:
        cause = f"It would not find {listing(missing)}, and would fall back to the CPU."
        raise TfenvError(failed(runtime, "cuda-library-missing", "lacks CUDA libraries", cause), Exit.PROBLEM)
    if runtime.load.dll_directories:
        return [
            str(path)
            for folder in runtime.load.dll_directories
            for name in build.cuda.libraries
            for path in (root / folder).glob(name)
        ]
    paths = [root / path for path in (*runtime.load.preload, *runtime.load.guarded) if is_cuda(path)]
    return [str(path) for path in paths if "libcuda.so.1" not in read_binary(path).needed]


def _check_ptxas(root: Path, runtime: Runtime, build: Build) -> None:
    tools = xla_tools(layout(root, build)[0]) if build.cuda else None
    for ptxas in tools.glob("bin/ptxas*") if tools else ():
        if not (outcome := process.run([ptxas, "--version"], timeout=60)).ok:
            raise TfenvError(
                failed(runtime, "ptxas-broken", "cannot run its ptxas", f"It {outcome.ending}.", "", outcome.tail()),
                Exit.PROBLEM,
            )


def _run(folder: Path, root: Path, runtime: Runtime, job: dict[str, Any], visible: str | None) -> Run:
    base = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    env = applied(base, settings(folder, runtime, base, visible)) | ({} if job["use_gpu"] else _HIDE_GPUS)
    program: list[str | Path] = [*process.python_script(_SCRIPT)]
    if runtime.load.python_executable:
        embedded = (root / EMBEDDER).exists()
        program = [root / (EMBEDDER if embedded else runtime.load.python_executable), "-B", "-X", "utf8", _SCRIPT]
        env |= {"PYTHONHOME": str(root)} if embedded else {}
    # Keras and the driver write below the home folder, which is not ours to change.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        env |= {"HOME": home, "KERAS_HOME": home, "CUDA_CACHE_PATH": home, "TF_FORCE_GPU_ALLOW_GROWTH": "true"}
        job |= {"root": str(root), "recipe": dump(runtime.load)}
        outcome = process.run(program, timeout=_time_limit(), env=env, cwd=home, stdin=json.dumps(job))
    facts: dict[str, Any] = {"stage": "starting"}
    for line in outcome.stdout.splitlines():
        if line.startswith("tfenv:"):
            with contextlib.suppress(ValueError):
                facts |= json.loads(line[6:])
    return Run(facts, outcome)


def _time_limit() -> float:
    text = os.environ.get("TFENV_TF_VERIFY_TIMEOUT", "")
    return int(text) if text.isascii() and text.isdigit() and len(text) < 7 else 900  # a first JIT can take minutes
