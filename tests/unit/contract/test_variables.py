"""Each documented TFENV_TF_ variable still has its effect."""

import sys
import venv

import pytest

from tests.support.cli import REPOSITORY, run, tfenv
from tests.unit.contract.release import pinned
from tfenv import Request, Target, resolve

LOCK_ARCHIVE = ["lock", "--cpu", "--source", "archive", "--tensorflow", "2.15", "--platform", "linux-x64", "--json"]
WITH_A_BUG = """
import click, runpy
click.Command.main = lambda *arguments, **options: 1 / 0
runpy.run_module("tfenv", run_name="__main__")
"""


def asked_for(site, folder):
    return [path for path, _ in site.requests if path.startswith(f"/{folder}/")]


def publish_failing_archive(site, fault):
    plan = resolve(Request(source="archive", tensorflow="2.15"), Target(platform="linux-x64", gpus=()))
    archive = site.root / "archives" / plan.runtimes[0].packages.archive
    archive.parent.mkdir(parents=True)
    archive.write_bytes(b"an archive")
    site.faults = [fault]


@pytest.mark.parametrize("name", pinned("values")["variables"])
def test_each_variable_is_documented(name):
    pages = (REPOSITORY / "docs").rglob("*.md")
    assert any(name in page.read_text(encoding="utf-8") for page in pages)


def test_dir(workspace, driver):
    moved = (workspace / "tf-runtime").rename(workspace / "elsewhere")
    assert tfenv("check", "--json", cwd=workspace, env=driver.env() | {"TFENV_TF_DIR": moved}).json["ok"]


def test_profile(workspace, driver):
    result = tfenv("check", "--json", cwd=workspace, env=driver.env() | {"TFENV_TF_PROFILE": "rocm"}, status=1)
    assert result.codes == ["profile-not-deployed"]


def test_cache(tmp_path):
    assert tfenv("cache", "info", "--json", env={"TFENV_TF_CACHE": tmp_path}).json["path"] == str(tmp_path)


def test_channel(tmp_path, isolated, site):
    tfenv(
        "lock", "--cpu", "--source", "conda-forge", "--platform", "linux-x64", cwd=tmp_path, env=isolated, status=None
    )
    assert asked_for(site, "channel")


def test_archive_mirror(tmp_path, isolated, site):
    tfenv(*LOCK_ARCHIVE, cwd=tmp_path, env=isolated, status=4)
    assert asked_for(site, "archives")


@pytest.mark.parametrize("retries", [0, 1])
def test_retries(tmp_path, isolated, site, retries):
    publish_failing_archive(site, 503)
    tfenv(*LOCK_ARCHIVE, cwd=tmp_path, env=isolated | {"TFENV_TF_RETRIES": retries}, status=4)
    assert len(asked_for(site, "archives")) == 1 + retries


def test_timeout(tmp_path, isolated, site):
    publish_failing_archive(site, "stall")
    result = tfenv(*LOCK_ARCHIVE, cwd=tmp_path, env=isolated | {"TFENV_TF_TIMEOUT": 1}, status=4)
    assert "timed out" in result.stdout


def test_probe_timeout(driver):
    env = driver.env(fault="hang") | {"TFENV_TF_PROBE_TIMEOUT": "0.2"}
    assert tfenv("detect", "--json", env=env, timeout=12).codes == ["driver-hung"]  # the default is 15 seconds


def test_verify_timeout(tmp_path, no_gpu):
    venv.create(tmp_path, symlinks=True)
    (packages,) = tmp_path.glob("lib/python*/site-packages")
    (packages / "numpy.py").touch()
    (packages / "tensorflow").mkdir()
    (packages / "tensorflow/__init__.py").write_text("import time; time.sleep(100)")
    (packages / "tensorflow-2.20.0.dist-info").mkdir()
    (packages / "tensorflow-2.20.0.dist-info/METADATA").write_text("Name: tensorflow\nVersion: 2.20.0\n")
    env = no_gpu | {"TFENV_TF_VERIFY_TIMEOUT": "1"}
    assert "hung" in tfenv("doctor", tmp_path, "--json", env=env, status=1, timeout=60).codes


def test_debug():
    quiet = run(sys.executable, "-c", WITH_A_BUG, "detect", "--json", status=1)
    assert quiet.codes == ["internal-error"]
    assert "Traceback" not in quiet.stderr
    debugged = run(sys.executable, "-c", WITH_A_BUG, "detect", env={"TFENV_TF_DEBUG": "1"}, status=1)
    assert "Traceback" in debugged.stderr
