"""The check that loads TensorFlow and computes with it."""

from dataclasses import replace

from tfenv.diagnosis.checklist import Check, CheckKind, apply
from tfenv.diagnosis.logs.conclusions import Context
from tfenv.diagnosis.rules import run as run_rules
from tfenv.findings import Command
from tfenv.verifier.engine import Job, Result, run_tensorflow

QUICK = Check.left_out(CheckKind.RUN, "left out by --quick")
ELSEWHERE = Check.left_out(CheckKind.RUN, "it cannot run on this machine")
_TIME_LIMIT = 180


def examine_run(job: Job, context: Context, afresh: Command) -> Check:
    """`context` is for the log rules, which read what the run prints. `afresh` is the fix of last resort."""
    environ = {**job.environ, "TF_CPP_MIN_LOG_LEVEL": "0"}
    result = run_tensorflow(replace(job, environ=environ, default_time_limit=_TIME_LIMIT))
    findings = apply(run_rules.RULES, run_rules.Run(result, context, afresh))
    return Check.of(CheckKind.RUN, _describe(result), findings, result.outcome.tail(20))


def _describe(result: Result) -> str:
    if result.lists_no_gpu:
        return f"TensorFlow {result.version} loaded, and lists no GPU"
    if not result.done:
        return f"failed while {result.stage}"
    if result.use_gpu:
        return f"TensorFlow {result.version} loaded and computed on the GPU"
    return f"TensorFlow {result.version} loaded and computed on the CPU"
