import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.requirements import Requirement

from tests.unit.projects.code.samples import code_of, notebook, write
from tfenv.errors import TfenvError
from tfenv.projects.code.instructions import Hint, Kind, read_instructions, script_metadata


def read(root, files):
    return read_instructions(root, code_of(root, files))


def texts(hints):
    return " ".join(hint.text for hint in hints)


@pytest.mark.parametrize(
    ("command", "installs", "elsewhere"),
    [
        ("pip install tqdm tensorflow-gpu==1.14.0", "tqdm tensorflow-gpu==1.14.0", ""),
        ("$ sudo -H pip3 install -U 'p>=1' \"b[c]<2\" d>=3  # and e", "p>=1 b[c]<2 d>=3", ""),
        ("(env) $ python3.7 -m pip -q install p == 1.0", "p==1.0", ""),
        ("cd x && uv pip install --python 3.9 p; pip install b | tee log", "p b", ""),
        ("pip install --target out -qr list --no-binary h5py p \\\n  b > log", "p b", ""),
        ("pip install -r requirements.txt -e . ./x dist/x.whl x.whl p==$V ${B} {c} requirements.txt", "", ""),
        ("pip install <package>", "", ""),
        ("pip install required packages", "", ""),
        ("# pip install p\necho pip install b\npip uninstall c\npipx install d", "", ""),
        ("pip install p git+https://me:secret@example.com/b.git", "p", "git+https://****@example.com/b.git"),
        ("pip install p @ https://example.com/p.zip", "", "p https://example.com/p.zip"),
        ("pip install p -i https://example.com/simple b==1\npip install c", "c", "p b==1"),
        ("pip install --extra-index-url=$INDEX p\npip install -f wheels b", "", "p b"),
        ("pip install p\nexport PIP_INDEX_URL=https://example.com\npip install b", "p", "b"),
    ],
)
def test_pip_commands(tmp_path, command, installs, elsewhere):
    found = read(tmp_path, {"README.md": f"```sh\n{command}\n```"})
    assert (texts(found.installs), texts(found.elsewhere)) == (installs, elsewhere)


@pytest.mark.parametrize(
    ("line", "installs"),
    [
        ("Run `pip install p` first, then `pip install b`.", "p b"),
        ("Run <code>pip install p&gt;=1</code> first", "p>=1"),
        ("Text\n\n    pip install p", "p"),
        ("1. pip install p b", "p b"),
        ("You can pip install everything quickly", ""),
        ("pip install works on all systems", ""),
        ("pip install should work.", ""),
    ],
)
def test_prose_never_becomes_a_package(tmp_path, line, installs):
    assert texts(read(tmp_path, {"README.md": line}).installs) == installs


def test_dockerfiles_and_notebooks(tmp_path):
    dockerfile = """
        FROM tensorflow/tensorflow:2.4.1-gpu AS base
        RUN apt-get install -y git && \\
            # the packages
            pip install --no-cache-dir \\
              p
        RUN ["pip", "install", "b"]
        FROM tensorflow/tensorflow:latest
    """
    cells = notebook("%tensorflow_version 1.x", "!{sys.executable} -m pip install c\n%pip install d\n! pip install e")
    assert read(tmp_path, {"Dockerfile": dockerfile, "p.ipynb": cells}).installs == (
        Hint("tensorflow==2.4.1", "Dockerfile:1", Kind.DOCKERFILE),
        Hint("p", "Dockerfile:2", Kind.DOCKERFILE),
        Hint("b", "Dockerfile:6", Kind.DOCKERFILE),
        Hint("tensorflow==1.*", "p.ipynb:cell 1:1", Kind.NOTEBOOK),
        *(Hint(name, f"p.ipynb:cell 2:{line}", Kind.NOTEBOOK) for line, name in enumerate("cde", 1)),
    )


@pytest.mark.parametrize(
    ("line", "mentions"),
    [
        ("Tested with TensorFlow 2.15.", "tensorflow==2.15.*"),
        ("- tensorflow-gpu 1.4.0", "tensorflow==1.4.*"),
        ("TF >= 1.12", "tensorflow>=1.12"),
        ("**Tensorflow** 1.12+", "tensorflow>=1.12"),
        ("TensorFlow v1.12 or later", "tensorflow>=1.12"),
        ("TensorFlow 1.12-1.15, not TensorFlow <= 1.4", "tensorflow>=1.12,<1.16 tensorflow<1.5"),
        ("TensorFlow 2.x", "tensorflow==2.*"),
        ("in TensorFlow 2", "tensorflow==2.*"),
        ("TensorFlow 2.0", "tensorflow==2.*"),
        ("TensorFlow 2.0.0", "tensorflow==2.0.*"),
        ("[TensorFlow](https://example.com/r1.9) r1.2", "tensorflow==1.2.*"),
        ("| Keras | 2.2.4 |\n| Python | 3.6 |", "keras==2.2.* python==3.6.*"),
        ("![](https://example.com/badge/TensorFlow-2.4%2B-orange.svg)", "tensorflow>=2.4"),
        ("TensorFlow Probability 0.8, tensorflow.js 1.0, mesh-tensorflow 0.1, opencv-python 3.4", ""),
        ("https://example.com/tensorflow-1.4/python3.5", ""),
        ("1. Install TensorFlow\n2. Keras: 2 ways, TensorFlow 101, TensorFlow 2D, Python 3", ""),
    ],
)
def test_versions_that_a_readme_names(tmp_path, line, mentions):
    assert texts(read(tmp_path, {"README.md": line}).mentions) == mentions


WORDS = [
    "pip install ",
    "p",
    "==",
    "1.2",
    " ",
    "\n",
    "\\",
    "'",
    '"',
    "`",
    ";",
    "-i",
    "@",
    "[",
    "]",
    "TF ",
    "+",
    "x=$ ",
    ",",
]


@given(st.lists(st.sampled_from(WORDS)).map("".join))
def test_any_text_gives_only_valid_requirements(tmp_path_factory, text):
    files = {"README.md": f"TF 2\n{text}", "Dockerfile": f"RUN pip install {text}"}
    found = read(tmp_path_factory.getbasetemp() / "any-text", files)
    assert found.mentions
    assert all(Requirement(hint.text).name for hint in (*found.installs, *found.mentions))


@pytest.mark.parametrize(
    ("script", "toml"),
    [
        ("#!/bin/python\r\n# /// script\r\n# p = 1\r\n#\r\n# ///\r\nimport x", "p = 1\n\n"),
        ('# /// script\n# p = """\n# ///\n# """\n# ///\n# A comment\n', 'p = """\n///\n"""\n'),
        ("# /// script\n# p = 1\nx = 1\n# ///", None),
        ("# /// other\n# p = 1\n# ///", None),
        ("import x", None),
    ],
)
def test_script_metadata(tmp_path, script, toml):
    assert script_metadata(write(tmp_path, {"p.py": script.encode("utf-8-sig")}) / "p.py") == toml


def test_two_metadata_blocks_are_refused(tmp_path):
    with pytest.raises(TfenvError, match="more than one"):
        script_metadata(write(tmp_path, {"p.py": "# /// script\n# ///\n\n" * 2}) / "p.py")
