"""A folder that the release deployed is neither rebuilt nor broken by the same command run with today's code."""

import shutil
import sys

import pytest

from tests.support.cli import REPOSITORY, TFENV, linked_copy, manifest_of, missing, need, root_of, run, tfenv
from tests.support.system import need_namespaces
from tests.unit.contract.release import COMMIT

REQUEST = ["--binding", "tensorflowsharp"]


@pytest.fixture(scope="module")
def release(tmp_path_factory, no_gpu):
    """release(*arguments) runs the released tfenv, from the repository's history."""
    need("git", "tar")
    if run("git", "cat-file", "-e", f"{COMMIT}^{{commit}}", cwd=REPOSITORY, status=None).status:
        missing(f"needs commit {COMMIT}, which this clone lacks: git fetch --unshallow")
    code = tmp_path_factory.mktemp("release")
    run("git", "archive", "--output", code / "release.tar", COMMIT, "tfenv", cwd=REPOSITORY)
    run("tar", "-xf", "release.tar", cwd=code)
    options = {"cwd": code, "env": no_gpu | {"PYTHONPATH": code}}
    imported = run(sys.executable, "-c", "import tfenv; print(tfenv.__file__)", **options).stdout
    assert imported.startswith(str(code))
    return lambda *arguments: run(*TFENV, *arguments, **options)


@pytest.fixture(scope="module")
def original(release, tmp_path_factory):
    folder = tmp_path_factory.mktemp("original") / "tf-runtime"
    release("deploy", folder, *REQUEST)
    yield folder
    shutil.rmtree(folder)


@pytest.fixture
def folder(original, tmp_path):
    return linked_copy(original, tmp_path / "tf-runtime")


def inodes(folder):
    """Each file and folder of the runtime, apart from tfenv's own records."""
    root = root_of(folder)
    paths = [root, *root.rglob("*")]
    return {path: path.lstat().st_ino for path in paths if ".tfenv" not in path.relative_to(root).parts}


def assert_left_alone(folder, **options):
    (before,) = manifest_of(folder)["runtimes"]
    files = inodes(folder)

    output = tfenv("deploy", folder, *REQUEST, "--json", **options).json

    assert output["changed"] is False
    assert output["download_bytes"] == 0
    assert [runtime["path"] for runtime in output["runtimes"]] == [before["path"]]
    assert list((folder / "runtimes").iterdir()) == [folder / before["path"]]
    assert inodes(folder) == files
    checked = tfenv("check", folder, "--full", "--json", **options).json
    assert checked["ok"]
    assert checked["selected"]["verified"] == "computed"


def test_the_same_command_changes_nothing(folder, release, no_gpu):
    assert_left_alone(folder, env=no_gpu)
    assert release("check", folder, "--json").json["ok"]


def test_it_needs_neither_the_network_nor_the_cache(folder, no_gpu, tmp_path):
    files = inodes(folder)
    env = no_gpu | {"TFENV_TF_CACHE": tmp_path / "empty cache"}
    assert tfenv("deploy", folder, *REQUEST, "--offline", "--json", env=env).json["changed"] is False
    assert inodes(folder) == files
    assert tfenv("check", folder, "--full", "--json", env=env).json["ok"]


def test_the_folder_may_be_read_only(folder, no_gpu):
    need_namespaces()
    read_only = ["unshare", "-Urm", "sh", "-c", 'mount --bind -o ro "$0" "$0" && exec "$@"', folder]
    assert_left_alone(folder, env=no_gpu, prefix=read_only)


def test_its_own_lock_changes_nothing(folder, no_gpu):
    files = inodes(folder)
    assert tfenv("deploy", folder, "--lock", folder / "tfenv.lock", "--json", env=no_gpu).json["changed"] is False
    assert inodes(folder) == files
