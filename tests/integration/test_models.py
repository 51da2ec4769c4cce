"""Models that the oldest and the newest release save, and packages beside them."""

import shutil
from pathlib import Path

import pytest

from tests.support.cli import DATA, linked_copy, manifest_of, run, tfenv
from tests.support.mirror import make_wheel

SAVE = Path(__file__).parents[1] / "support" / "save_models.py"
GRADIENT = ["--binding", "gradient==1.15.0"]


def saved_by(deployment, folder):
    folder.mkdir()
    run(deployment / "bin/python", "-B", SAVE, cwd=folder, env={"KERAS_HOME": folder})
    return folder


def verification(result):
    return result.json["runtimes"][0]["verification"]


def test_the_c_library_loads_a_model_again_when_it_changes(small, tmp_path):
    folder = linked_copy(small, tmp_path / "tf")
    model = shutil.copytree(DATA / "models/1.15/session_model", tmp_path / "my models" / "net")
    deploy = ["deploy", folder, "--cpu", "--binding", "tensorflowsharp", "--model", model, "--json"]
    assert verification(tfenv(*deploy)).endswith("It loaded net through the C API, and called it with zeros.")
    assert "Verifying" not in tfenv(*deploy).stderr
    for name in ("tfenv.json", "tfenv.lock"):
        assert "my models" not in (folder / name).read_text()
    before = manifest_of(folder)
    (weights,) = model.glob("variables/*.data-*")
    weights.write_bytes(weights.read_bytes()[:100])
    assert tfenv(*deploy, status=1).codes[-1] == "model-damaged"
    assert tfenv("check", folder, "--full", "--json", status=1).codes[-1] == "model-damaged"
    shutil.rmtree(model)
    assert "model-not-shown" in tfenv("check", folder, "--full", "--json").codes
    shutil.copytree(DATA / "models/2.22/session_model", model)
    assert tfenv(*deploy, status=1).codes[-1] == "model-load-failed"
    assert manifest_of(folder) == before


@pytest.mark.on_demand
def test_an_old_keras_model_with_packages(oldest, tmp_path, no_gpu):
    folder = linked_copy(oldest, tmp_path / "tf")
    models = saved_by(oldest, tmp_path / "models")
    result = tfenv("deploy", folder, *GRADIENT, "--model", models / "plain.h5", "--json", env=no_gpu)
    assert verification(result).endswith("It loaded plain.h5, and called it with zeros.")
    shutil.rmtree(models)
    before = manifest_of(folder)
    misfit = make_wheel(tmp_path, "for-two", content=b"from tensorflow import experimental_dlpack\n")
    (finding,) = tfenv("add", "--dir", folder, misfit, "--json", env=no_gpu, status=1).json["findings"][-1:]
    assert (finding["code"], finding["title"][:11]) == ("import-failed", "for-two 1.0")
    assert manifest_of(folder) == before
    needs_gl = make_wheel(tmp_path, "viewer", content=b"import ctypes; ctypes.CDLL('libabsentGL.so.1')\n")
    result = tfenv("add", "--dir", folder, needs_gl, "--json", env=no_gpu)
    assert result.json["runtimes"][0]["not_shown"] == [
        "It was not shown that viewer imports. It needs the system library libabsentGL.so.1.",
        "It was not shown that plain.h5 loads. It was not at hand.",
    ]
    assert "import-not-shown" in tfenv("check", folder, "--full", "--json", env=no_gpu).codes
    result = tfenv("deploy", folder, "--lock", folder / "tfenv.lock", "--skip-import", "viewer", "--json", env=no_gpu)
    assert "that viewer imports. It was skipped, as asked." in verification(result)


def deploy_models(deployment, folder, flags, env, expected):
    models = saved_by(deployment, folder / "models")
    copy = linked_copy(deployment, folder / "tf")
    for name, words in expected.items():
        result = tfenv("deploy", copy, *flags, "--model", models / name, "--json", env=env)
        assert words in verification(result)


def test_a_new_saved_model(newest, tmp_path, no_gpu):
    deploy_models(newest, tmp_path, [], no_gpu, {"exported": "It loaded exported, and called it"})


@pytest.mark.on_demand
def test_every_format_of_the_newest_release(newest, tmp_path, no_gpu):
    expected = {
        "plain.keras": "and called it",
        "plain.h5": "and called it",
        "custom.keras": "It needs your code for Doubler.",
        "lambda.keras": "tfenv never runs",
        "lambda.h5": "tfenv never runs",
        "plain.weights.h5": "only weights",
    }
    deploy_models(newest, tmp_path, [], no_gpu, expected)


@pytest.mark.on_demand
def test_every_format_of_the_oldest_release(oldest, tmp_path, no_gpu):
    expected = dict.fromkeys(("exported", "session_model", "frozen.pb", "frozen.pbtxt"), "and called it")
    expected |= {"custom.h5": "It needs your code for Doubler.", "lambda.h5": "tfenv never runs"}
    deploy_models(oldest, tmp_path, GRADIENT, no_gpu, expected)
