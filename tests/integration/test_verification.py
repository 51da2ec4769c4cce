"""Verification can fail, and a failure keeps the folder as it was."""

from dataclasses import replace

import pytest

from tests.support.cli import linked_copy, manifest_of, rewrite, root_of, tfenv
from tfenv import TfenvError
from tfenv.runtime.machine import Machine
from tfenv.runtime.manifest import read_manifest
from tfenv.verifier.verify import verify

ADDS_FOR_MATMUL = "import tensorflow; tensorflow.matmul = tensorflow.add\n"


def test_a_tensorflow_that_computes_a_wrong_answer_is_refused(oldest, tmp_path, no_gpu):
    folder = linked_copy(oldest, tmp_path / "tf")
    (root_of(folder) / "lib/python3.7/site-packages/wrong.pth").write_text(ADDS_FOR_MATMUL)
    before = manifest_of(folder)
    (finding,) = tfenv("check", folder, "--full", "--json", status=1).json["findings"]
    assert finding["code"] == "wrong-answer"
    assert "The matmul gave [2.0, 4.0, 6.0, 8.0], not [7, 10, 15, 22]." in finding["cause"]
    again = ["deploy", folder, "--binding", "gradient==1.15.0", "--env", "A=1", "--json"]
    assert tfenv(*again, env=no_gpu, status=1).codes == ["wrong-answer"]
    assert manifest_of(folder) == before


def test_a_ptxas_that_does_not_run_fails_the_verification(native, tmp_path):
    folder = linked_copy(native, tmp_path / "tf")
    ptxas = root_of(folder) / "nvidia/cuda_nvcc/bin/ptxas"
    rewrite(ptxas, bytes(ptxas.stat().st_size))
    without_gpu = Machine(replace(Machine.local().system, gpus=()))
    with pytest.raises(TfenvError) as failure:
        verify(folder, read_manifest(folder).runtimes[0], without_gpu)
    assert failure.value.finding.code == "ptxas-broken"
