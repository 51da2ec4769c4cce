import warnings

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.unit.projects.code.samples import code_of, needs
from tfenv.projects.code.syntax import read_source

TF = "import tensorflow as tf\n"


@pytest.mark.parametrize(
    ("source", "names"),
    [
        (TF + "tf.train.AdamOptimizer(1).minimize(x)", "tensorflow tensorflow.train.AdamOptimizer"),
        ("import tensorflow.compat.v1 as tf\ntf.Session", "tensorflow.compat.v1 tensorflow.compat.v1.Session"),
        ("from keras import backend as K\nK.dot", "keras.backend keras.backend.dot"),
        (TF + "s = tf.contrib.slim\ns.conv2d", "tensorflow tensorflow.contrib.slim tensorflow.contrib.slim.conv2d"),
        (TF + "tf = tf.compat.v1\ntf.log", "tensorflow tensorflow.compat.v1 tensorflow.compat.v1.log"),
        ("from keras.layers import *\nDense", "keras.layers"),
        ("def f():\n    return np.float\nimport numpy as np", "numpy numpy.float"),
        ("def f():\n    import numpy as np\ndef g():\n    np.size", "numpy"),
        (TF + "F = tf.app.flags.FLAGS\nF.batch_size\nF.rate = 1", "tensorflow tensorflow.app.flags.FLAGS"),
        ("import numpy as np\nnp.float(1)\nnp.float = float\nnp.float.hex", "numpy"),
        ("import numpy as np\nclass A:\n    np = 1\n    def f(self):\n        np.int", "numpy numpy.int"),
        ("import numpy as np\n@np.vectorize\ndef f(np=np.pi): np.size", "numpy numpy.vectorize numpy.pi"),
        ("from __future__ import annotations\nimport numpy as np\ndef f(x: np.Later): ...", "numpy"),
        ("import os, distutils.core, imp\nfrom . import a\nfrom .b import c\nos.path.join", ""),
    ],
)
def test_names_are_found_through_aliases(tmp_path, source, names):
    assert set(needs(tmp_path, source)) == set(names.split())


@pytest.mark.parametrize(
    "shadowing",
    [
        "def f(layers):\n    layers.append(1)",
        "def f():\n    layers = []\n    layers.append(1)",
        "layers = []\nlayers.append(1)",
        "for layers in x:\n    layers.append(1)",
        "[layers.append(1) for layers in x]",
        "f = lambda *layers: layers.append(1)",
        "with x as layers:\n    layers.append(1)",
        "a, layers = x\nlayers.append(1)",
        "def f(layers):\n    def g():\n        layers.append(1)",
        "from . import layers\nlayers.append(1)",
        "class layers: ...\nlayers.append(1)",
    ],
)
def test_a_shadowed_alias_gives_no_names(tmp_path, shadowing):
    assert set(needs(tmp_path, f"from keras import layers\n{shadowing}")) == {"keras.layers"}


def test_an_alias_is_back_after_the_scope_that_shadows_it(tmp_path):
    source = "from keras import layers\ndef f(layers): ...\n[1 for layers in x]\ndef g(): layers.Dense"
    assert "keras.layers.Dense" in needs(tmp_path, source)


@pytest.mark.parametrize(
    ("source", "member"),
    [
        (TF + "m = tf.keras.models.Sequential()\nm.fit_generator()", "tensorflow.keras.Sequential.fit_generator"),
        (
            "from keras.models import load_model\nm = load_model(p)\nm.fit_generator()",
            "keras.models.Model.fit_generator",
        ),
        (
            "import keras\nm = keras.models.load_model(p)\nm.predict_classes()",
            "keras.models.Sequential.predict_classes",
        ),
        (
            "import keras\nclass A:\n def a(self): self.m.fit()\n def b(self): self.m = keras.Model()",
            "keras.models.Model.fit",
        ),
        ("import keras\nm = keras.Model()\nm = build()\nm.fit()", "keras.models.Model.fit"),
        ("import keras\nm = keras.Model()\nm.fit()\nm = keras.Sequential()", "keras.models.Sequential.fit"),
        ("import keras, sklearn\nm = keras.Model()\nm = sklearn.svm.SVC()\nm.score()", None),
        ("import keras\nm = keras.Model()\nm = Net().eval()\nm.load_state_dict()", None),
        ("import keras\nm = keras.Model()\nm.own = f\nm.own()\nm.history", None),
        ("import torch\nm = torch.nn.Sequential()\nm.eval()", None),
    ],
)
def test_a_method_of_a_keras_model_is_a_member_of_its_class(tmp_path, source, member):
    members = [name for name in needs(tmp_path, source) if ".Model." in name or ".Sequential." in name]
    assert members == ([member] if member else [])


def test_a_use_has_its_first_place_and_the_parts_that_an_import_names(tmp_path):
    source = "import PIL\ndef f():\n    PIL.Image.open(1)\nPIL.Image.open(2)\nimport PIL.Image\nfrom a.b import c"
    uses = {use.name: (use.place, use.imported) for use in code_of(tmp_path, {"m.py": source}).uses}
    assert uses == {
        "PIL": ("m.py:1", 1),
        "PIL.Image.open": ("m.py:3", 2),
        "PIL.Image": ("m.py:5", 2),
        "a.b.c": ("m.py:6", 3),
    }


def test_no_warning_of_the_parser_reaches_the_user(tmp_path):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert needs(tmp_path, "import numpy\nx = '\\d'\ny = 1if x else 2") == {"numpy": "required"}
    assert not caught


@pytest.mark.parametrize(
    "source", ["x = " + "(" * 500 + ")" * 500, "x = " + "a+" * 2000 + "a", "x" + ".y()" * 9000, "a\0"]
)
def test_a_source_that_overwhelms_the_parser_is_only_counted(tmp_path, source):
    code = code_of(tmp_path, {"deep.py": source, "main.py": "import numpy"})
    assert (code.unparsed, [use.name for use in code.uses]) == (("deep.py",), ["numpy"])


LINES = [
    *(
        "import tensorflow as tf",
        "from keras import layers as x",
        "x = tf.a.b",
        "x.c = tf",
        "del x",
        "x.d()",
        "x: tf.T",
    ),
    *(
        "try:",
        "except:",
        "except tf.E as x:",
        "else:",
        "finally:",
        "if tf.__version__:",
        "def f(x, /, *tf):",
        "class x:",
    ),
    *("for x in tf.e:", "with x as tf:", "raise", "{x: tf.f for x in x}", "f'{x=}'", "print x", "x = tf.keras.Model()"),
]


@given(st.lists(st.tuples(st.integers(0, 1), st.sampled_from(LINES)), max_size=6), st.text(max_size=30))
def test_any_cells_give_only_names_that_they_import(lines, text):
    cells = ["import tensorflow as tf", *(line + " pass" * line.endswith(":") for _, line in lines), text]
    cells.append("\n".join(" " * depth + line for depth, line in lines))
    reading = read_source("a.ipynb", enumerate(cells, 1), lambda name: False)
    assert {"tensorflow"} <= {use.module for use in reading.uses} <= {"tensorflow", "keras"}
    assert all(1 <= use.imported <= use.name.count(".") + 1 for use in reading.uses)
