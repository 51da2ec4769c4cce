"""Turns the end of a trial run, whatever it was, into findings."""

import shlex
from collections.abc import Iterator
from dataclasses import replace

from tfenv.diagnosis.inspectors.trial import Trial, time_limit
from tfenv.findings import Finding, Severity, error

# What a run that had to fail for an earlier finding is folded into.
SYMPTOMS = ("import-failed", "crashed", "hung", "gpu-not-listed", "gpu-cannot-compute")


def judge_trial(trial: Trial, pip: str | None, afresh: str) -> Iterator[Finding]:
    from tfenv.verifier.engine import KNOWN_ANSWERS

    facts, outcome, log = trial.facts, trial.outcome, trial.outcome.tail(6)
    said = " ".join(str(facts.get("error", "")).split())
    said = said if len(said) < 500 else f"{said[:200]} ... {said[-300:]}"
    if facts.get("done") and (facts.get("gpus") or not trial.use_gpu):
        for name, values in (item for answers in facts["answers"] for item in answers.items()):
            if not all(abs(a - b) <= b * 1e-5 for a, b in zip(values, KNOWN_ANSWERS[name], strict=True)):
                cause = f"The {name} gave {values}, not {KNOWN_ANSWERS[name]}."
                yield error("wrong-answer", "TensorFlow computes wrong answers", cause, afresh)
        return
    yield from _recognised(trial, pip)
    if trial.use_gpu and facts.get("gpus") == []:
        cause = "The machine has a GPU that should suit it, and TensorFlow runs on the CPU without saying so."
        yield error("gpu-not-listed", "TensorFlow lists no GPU", cause, afresh, log)
    elif outcome.status is None:
        cause = (
            f"It was stopped after {time_limit()} s. A stuck driver does that, and so does a first compilation "
            "for a new card."
        )
        fix = "Check that nvidia-smi answers. To wait longer, set TFENV_TF_VERIFY_TIMEOUT to the seconds."
        yield error("hung", f"TensorFlow hangs while {trial.stage}", cause, fix, log)
    elif not said:
        yield error("crashed", f"TensorFlow dies while {trial.stage}", f"The process {outcome.ending}.", afresh, log)
    elif trial.use_gpu and trial.stage in ("listing devices", "computing"):
        fix = f"Check that the driver works (nvidia-smi), and that the GPU has free memory.\n{afresh}"
        yield error("gpu-cannot-compute", "TensorFlow finds the GPU, but cannot compute on it", said, fix, log)
    else:
        yield error("import-failed", f"TensorFlow fails while {trial.stage}", said, afresh, log)


def _recognised(trial: Trial, pip: str | None) -> Iterator[Finding]:
    """What the log rules make of the child's output. Hiding the GPU causes messages of its own, which are left out."""
    from tfenv.diagnosis.logs.conclusions import Context
    from tfenv.diagnosis.logs.explain import explain_text

    lines = [line for line in trial.outcome.stderr.splitlines() if trial.use_gpu or "cuda" not in line.lower()]
    text = "\n".join([*lines, str(trial.facts.get("error", "")), trial.outcome.ending])
    explanation = explain_text(text, Context(pip=tuple(shlex.split(pip))) if pip else Context())
    for finding, follows in explanation.items():
        if finding.severity is not Severity.INFO and "*" not in follows:
            yield replace(finding, evidence=finding.evidence[:3])


def describe(trial: Trial) -> str:
    if trial.use_gpu and trial.facts.get("gpus") == []:
        return f"TensorFlow {trial.facts.get('version')} loaded, and lists no GPU"
    if not trial.facts.get("done"):
        return f"failed while {trial.stage}"
    on_gpu = trial.use_gpu
    return f"TensorFlow {trial.facts.get('version')} loaded and computed on the {'GPU' if on_gpu else 'CPU'}"
