"""The loader's public API and its MSBuild properties, in real apps that hold only the released Import line."""

import shutil
from pathlib import Path

import pytest

from tests.support.cli import REPOSITORY, linked_copy
from tests.support.dotnet import project
from tests.unit.contract.release import pinned

CSHARP = pinned("csharp")
WHICH_PYTHON = '<ItemGroup><ProjectReference Include="../WhichPython/LostTech.WhichPython.csproj" /></ItemGroup>'


@pytest.fixture(scope="module")
def build(dotnet, small, tmp_path_factory):
    """build(body) compiles Program.cs with `body` in its project, and returns the assembly."""
    home = tmp_path_factory.mktemp("csharp")
    project(home / "WhichPython/LostTech.WhichPython.csproj", output="Library")
    shutil.copy(REPOSITORY / "tests/data/dotnet/WhichPython.cs", home / "WhichPython")

    def build_app(name, body=""):
        folder = project(home / name / "App.csproj", CSHARP["import_line"] + body).parent
        shutil.copy(Path(__file__).with_name("Program.cs"), folder)
        linked_copy(small, folder / "tf-runtime")
        dotnet.sdk("build", cwd=folder)
        return folder / "bin/Debug/net8.0/App.dll"

    yield build_app
    shutil.rmtree(home)


@pytest.fixture(scope="module")
def plain(build):
    return build("plain")


def setting(name, value):
    return f"<PropertyGroup><{name}>{value}</{name}></PropertyGroup>"


def api_of(dotnet, app):
    return dotnet.app(app, "api").stdout.splitlines()


def test_no_public_member_is_lost_or_changed(dotnet, plain):
    present = api_of(dotnet, plain)
    assert [member for member in CSHARP["members"] if member not in present] == []


def test_the_import_line_alone_loads_tensorflow(dotnet, plain):
    assert dotnet.app(plain).stdout == "1.15.5\n"


def test_the_loader_reads_the_variables(dotnet, plain, tmp_path):
    elsewhere = dotnet.app(plain, "activate", env={"TFENV_TF_DIR": tmp_path}, status=None)
    assert "TfEnv.TfEnvException" in elsewhere.stderr
    assert str(tmp_path) in elsewhere.stderr
    forced = dotnet.app(plain, "activate", env={"TFENV_TF_PROFILE": "rocm"}, status=None)
    assert "TfEnv.TfEnvException" in forced.stderr
    assert "rocm" in forced.stderr


def test_auto_load_false_leaves_imports_alone_until_activate(dotnet, build):
    app = build("manual", setting("TfEnvAutoLoad", "false"))
    assert dotnet.app(app).stdout == "not found\n"
    assert dotnet.app(app, "activate").stdout == "1.15.5\n"


def test_a_reference_to_which_python_adds_the_gradient_method(dotnet, build):
    assert CSHARP["gradient_member"] in api_of(dotnet, build("referenced", WHICH_PYTHON))


def test_gradient_false_leaves_the_method_out(dotnet, build):
    app = build("without", WHICH_PYTHON + setting("TfEnvGradient", "false"))
    assert CSHARP["gradient_member"] not in api_of(dotnet, app)


def test_gradient_true_adds_the_method_without_the_reference(dotnet, build):
    source = '<ItemGroup><Compile Include="../WhichPython/WhichPython.cs" /></ItemGroup>'
    app = build("forced", source + setting("TfEnvGradient", "true"))
    assert CSHARP["gradient_member"] in api_of(dotnet, app)
