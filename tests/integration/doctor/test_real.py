"""Real TensorFlow: installs broken by hand are named and cured, and healthy ones get no error and no warning."""

import shutil
import sys

import pytest

from tests.support.cli import linked_copy, manifest_of, need, root_of, run, tfenv
from tests.support.doctor import on_linux_x64, repair_of
from tests.support.dotnet import conda_tool, project
from tests.support.driver import LIST_GPUS
from tests.support.wine import set_up_wine, windows_path
from tfenv.sources import cache

pytestmark = on_linux_x64
UV = [sys.executable, "-m", "uv"]


def uv_settings():
    return {"UV_CACHE_DIR": cache.part("wheels"), "UV_LINK_MODE": "hardlink"}


@pytest.fixture
def by_hand(tmp_path):
    """by_hand(python, *requirements) gives the interpreter of a new virtual environment."""

    def install(version, *requirements):
        python = tmp_path / "my env" / "bin" / "python"
        base = conda_tool(f"python-{version}", f"python {version}.*") / "bin" / "python"
        run(*UV, "venv", "--python", base, python.parents[1], env=uv_settings())
        run(*UV, "pip", "install", "--python", python, *requirements, env=uv_settings())
        return python

    yield install
    shutil.rmtree(tmp_path / "my env", ignore_errors=True)


def faults(path, env, *flags):
    findings = tfenv("doctor", path, "--json", *flags, env=env, status=None).json["findings"]
    return [finding for finding in findings if finding["severity"] != "info"]


def cure(python, env, code):
    """The first finding is the cause and the only error, and its command leaves nothing to report."""
    first, *others = faults(python, env)
    assert (first["code"], first["severity"]) == (code, "error") and all(f["severity"] == "warning" for f in others)
    run("sh", "-c", repair_of(first["fix"]), env=uv_settings())
    result = tfenv("doctor", python, env=env)
    assert "loaded and computed" in result.stdout and "No problem found" in result.stdout, result.stdout


def test_1_15_with_protobuf_4(by_hand, no_gpu):
    cure(by_hand("3.7", "tensorflow-cpu==1.15.0", "protobuf>=4"), no_gpu, "protobuf-mismatch")


@pytest.mark.on_demand
def test_2_10_with_numpy_2(by_hand, no_gpu):
    cure(by_hand("3.10", "tensorflow==2.10.1", "numpy>=2", "pip"), no_gpu, "numpy-mismatch")


@pytest.mark.on_demand
def test_two_distributions_with_one_removed(by_hand, no_gpu):
    python = by_hand("3.12", "tensorflow==2.21.0")
    assert faults(python, no_gpu) == []
    run(*UV, "pip", "install", "--python", python, "tensorflow-cpu==2.21.0", env=uv_settings())
    assert [finding["code"] for finding in faults(python, no_gpu, "--quick")] == ["distributions-overlap"]
    run(*UV, "pip", "uninstall", "--python", python, "tensorflow-cpu", env=uv_settings())
    cure(python, no_gpu, "tensorflow-files-missing")


@pytest.mark.on_demand
@pytest.mark.parametrize(("release", "library"), [("2.21.0", "libcusolver.so.11"), ("2.16.1", "libcudnn.so.8")])
def test_stock_and_cuda_that_misses_its_own_libraries(by_hand, driver, release, library):
    python, env = by_hand("3.12", f"tensorflow[and-cuda]=={release}"), driver.env() | {"PYTHONDONTWRITEBYTECODE": 1}
    assert "GPUS 0" in run(python, "-c", LIST_GPUS, env=env).stdout
    (finding,) = faults(python, env)
    assert finding["code"] == "cuda-library-unreachable" and library in finding["title"]
    run("sh", "-c", repair_of(finding["fix"]))
    assert "GPUS 1" in run(python, "-c", LIST_GPUS, env=env).stdout
    assert faults(python, env, "--quick") == []
    # The stand-in driver lists a card, and cannot compute.
    assert [finding["code"] for finding in faults(python, env)] in (["gpu-cannot-compute"], ["crashed"])


def test_healthy_deployments(newest, oldest, cuda, small, driver, no_gpu):
    assert faults(oldest, no_gpu) == faults(small, no_gpu) == faults(newest, no_gpu, "--quick") == []
    assert faults(cuda, driver.env(), "--quick") == []
    assert [finding["code"] for finding in faults(cuda, driver.env(driver="470.82.01"), "--quick")] == [
        "driver-too-old"
    ]
    # The same runtimes, read as anybody's Python.
    assert faults(root_of(newest), no_gpu, "--quick") == faults(root_of(cuda), driver.env(), "--quick") == []


def test_a_damaged_deployment(small, no_gpu, tmp_path):
    copy = linked_copy(small, tmp_path / "tf-runtime")
    (root_of(copy) / next(iter(manifest_of(copy)["runtimes"][0]["files"]))).unlink()
    assert [finding["code"] for finding in faults(copy, no_gpu)] == ["runtime-damaged"]


def test_a_project_that_imports_a_deployment(small, no_gpu, tmp_path):
    def with_binding(name, version):
        reference = f'<ItemGroup><PackageReference Include="{name}" Version="{version}" /></ItemGroup>'
        return project(tmp_path / "App.csproj", f'<Import Project="{small}/dotnet/tfenv.props" />{reference}')

    assert faults(with_binding("TensorFlowSharp", "1.15.1"), no_gpu, "--quick") == []
    (finding,) = faults(with_binding("TensorFlow.NET", "0.150.0"), no_gpu, "--quick")
    assert finding["code"] == "binding-mismatch" and "lacks TF_" in str(finding["evidence"])


def test_a_real_library_beside_an_app(native, no_gpu, tmp_path):
    for name, source in {"libtensorflow.so": "libtensorflow_cc.so.2", "libtensorflow_framework.so.2": None}.items():
        (tmp_path / name).hardlink_to(root_of(native, 1) / "lib" / (source or name))
    assert "2.15.1 loaded and computed" in tfenv("doctor", tmp_path, env=no_gpu).stdout
    (tmp_path / "libtensorflow_framework.so.2").unlink()
    assert [finding["code"] for finding in faults(tmp_path, no_gpu)] == ["dependency-missing"]


def test_an_output_folder_leads_to_its_deployment(small, oldest, dotnet, no_gpu, tmp_path):
    copy = linked_copy(small, tmp_path / "tf-runtime")
    project(tmp_path / "app" / "App.csproj", '<Import Project="../tf-runtime/dotnet/tfenv.props" />')
    call = '[System.Runtime.InteropServices.DllImport("tensorflow")] static extern nint TF_Version();'
    (tmp_path / "app" / "App.cs").write_text(f"class P {{ {call} static void Main() {{ TF_Version(); }} }}")
    dotnet.sdk("build", "-o", tmp_path / "out", cwd=tmp_path / "app")
    assert "It computed" in tfenv("doctor", tmp_path / "out", env=no_gpu).stdout
    (tmp_path / "moved").mkdir()
    out = (tmp_path / "out").rename(tmp_path / "moved/app")
    copy = copy.rename(tmp_path / "moved/tf-runtime")
    assert faults(out, no_gpu, "--quick") == []
    for place, code in ((tmp_path / "nowhere", "no-deployment"), (oldest, "binding-mismatch")):
        assert [finding["code"] for finding in faults(out, no_gpu | {"TFENV_TF_DIR": place}, "--quick")] == [code]
    shutil.rmtree(copy)
    assert [finding["code"] for finding in faults(out, no_gpu)] == ["no-deployment"]


@pytest.mark.on_demand
def test_on_windows_under_wine(tmp_path):
    need("wine", "x86_64-w64-mingw32-gcc")
    wine = set_up_wine(tmp_path)

    def install(*requirements):
        platform = ["--python-platform", "x86_64-pc-windows-msvc", "--python-version", "3.10"]
        site = tmp_path / "python/Lib/site-packages"
        run(*UV, "pip", "install", *platform, "--target", site, *requirements, env=uv_settings())

    try:
        install("tensorflow-cpu==2.10.1", "numpy>=2")
        broken = wine.tfenv("doctor", windows_path(tmp_path / "python"), "--quick", "--json", status=1)
        assert broken.codes[0] == "numpy-mismatch" and '"numpy<2' in broken.json["findings"][0]["fix"]
        install("numpy<2")
        healthy = wine.tfenv("doctor", windows_path(tmp_path / "python")).stdout
        assert "2.10.1 loaded and computed" in healthy and "No problem found" in healthy, healthy
    finally:
        wine.run("-k", program="wineserver", status=None)
