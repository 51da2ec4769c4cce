import pytest

from tests.unit.projects.code.samples import code_of, notebook


@pytest.mark.parametrize(
    "line",
    [
        *(
            "print 'a'",
            "print x, y",
            "if x: print'a'",
            "exec code",
            "raise Error, 'a'",
            "x = `y`",
            "x = 0777",
            "x = 10L",
        ),
        *("x = ur'a'", "if a <> b: pass", "f = lambda (a, b): a", "def f(a, (b, c)): pass", "import cPickle"),
        "from StringIO import StringIO",
    ],
)
def test_python_2_is_named_with_its_place(tmp_path, line):
    code = code_of(tmp_path, {"old.py": f"import keras\n{line}\n"})
    assert (code.python_2, code.is_python_2, code.unparsed) == (("old.py:2",), True, ())


@pytest.mark.parametrize(
    "source",
    [
        "try:\n    import cPickle\nexcept ImportError:\n    import pickle",
        "if six.PY2:\n    import Queue",
        "import commands",
        "x = = 'print a'  # print b",
        "Run `train` like so",
    ],
)
def test_other_code_is_not_python_2(tmp_path, source):
    code = code_of(tmp_path, {"main.py": source, "lib/commands.py": ""})
    assert (code.python_2, code.is_python_2) == ((), False)


def test_only_the_files_that_use_tensorflow_decide(tmp_path):
    files = {"a.py": "import keras", "b.py": "print 1", "c.py": "print 2", "tests/d.py": "import keras\nprint 3"}
    code = code_of(tmp_path, files)
    assert (code.python_2, code.is_python_2) == (("b.py:1", "c.py:1"), False)
    assert code_of(tmp_path, {"e.py": "import keras\nprint 4"}).is_python_2


@pytest.mark.parametrize(("version", "places"), [("2.7.6", ("a.ipynb:cell 2:1",)), ("3.6.1", ())])
def test_a_notebook_that_python_3_ran_has_only_a_broken_cell(tmp_path, version, places):
    files = {"a.ipynb": notebook("import keras", "print 1", language_info={"version": version})}
    assert code_of(tmp_path, files).python_2 == places


@pytest.mark.parametrize(
    ("source", "least"),
    [
        ("(x := 1)", "3.8"),
        ("def f(a, /): ...", "3.8"),
        ("f'a {x.y=} b'", "3.8"),
        ("f'{x = :.2f}'", "3.8"),
        ("f'x={x!r} {a == b}'", None),
        ("from typing import Literal", "3.8"),
        ("def f(a: list[int]): ...", "3.9"),
        ("import zoneinfo", "3.9"),
        ("x: int | None = None", "3.10"),
        ("def f():\n    x: int | None = None", None),
        ("from __future__ import annotations\ndef f(a: list[int] | None): ...", None),
        ("match x:\n    case 1: ...", "3.10"),
        ("import tomllib\n(x := 1)", "3.11"),
        ("try:\n    import tomllib\nexcept ImportError:\n    import tomli", None),
    ],
)
def test_the_oldest_python_that_can_run_the_program(tmp_path, source, least):
    code = code_of(tmp_path, {"main.py": source, "tests/new.py": "import tomllib"})
    assert (code.least_python, code.least_python_place) == (least, "main.py:1" if least else "")
