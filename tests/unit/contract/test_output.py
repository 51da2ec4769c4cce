"""The exit statuses and JSON keys of commands that need no real deployment."""

import json
import signal
import subprocess
import sys

import pytest

from tests.support.cli import TFENV, Result, tfenv
from tests.unit.contract.release import DATA, broken_keys, broken_output, pinned
from tfenv import read_target

CASES = pinned("output")
INTERRUPTED = CASES.pop("interrupted")


@pytest.mark.parametrize("name", CASES)
def test_status_and_keys(name, workspace, isolated, driver):
    case = CASES[name]
    env = isolated | driver.env(**case.get("driver", {})) | {"CUDA_HOME": workspace / "cuda"}
    result = tfenv(*case["command"].split(), cwd=workspace, env=env, status=None)
    assert broken_output(result, case) == []


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
def test_an_interrupted_command():
    with subprocess.Popen(
        [*TFENV, *INTERRUPTED["command"].split()],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job inherits SIG_IGN
    ) as process:
        process.stdin.write("a line\n" * 200_000)  # more than a pipe holds, so this returns once tfenv is reading
        process.stdin.flush()
        process.send_signal(signal.SIGINT)
        stdout, stderr = process.communicate(timeout=60)
    assert broken_output(Result(process.returncode, stdout, stderr), INTERRUPTED) == []


def test_run_exits_with_the_status_of_its_command(workspace, driver):
    result = tfenv("run", "sh", "-c", "echo $GREETING; exit 42", cwd=workspace, env=driver.env(), status=None)
    assert (result.status, result.stdout) == (42, "hello\n")


def test_every_key_of_a_target_file_is_read():
    written = json.loads((DATA / "target.json").read_text())
    target = read_target(DATA / "target.json")
    del written["schema"]
    for gpu, keys in zip(target.gpus, written.pop("gpus"), strict=True):
        assert {key: getattr(gpu, key) for key in keys} == keys
    assert list(target.cpu_flags) == written.pop("cpu_flags")
    assert {key: getattr(target, key) for key in written} == written


@pytest.mark.parametrize(
    ("document", "problems"),
    [
        ({"items": [{"size": 1, "added": True}], "added": 2}, []),
        ({"items": [{"size": 1}, {}]}, ["items[].size was integer, and is integer or missing"]),
        ({"items": [{"size": "1"}]}, ["items[].size was integer, and is string"]),
        ({"items": []}, ["items[].size was integer, and is missing"]),
        ({"items": None}, ["items[].size was integer, and is missing"]),
    ],
)
def test_the_comparison_allows_only_additions(document, problems):
    assert broken_keys(document, {"items[].size": "integer"}) == problems
