"""What went wrong in a verification, from what its child process reported."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tfenv.findings import Finding, error
from tfenv.profiles import catalog
from tfenv.profiles.model import Source
from tfenv.runtime.manifest import Runtime, repair_command
from tfenv.storage.inventory import added_files, read_inventory, walk
from tfenv.util import process
from tfenv.util.versions import numbers
from tfenv.util.wording import listing, redact

KNOWN_ANSWERS = {"matmul": [7, 10, 15, 22], "convolution": [27, 37, 57, 67], "gradient": [17502]}


@dataclass(frozen=True)
class Run:
    facts: dict[str, Any]
    outcome: process.Outcome


def failed(
    runtime: Runtime, code: str, title: str, cause: str, fix: str = "", evidence: list[str] | None = None
) -> Finding:
    fix = fix or "Try another --tensorflow, or leave out packages given with --with and -r, to see which is at fault."
    return error(code, f"{runtime.label} {title}", redact(cause), fix, map(redact, evidence or ()))


def with_added_files(failure: Finding, folder: Path, runtime: Runtime) -> Finding:
    root = folder / runtime.path
    inventory = read_inventory(root)
    if not inventory or not (added := added_files(dict(walk(root)), inventory)):
        return failure
    cause = f"{failure.cause}\nFiles have been added to {root}, and may be at fault."
    fix = f"Remove them, or build afresh:  {repair_command(folder)} --rebuild\n{failure.fix}"
    return replace(
        failure, cause=cause, fix=fix, evidence=(*(f"added: {name}" for name in added[:8]), *failure.evidence)
    )


def is_cuda(path: str) -> bool:
    return os.path.basename(path).startswith(tuple(catalog.table("cuda")["wired"]))


def judge(run: Run, runtime: Runtime, root: Path, use_gpu: bool) -> Finding | None:
    facts, log = run.facts, run.outcome.tail()
    if missing := facts.get("missing_symbols"):
        cause = f"It does not export {listing(missing)}."
        return failed(
            runtime,
            "symbols-missing",
            "lacks calls that the binding makes",
            cause,
            "Leave --tensorflow and --source to --binding.",
        )
    if not facts.get("done"):
        return _unfinished(run, runtime, use_gpu)
    # SciSharp and AMD number their patches themselves.
    digits = 2 if runtime.source is Source.NUGET or runtime.profile in ("rocm", "directml") else 3
    if (*numbers(facts["version"]), 0, 0)[:digits] != (*numbers(runtime.tensorflow), 0, 0)[:digits]:
        return failed(
            runtime,
            "wrong-version",
            "is another version",
            f"It reports {facts['version']}.",
            "Check what your mirror serves.",
        )
    if use_gpu and not facts["gpus"]:
        cause = "The machine has a GPU that should suit it, and TensorFlow would silently use the CPU."
        return failed(
            runtime,
            "gpu-not-listed",
            "lists no GPU",
            cause,
            "Check the driver:  tfenv detect\nOr deploy with --cpu.",
            log,
        )
    for answers in facts["answers"]:
        for name, values in answers.items():
            if not all(abs(got - want) <= want * 1e-5 for got, want in zip(values, KNOWN_ANSWERS[name], strict=True)):
                return failed(
                    runtime,
                    "wrong-answer",
                    "computes wrong answers",
                    f"The {name} gave {values}, not {KNOWN_ANSWERS[name]}.",
                )
    real = os.path.realpath(root)
    if strangers := [
        path
        for path in facts["mapped"]
        if runtime.requires.gpu and is_cuda(path) and not Path(path).is_relative_to(real)
    ]:
        fix = "Check LD_PRELOAD and /etc/ld.so.preload."
        return failed(
            runtime, "host-cuda-used", "loads the machine's CUDA libraries", f"It loaded {listing(strangers)}.", fix
        )
    return None


def _unfinished(run: Run, runtime: Runtime, use_gpu: bool) -> Finding:
    stage, said = run.facts["stage"], " ".join(run.facts.get("error", "").split())
    cause = f"While {stage}: " + (
        (said if len(said) < 600 else f"{said[:250]} ... {said[-350:]}") or f"the process {run.outcome.ending}."
    )
    if use_gpu and stage in ("listing devices", "computing"):
        fix = (
            "Check that the driver works (nvidia-smi) and that the GPU has free memory.\nTo deploy without this "
            "GPU, hide it:  CUDA_VISIBLE_DEVICES=-1"
        )
        return failed(
            runtime, "gpu-cannot-compute", "finds the GPU but cannot compute on it", cause, fix, run.outcome.tail()
        )
    everything = said + run.outcome.stderr
    if "CXXABI_" in everything or "GLIBCXX_" in everything or "libstdc++.so.6: cannot open" in everything:
        fix = (
            "Install or update libstdc++ (apt-get install libstdc++6), or choose an older --tensorflow or "
            "another --source."
        )
        return failed(
            runtime, "libstdcxx-too-old", "needs a newer libstdc++ than the system has", cause, fix, run.outcome.tail()
        )
    return failed(runtime, "verification-failed", "does not work", cause, "", run.outcome.tail())
