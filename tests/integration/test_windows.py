"""win-x64 deployments made on Linux, run under Wine."""

import json
import shutil
import sys

import pytest
import rattler

from tests.support.cli import manifest_of, need, root_of, run, tfenv
from tests.support.driver import LIST_GPUS, build_windows_driver
from tests.support.wine import set_up_wine, windows_path
from tfenv.sources.download import download
from tfenv.sources.mirrors import conda_channel
from tfenv.sources.network import Network

WINDOWS = ["--platform", "win-x64"]
C_PROGRAM = r"""
#include <stdio.h>
#include <tensorflow/c/c_api.h>
int main(void) { printf("%s %d", TF_Version(), TF_GetCode(TF_NewStatus())); return 0; }
"""


@pytest.fixture(scope="module")
def wine(tmp_path_factory):
    need("wine", "x86_64-w64-mingw32-gcc")
    made = set_up_wine(tmp_path_factory.mktemp("wine"))
    yield made
    made.run("-k", program="wineserver", status=None)
    shutil.rmtree(made.folder)


@pytest.fixture
def windows_driver(wine):
    build_windows_driver(wine.system32)
    yield {"STANDIN_DRIVER": "560.94", "STANDIN_GPUS": "8.6"}
    for name in ("nvml.dll", "nvcuda.dll"):
        (wine.system32 / name).unlink()


def test_detect(wine, windows_driver):
    found = wine.tfenv("detect", "--json", env=windows_driver).json
    assert (found["platform"], found["os"][:10]) == ("win-x64", "Windows 10")
    assert "avx" in found["cpu_flags"]
    assert [(gpu["compute_capability"], gpu["driver"]) for gpu in found["gpus"]] == [("8.6", "560.94")]
    assert found["vc_runtime"]["path"].endswith("msvcp140_1.dll")


def test_a_cross_deployment_is_verified_by_a_full_check_there(wine, tmp_path):
    folder = tmp_path / "my äpp"
    (runtime,) = tfenv("deploy", folder, *WINDOWS, "--cpu", "--tensorflow", "2.10", "--slim", "--json").json["runtimes"]
    assert runtime["verified"] == "no"
    assert not (root_of(folder) / "python.exe").stat().st_mode & 0o002
    assert tfenv("check", folder, "--json", status=1).codes == ["wrong-platform"]
    assert wine.tfenv("check", windows_path(folder), "--full", "--json").json["selected"]["verified"] == "computed"
    assert manifest_of(folder)["runtimes"][0]["verified"] == "computed"
    python = ["run", "--dir", windows_path(folder), "--", "python", "-c"]
    assert wine.tfenv(*python, "raise SystemExit(7)", status=7).status == 7
    # Linux sees only the last byte of a status, so a Windows program reads it.
    crash = [*python, "import ctypes; ctypes.windll.kernel32.ExitProcess(0xC0000005)"]
    watcher = "import subprocess, sys; print(hex(subprocess.call([sys.executable, '-m', 'tfenv', *sys.argv[1:]])))"
    assert wine.run(wine.folder / "python/python.exe", "-c", watcher, *crash).stdout.strip() == "0xc0000005"


@pytest.mark.on_demand
@pytest.mark.parametrize("version", ["2.10.1", "2.15.1"])
def test_a_windows_program_loads_the_c_library(wine, tmp_path, version):
    folder = tmp_path / "tf"
    tfenv("deploy", folder, *WINDOWS, "--cpu", "--libtensorflow", "--tensorflow", version)
    root = root_of(folder)
    assert (root / "lib/tensorflow.dll").samefile(root / "lib/libtensorflow.dll")
    assert wine.tfenv("check", windows_path(folder), "--full", "--json").json["selected"]["verified"] == "computed"
    (tmp_path / "main.c").write_text(C_PROGRAM)
    run(
        "x86_64-w64-mingw32-gcc",
        "main.c",
        "-I",
        root / "include",
        root / "lib/tensorflow.dll",
        "-o",
        "main.exe",
        cwd=tmp_path,
    )
    assert (
        wine.tfenv("run", "--dir", "tf", "--", windows_path(tmp_path / "main.exe"), cwd=tmp_path).stdout
        == f"{version} 0"
    )


@pytest.mark.on_demand
def test_a_cuda_deployment_lists_a_gpu(wine, windows_driver, tmp_path):
    tfenv("deploy", tmp_path, *WINDOWS, "--gpu")
    assert "GPUS 1" in wine.run(root_of(tmp_path) / "python.exe", "-c", LIST_GPUS, env=windows_driver).stdout
    hidden = windows_driver | {"CUDA_VISIBLE_DEVICES": "-1"}
    assert wine.tfenv("check", windows_path(tmp_path), "--json", env=hidden, status=1).codes == ["gpu-hidden"]


@pytest.mark.on_demand
@pytest.mark.parametrize("flags", [[], ["--binding", "gradient"]], ids=["plugin", "fork"])
def test_directml_loads(wine, tmp_path, flags):
    tfenv("deploy", tmp_path, *WINDOWS, "--profile", "directml", *flags)
    code = "import tensorflow as tf; print(tf.config.experimental.list_physical_devices())"
    result = wine.run(root_of(tmp_path) / "python.exe", "-c", code)
    assert "device_type='CPU'" in result.stdout
    assert "directml" in result.stderr.lower()


def mirror_lock(lock, folder):
    files = lock["runtimes"][0]["files"]
    channel = rattler.Channel(conda_channel(Network())).base_url.rstrip("/")
    for file in (file for file in files if file["source"] == "conda-forge"):
        (folder / file["file"]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(download(f"{channel}/{file['file']}", Network(), flag="--channel"), folder / file["file"])
    wheels = [f"{file['name']}=={file['version']}" for file in files if file["source"] == "wheel"]
    platform = ["--platform", "win_amd64", "--python-version", "3.10"]
    run(sys.executable, "-m", "pip", "download", "--no-deps", *platform, "-d", folder / "wheels", *wheels)


@pytest.mark.on_demand
def test_deploying_from_inside_wine(wine, tmp_path):
    """Wine's HTTPS fails rattler's revocation check, so the files come from a local channel and a folder of wheels."""
    tfenv("lock", *WINDOWS, "--cpu", "--tensorflow", "2.10", "-o", tmp_path / "a.lock")
    mirror_lock(json.loads((tmp_path / "a.lock").read_text()), tmp_path / "mirror")
    sources = ["--channel", windows_path(tmp_path / "mirror"), "--find-links", windows_path(tmp_path / "mirror/wheels")]
    env = {"TFENV_TF_CACHE": windows_path(tmp_path / "cache"), "PIP_NO_INDEX": "1"}
    for folder in ("built", "copied"):
        result = wine.tfenv("deploy", folder, "--lock", "a.lock", *sources, "--json", cwd=tmp_path, env=env)
        assert result.json["runtimes"][0]["verified"] == "computed"
        assert ("from an earlier build" in result.stderr) == (folder == "copied")
