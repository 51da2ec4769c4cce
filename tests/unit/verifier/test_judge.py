"""What verification makes of each way in which a run can go wrong."""

from dataclasses import replace

import pytest

from tests.support.cli import V1
from tfenv.runtime.manifest import read_manifest
from tfenv.util.process import Outcome
from tfenv.verifier.engine import KNOWN_ANSWERS, Result, Stage
from tfenv.verifier.judge import judge

(RUNTIME,) = read_manifest(V1).runtimes
GOOD = Result(
    outcome=Outcome(0, "", ""),
    use_gpu=True,
    time_limit=900,
    stage=Stage.COMPUTING,
    done=True,
    error="",
    version=RUNTIME.tensorflow,
    gpus=["/device:GPU:0", "/device:GPU:1"],
    answers=[KNOWN_ANSWERS, KNOWN_ANSWERS],
    missing_symbols=[],
    mapped=[str(V1 / RUNTIME.path / "lib/libcudart.so.12")],
)


def test_right_answers_pass():
    assert judge(GOOD, V1, RUNTIME) is None


@pytest.mark.parametrize(
    ("changes", "code"),
    [
        ({"answers": [KNOWN_ANSWERS, {"gradient": [17503]}]}, "wrong-answer"),
        ({"answers": [{"matmul": [7, 10, 15, float("nan")]}]}, "wrong-answer"),
        ({"answers": [{"matmul": [7, 10, 15]}]}, "wrong-answer"),
        ({"version": "1.0.0"}, "wrong-version"),
        ({"gpus": []}, "gpu-not-listed"),
        ({"mapped": ["/usr/local/cuda/lib64/libcudart.so.12"]}, "host-cuda-used"),
        ({"missing_symbols": ["TF_SetAttr"]}, "symbols-missing"),
        ({"done": False}, "gpu-cannot-compute"),
        ({"done": False, "stage": Stage.LOADING_TENSORFLOW, "error": "GLIBCXX_3.4.32 not found"}, "libstdcxx-too-old"),
        ({"done": False, "stage": Stage.STARTING, "outcome": Outcome(-11, "", "")}, "verification-failed"),
    ],
)
def test_each_fault_has_its_code(changes, code):
    finding = judge(replace(GOOD, **changes), V1, RUNTIME)
    assert (finding.code, finding.severity) == (code, "error")
    assert finding.actions
