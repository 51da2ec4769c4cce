import pytest

from tests.unit.projects.code.samples import code_of, needs, notebook, write
from tfenv.errors import TfenvError
from tfenv.projects.code import repository
from tfenv.projects.code.repository import has_code, read_code, uses_tensorflow


@pytest.mark.parametrize(
    ("file", "source", "need"),
    [
        ("tests/helpers.py", "", "auxiliary"),
        ("a/examples/demo.py", "", "auxiliary"),
        ("setup.py", "", "auxiliary"),
        ("test_model.py", "", "required"),
        ("test_model.py", "import pytest", "auxiliary"),
        ("model_test.py", "import tensorflow as tf\ntf.test.main()", "auxiliary"),
        ("test_gpu.py", "import tensorflow as tf\ntf.test.is_gpu_available()", "required"),
        ("latest/run.py", "", "required"),
    ],
)
def test_what_only_tests_and_examples_need(tmp_path, file, source, need):
    assert needs(tmp_path, {"main.py": "import keras", file: f"import cv2\n{source}"})["cv2"] == need


def test_examples_are_the_program_where_nothing_else_uses_tensorflow(tmp_path):
    files = {"util.py": "import numpy", "examples/a.py": "import keras", "tests/a.py": "import pytest"}
    assert needs(tmp_path, files) == {"numpy": "required", "keras": "required", "pytest": "auxiliary"}


def test_a_name_is_given_at_its_shallowest_place_of_strongest_need(tmp_path):
    files = {
        "a.py": "try:\n    import cv2\nexcept:\n    pass",
        "a/b/c.py": "import cv2, keras",
        "tests/a.py": "import cv2",
        "z/z.py": "x = 1\nimport cv2\nimport keras\nkeras.own = 1",
        "z/zz.py": "import keras\nkeras.own",
    }
    assert [(use.name, use.place) for use in code_of(tmp_path, files).uses] == [
        ("cv2", "z/z.py:2"),
        ("keras", "z/z.py:3"),
    ]


@pytest.mark.parametrize(
    "data",
    [
        "x = 'é'\r\n\r\nimport keras\r\n".encode("utf-8-sig"),
        "x = 'é'\r\n\r\nimport keras\r\n".encode("utf-16"),
        "x = 'é'\r\rimport keras\r".encode("latin-1"),
        "# coding: shift_jis\n表 = '表'\nimport keras\n".encode("shift_jis"),
        b"# coding: unheard-of\n\nimport keras\n",
    ],
)
def test_a_script_as_people_save_it(tmp_path, data):
    assert [use.place for use in code_of(tmp_path, {"a.py": data}).uses] == ["a.py:3"]


def test_files_that_cannot_be_parsed_are_counted(tmp_path):
    files = {"a.py": "def (", "big.py": "#" * 2_000_000, "ok.py": "import keras", "table.py": f"x = [{'1,' * 90_000}]"}
    code = code_of(tmp_path, files)
    assert (code.files, code.unparsed) == (tuple(files), ("a.py", "big.py", "table.py"))


def test_past_the_budget_only_files_that_show_something_new_are_parsed(tmp_path, monkeypatch):
    for name, size in {"_PARSE_ALL": 1000, "_PARSE_NEW_NAMES": 2000, "_PARSE_NEW_MODULES": 3000}.items():
        monkeypatch.setattr(repository, name, size)
    lines = ["import numpy as np", "np.same", "tf.new", "tf.late", "import os, cv2", "from PIL import Image"]
    files = {f"{n}.py": f"import tensorflow as tf, numpy as np\n{line}\n{'#' * 1000}" for n, line in enumerate(lines)}
    code = code_of(tmp_path, files)
    assert [use.name for use in code.uses] == ["tensorflow", "numpy", "tensorflow.new", "cv2"]
    assert code.unparsed == ("3.py", "5.py")


def test_one_script_brings_the_siblings_that_it_imports(tmp_path):
    files = {
        "test_run.py": "import pytest, helper\nfrom pkg.a import f",
        "helper.py": "import test_run, cv2",
        "pkg/__init__.py": "",
        "pkg/a.py": "from . import b\nfrom ...outside import c",
        "pkg/b.py": "import keras",
        "pkg/unused.py": "import torch",
        "other.py": "import jax",
    }
    code = read_code(write(tmp_path, files) / "test_run.py")
    assert code.files == ("test_run.py", "helper.py", "pkg/__init__.py", "pkg/a.py", "pkg/b.py")
    assert {use.name: use.need for use in code.uses} == {"pytest": 0, "cv2": 0, "keras": 0}


@pytest.mark.parametrize(
    ("name", "content", "code"),
    [
        ("missing.py", None, "file-unreadable"),
        ("a.py", "import keras\ndef (", "bad-project-file"),
        ("a.py", "#" * 2_000_000, "file-too-large"),
        ("a.ipynb", "<html>", "bad-project-file"),
        ("a.ipynb", "{}", "bad-project-file"),
        ("a.ipynb", notebook("x", language_info={"name": "R"}), "bad-project-file"),
    ],
    ids=range(6),
)
def test_a_named_file_that_cannot_be_used_is_refused(tmp_path, name, content, code):
    write(tmp_path, {name: content} if content else {})
    with pytest.raises(TfenvError) as refusal:
        read_code(tmp_path / name)
    finding = refusal.value.finding
    assert (finding.code, name in finding.title, bool(finding.fix)) == (code, True, True)


def test_a_named_python_2_script_is_not_refused(tmp_path):
    assert read_code(write(tmp_path, {"a.py": "print 1"}) / "a.py").is_python_2


@pytest.mark.parametrize(
    ("files", "has", "uses"),
    [
        ({"README.md": "import tensorflow"}, False, False),
        ({"a.py": "# import tensorflow\nimport tensorflow_hub"}, True, False),
        ({"src/a.py": "from keras.models import Model"}, True, True),
        ({"A.PY": "import keras"}, True, True),
        ({"a.ipynb": notebook("x\nimport tensorflow as tf")}, True, True),
        ({"a/b/c/d.py": "import tensorflow"}, True, False),
    ],
)
def test_the_quick_questions(tmp_path, monkeypatch, files, has, uses):
    monkeypatch.setattr(repository, "_GLANCE_SECONDS", 60)  # a busy machine must not decide
    write(tmp_path, files)
    assert (has_code(tmp_path), uses_tensorflow(tmp_path)) == (has, uses)


def test_the_glance_ends_at_its_time_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(repository, "_GLANCE_SECONDS", -1)
    assert not uses_tensorflow(write(tmp_path, {"a.py": "import keras"}))
