"""The exit statuses and JSON keys of commands that need a real deployment, and the keys of the files they write."""

import json
import shutil

import pytest

from tests.support.cli import linked_copy, tfenv
from tests.unit.contract.release import broken_keys, broken_output, pinned

CASES = pinned("deployed-output")
FILES = pinned("files")


@pytest.fixture(scope="module")
def workspace(small, tmp_path_factory):
    folder = tmp_path_factory.mktemp("output")
    linked_copy(small, folder / "tf-runtime")
    yield folder
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def results(workspace, no_gpu):
    """Runs the cases in their order, because later ones use what earlier ones leave."""
    return {
        name: tfenv(*case["command"].split(), cwd=workspace, env=no_gpu, status=None) for name, case in CASES.items()
    }


@pytest.mark.parametrize("name", CASES)
def test_status_and_keys(results, name):
    assert broken_output(results[name], CASES[name]) == []


@pytest.mark.usefixtures("results")
@pytest.mark.parametrize("name", FILES)
def test_the_keys_of_a_written_file(workspace, name):
    document = json.loads((workspace / FILES[name]["path"]).read_text(encoding="utf-8"))
    assert document["schema"] == 1
    assert broken_keys(document, FILES[name]["keys"]) == []
