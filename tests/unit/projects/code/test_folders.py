import os

import pytest

from tests.unit.projects.code.samples import code_of, needs, write
from tfenv.projects.code.repository import read_code


@pytest.mark.parametrize(
    ("importer", "name", "files", "is_own"),
    [
        ("a/main.py", "efficientnet", "a/efficientnet.py", True),
        ("a/b/main.py", "efficientnet.x", "efficientnet/__init__.py", True),
        ("main.py", "efficientnet", "src/efficientnet/__init__.py", True),
        ("main.py", "efficientnet", "lib/efficientnet.pyx", True),
        ("main.py", "efficientnet", "efficientnet.cpython-37m-x86_64-linux-gnu.so", True),
        ("main.py", "efficientnet.voc", "efficientnet/voc.py", True),
        ("main.py", "efficientnet", "efficientnet/voc.py", False),
        ("main.py", "efficientnet", "pkg/__init__.py pkg/efficientnet.py", False),
        ("wandb.py", "wandb", "", False),
        ("pkg/wandb/__init__.py", "wandb", "pkg/__init__.py", False),
        ("main.py", "label_pb2", "protos/label.proto", True),
        ("main.py", "my_helpers", "pkg/__init__.py pkg/my_helpers.py", True),
        ("main.py", "my_helpers", "deep/my_helpers/data.csv", True),
        ("main.py", "my_helpers", "", False),
        ("main.py", "keras.layers", "examples/keras/layers.py", False),
        ("main.py", "tensorflow", "tensorflow/train.py scripts/tensorflow.py", False),
        ("pkg/a.py", "tensorflow", "pkg/__init__.py pkg/tensorflow/__init__.py", False),
        ("main.py", "keras", "keras/__init__.py", True),
    ],
)
def test_own_modules(tmp_path, importer, name, files, is_own):
    found = needs(tmp_path, {importer: f"import {name}", **dict.fromkeys(files.split(), "")})
    assert list(found) == ([] if is_own else [name])


def test_what_is_not_the_projects_is_skipped(tmp_path):
    skipped = ".git/a.py build/a.py env/pyvenv.cfg env/a.py old/bin/activate_this.py tf/tfenv.json tf/a.py ._a.py"
    files = dict.fromkeys(["z.py", "a/b/c.py", "b/a.ipynb", "pyvenv.cfg", *skipped.split()], "")
    assert code_of(tmp_path, files).files == ("z.py", "b/a.ipynb", "a/b/c.py")


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs FIFOs")
def test_links_to_folders_and_special_files_are_left_alone(tmp_path):
    write(tmp_path, {"main.py": ""})
    os.mkfifo(tmp_path / "pipe.py")
    for name, target in {"loop": ".", "null.py": os.devnull, "self.py": "self.py", "linked.py": "main.py"}.items():
        (tmp_path / name).symlink_to(target)
    assert read_code(tmp_path).files == ("linked.py", "main.py")


def test_the_files_that_describe_the_setup(tmp_path):
    wanted = "Dockerfile.gpu INSTALL README.md a/environment-gpu.yml a/py_reqs.txt a/readme.rst a/b/requirements.in"
    others = "requirements.txt readme.png install.sh a/install a/b/README.md docs/requirements.txt tests/Dockerfile"
    code = code_of(tmp_path, {"main.py": "import keras", **dict.fromkeys(f"{wanted} {others}".split(), "")})
    assert code.other_files == tuple(tmp_path / name for name in wanted.split())
