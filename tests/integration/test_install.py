"""The README's ways to install."""

import os
import shutil
import sys

import pytest

from tests.support.cli import REPOSITORY, manifest_of, need, run

DEPLOY = ["deploy", "--cpu", "--binding", "tensorflowsharp"]


@pytest.fixture
def checkout(tmp_path):
    ignored = shutil.ignore_patterns(".*", "__pycache__", "tf-runtime", "tests", "examples")
    return shutil.copytree(REPOSITORY, tmp_path / "checkout", ignore=ignored)


def test_one_command_on_the_system_python(checkout, tmp_path, small):
    python = "/usr/bin/python3"
    if (
        not os.path.exists(python)
        or run(python, "-c", "import pip, sys; sys.exit(sys.version_info < (3, 10))", status=None).status
    ):
        python = sys.executable
    run(python, checkout / "scripts/install", *DEPLOY, cwd=tmp_path)
    assert manifest_of(tmp_path / "tf-runtime")["runtimes"][0]["verified"] == "computed"


def test_from_a_git_url_outside_the_checkout(checkout, tmp_path, small):
    """That builds a wheel and installs it, so it shows that the wheel holds the data files."""
    need("git")
    run(
        "sh",
        "-c",
        "git init -q && git add . && git -c user.name=test -c user.email=test@example.test commit -qm test",
        cwd=checkout,
    )
    uv = [sys.executable, "-m", "uv", "--cache-dir", tmp_path / "uv"]
    run(*uv, "venv", tmp_path / "env")
    run(*uv, "pip", "install", "--python", tmp_path / "env", f"git+{checkout.as_uri()}")
    shutil.rmtree(checkout)
    run(tmp_path / "env/bin/tfenv", *DEPLOY, cwd=tmp_path)
    assert "class Deployment" in (tmp_path / "tf-runtime/dotnet/TfEnv.cs").read_text()
