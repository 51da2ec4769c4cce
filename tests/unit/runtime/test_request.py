"""The one value that says what was asked of a folder, and the commands that are made from it."""

import json
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.cli import V1, tfenv
from tfenv import FolderRequest, Lock, Request
from tfenv.runtime.manifest import read_manifest
from tfenv.runtime.stored_request import recover_build, stored_request
from tfenv.util.records import dump, load

MORE = ["--with", "pandas", "--env", "A=b c", "--slim"]


def commands(result):
    actions = [action for finding in result.json["findings"] for action in finding["actions"]]
    return [action["argv"] for action in actions if action["kind"] == "command"]


@pytest.mark.parametrize("verb", ["deploy", "resolve", "lock"])
def test_a_refusal_keeps_every_flag(verb, tmp_path):
    flags = ["--gpu", "--tensorflow", "2.18", "--platform", "win-x64", *MORE]
    suggested = commands(tfenv(verb, *flags, "--json", cwd=tmp_path, status=3))
    assert len(suggested) == 2
    assert all(argv[-len(MORE) :] == MORE and "win-x64" in argv for argv in suggested)


def test_a_refusal_keeps_how_to_deploy_but_no_credential(tmp_path):
    flags = ["--gpu", "--tensorflow", "2.18", "--platform", "win-x64", "--index-url", "http://me:s3cret@127.0.0.1:1/"]
    result = tfenv("deploy", "there", *flags, "--no-verify", "--json", cwd=tmp_path, status=3)
    assert commands(result)[0][:6] == [
        "tfenv",
        "deploy",
        "there",
        "--no-verify",
        "--index-url",
        "http://****@127.0.0.1:1/",
    ]
    assert "s3cret" not in result.text


def test_someone_elses_folder_gets_the_same_command_for_a_new_one(tmp_path):
    (tmp_path / "notes.txt").touch()
    result = tfenv("deploy", ".", "--cpu", *MORE, "--json", cwd=tmp_path, status=2)
    assert commands(result) == [["tfenv", "deploy", "tf-runtime", "--cpu", *MORE]]


def test_another_platform_is_locked_with_the_same_flags(tmp_path):
    result = tfenv("deploy", "--platform", "osx-x64", *MORE, "--json", cwd=tmp_path, status=3)
    assert commands(result)[0] == ["tfenv", "lock", "--platform", "osx-x64", *MORE, "-o", "tfenv.lock"]


def test_what_is_stored_names_no_path_and_no_address():
    wheels = ["/home/me/a-1-py3-none-any.whl", "b @ https://me:s3cret@mirror.test/b-2-py3-none-any.whl?sig=1"]
    stored = FolderRequest(build=Request(packages=[*wheels, "pandas"])).for_storage()
    assert stored.build.packages == ("a-1-py3-none-any.whl", "b-2-py3-none-any.whl", "pandas")
    assert load(FolderRequest, dump(stored)) == stored


def test_a_secret_variable_is_not_repeated():
    assert FolderRequest(env={"HF_TOKEN": "s3cret"}).arguments() == ["--env", "HF_TOKEN=****"]


@given(
    st.builds(
        Request,
        gpu=st.booleans(),
        profiles=st.sampled_from([(), ("cpu",), ("cuda,cpu",)]),
        tensorflow=st.sampled_from([None, "2.18", ">=2,<3"]),
        python=st.sampled_from([None, "3.11"]),
        libtensorflow=st.booleans(),
        source=st.sampled_from([None, "nuget"]),
        binding=st.sampled_from([None, "ml.net==4"]),
        allow_unlisted=st.booleans(),
    )
)
def test_a_build_is_recovered_from_its_flags(request):
    assert recover_build(request.arguments()) == request


def test_files_from_before_requests_were_stored_give_theirs(tmp_path):
    lock = json.loads((V1 / "tfenv.lock").read_text())
    packages = lock["runtimes"][0]["build"]["packages"]
    packages["wheels"] += ["pandas>=1", "my-own", "nvidia-cuda-nvcc-cu11==11.8.89"]
    packages["wheel_files"] = ["my_own-1-py3-none-any.whl"]
    shutil.copy(V1 / "tfenv.json", tmp_path)
    (runtime,) = read_manifest(tmp_path).runtimes
    assert stored_request(tmp_path, runtime).build.arguments() == list(runtime.arguments)
    path = Path(tmp_path, runtime.path, ".tfenv/lock.json")
    path.parent.mkdir(parents=True)
    path.write_text(json.dumps(lock))
    expected = [*lock["arguments"], "--with", "pandas>=1", "--with", "my_own-1-py3-none-any.whl"]
    assert stored_request(tmp_path, runtime).arguments() == Lock.read(path).folder_request().arguments() == expected
