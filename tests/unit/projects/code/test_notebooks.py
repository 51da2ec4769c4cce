import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.unit.projects.code.samples import code_of, notebook, write
from tfenv.projects.code.notebooks import read_notebook
from tfenv.projects.code.repository import read_code


def places(root, content):
    return {use.name: use.place.removeprefix("a.ipynb:") for use in code_of(root, {"a.ipynb": content}).uses}


def test_magics_leave_every_line_where_it_was(tmp_path):
    cell = "%matplotlib inline\n!pip install a \\\n  b\nif x:\n    !ls\nfiles = !ls\ntf.concat?\npip install c\nimport keras"
    content = notebook({"cell_type": "markdown", "source": "import prose"}, cell, "keras.Input")
    assert places(tmp_path, content) == {"matplotlib": "cell 2:1", "keras": "cell 2:9", "keras.Input": "cell 3:1"}
    commands = [(place, " ".join(text.split())) for place, text in read_code(tmp_path).commands]
    assert commands == [("a.ipynb:cell 2:2", "!pip install a b"), ("a.ipynb:cell 2:8", "pip install c")]


def test_each_cell_is_read_as_ipython_would_run_it(tmp_path):
    content = notebook(
        "%%bash\nimport shell\npip install a",
        "%%writefile x.py\nimport written",
        "%%time\nimport timed",
        "  import indented",
        "import broken\nx = # fill in",
        "import formatted\nx = ('%d'\n%count)",
    )
    assert places(tmp_path, content) == {"timed": "cell 3:2", "indented": "cell 4:1", "formatted": "cell 6:1"}
    code = read_code(tmp_path)
    assert (code.commands, code.unparsed) == ((("a.ipynb:cell 1:3", "pip install a"),), ())


def test_format_3(tmp_path):
    document = {"worksheets": [{"cells": [{"cell_type": "code", "input": ["import keras"]}]}], "nbformat": 3}
    assert places(tmp_path, json.dumps(document)) == {"keras": "cell 1:1"}


def test_other_languages_checkpoints_and_damage(tmp_path):
    files = {
        "julia.ipynb": notebook("import Flux", kernelspec={"language": "julia"}),
        ".ipynb_checkpoints/a.ipynb": notebook("import stale"),
        "cut.ipynb": notebook("import cut")[:-20],
        "deep.ipynb": "[" * 100_000,
    }
    code = code_of(tmp_path, files)
    assert (code.uses, code.unparsed) == ((), ("cut.ipynb", "deep.ipynb"))


def test_the_commonest_python(tmp_path):
    versions = ["3.6.9", "3.7.1", "3.7.12", None]
    files = {f"{n}.ipynb": notebook(language_info={"version": each}) for n, each in enumerate(versions)}
    assert code_of(tmp_path, files).notebook_python == "3.7"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("size", [1, 1_500_000])
def test_outputs_and_encodings_change_nothing(tmp_path, encoding, size):
    output = {"output_type": "stream", "text": "━" * size}
    content = notebook({"cell_type": "code", "source": "größe = '😀'\r\nimport keras", "outputs": [output]})
    assert places(tmp_path, content.decode().encode(encoding)) == {"keras": "cell 1:2"}


KEYS = st.sampled_from(["cells", "worksheets", "metadata", "language_info", "version", "source", "cell_type", "name"])
VALUES = st.recursive(
    st.sampled_from([None, 1, "code", "x"]), lambda v: st.lists(v) | st.dictionaries(KEYS, v), max_leaves=8
)


@given(st.dictionaries(KEYS, VALUES))
def test_any_json_is_a_notebook_or_is_refused(tmp_path_factory, document):
    root = write(tmp_path_factory.getbasetemp() / "any-json", {"a.ipynb": json.dumps(document)})
    assert read_code(root).files == ("a.ipynb",)


@given(st.lists(st.sampled_from(["!", "%", "\\", "\n", " ", "x", "=", "?", "pip ", "(", "'"])).map("".join))
def test_a_cell_keeps_its_number_of_lines(tmp_path_factory, cell):
    root = write(tmp_path_factory.getbasetemp() / "any-cell", {"a.ipynb": notebook(f"x\n{cell}")})
    assert read_notebook(root / "a.ipynb").cells[0][1].count("\n") == cell.count("\n") + 1
