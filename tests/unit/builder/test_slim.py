"""Which of NVIDIA's files --slim drops, and which programs it strips."""

import shutil

import pytest

import tfenv as api
from tests.support.cli import run
from tests.support.system import need
from tfenv.builder.slim import slim
from tfenv.storage import layout

DROPPED = {"curand/lib/libcurand.so.10", "cusolver/lib/libcusolverMg.so.11", "cuda_nvrtc/lib/libnvrtc.alt.so.12"}
NEEDED = {"cusolver/lib/libcusolver.so.11", "cuda_nvrtc/lib/libnvrtc.so.12", "nccl/lib/libnccl.so.2"}


def left_after_slimming(root, release="2.22", packages=(), installed=""):
    request = api.Request(gpu=True, tensorflow=release, packages=packages)
    (build,) = api.resolve(request, api.Target(platform="linux-x64")).runtimes
    site = layout.site_packages(root, build)
    files = {f"nvidia/{name}": "library" for name in DROPPED | NEEDED}
    files["tensorflow/__init__.py"] = ""
    files["tensorflow-1.dist-info/METADATA"] = "Name: tensorflow\nRequires-Dist: nvidia-curand-cu12\n"
    files["other-1.dist-info/METADATA"] = installed or "Name: pandas\nRequires-Dist: numpy\n"
    for name, text in files.items():
        (site / name).parent.mkdir(parents=True, exist_ok=True)
        (site / name).write_text(text)
    slim(root, build)
    return {name for name in DROPPED | NEEDED if (site / "nvidia" / name).exists()}


def test_what_tensorflow_never_opens_goes_and_nccl_stays(tmp_path):
    assert left_after_slimming(tmp_path) == NEEDED


@pytest.mark.parametrize(
    "case",
    [
        {"release": "2.13"},
        {"packages": ["nvidia-curand-cu12"]},
        {"installed": "Name: torch\nRequires-Dist: nvidia-curand-cu12==10.3.9.90\n"},
        {"installed": "Name: cupy-cuda12x\n"},
    ],
)
def test_all_stays_for_whoever_may_open_it(tmp_path, case):
    assert left_after_slimming(tmp_path, **case) == DROPPED | NEEDED


def test_pythons_own_files_are_stripped_and_still_run_and_nvidias_stay_whole(tmp_path):
    need("gcc")
    functions = "".join(f"int function_{number}(int x) {{ return x + {number}; }}\n" for number in range(1500))
    (tmp_path / "main.c").write_text(functions + "int main(void) { return function_7(35); }")
    run("gcc", "-g", "-o", tmp_path / "program", tmp_path / "main.c")
    request = api.Request(profiles="cpu", tensorflow="2.22", python="3.12")
    (build,) = api.resolve(request, api.Target(platform="linux-x64")).runtimes
    root = tmp_path / "root"
    (layout.site_packages(root, build) / "tensorflow").mkdir(parents=True)
    ours = {"bin/python3.12", "lib/libgomp.so.1", "lib/python3.12/lib-dynload/_sha2.so"}
    names = ours | {"bin/users-tool", "lib/libnvrtc.so.11", "lib/libnccl.so.2", "lib/libcudart.so.11"}
    for name in names:
        (root / name).parent.mkdir(exist_ok=True)
        shutil.copy(tmp_path / "program", root / name)
    slim(root, build)
    assert {name for name in names if (root / name).stat().st_size < (tmp_path / "program").stat().st_size} == ours
    run(root / "bin/python3.12", status=42)
