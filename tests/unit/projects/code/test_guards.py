import pytest

from tests.unit.projects.code.samples import needs

PROGRAM = "    work()\n" * 20


@pytest.mark.parametrize(
    ("source", "need"),
    [
        ("try:\n    import cv2\nexcept ImportError:\n    cv2 = None", "optional"),
        ("try:\n    import cv2\nexcept (OSError, ModuleNotFoundError):\n    pass", "optional"),
        ("try:\n    import cv2\nexcept:\n    pass", "optional"),
        ("try:\n    import cv2\nexcept ValueError:\n    pass", "required"),
        ("try:\n    import cv2\nfinally:\n    pass", "required"),
        ("try:\n    import cv2\nexcept ImportError:\n    print(1)\n    sys.exit(1)", "required"),
        ("try:\n    import cv2\nexcept ImportError:\n    raise", "required"),
        (
            "def f():\n    try:\n        import cv2\n    except ImportError:\n        raise Error('install it')",
            "optional",
        ),
        (f"try:\n    import cv2\n{PROGRAM}except Exception:\n    log()", "required"),
        (f"try:\n    import cv2\n{PROGRAM}except ImportError:\n    log()", "optional"),
        ("try:\n    import cv2\nexcept ImportError:\n    import PIL", "required"),
        ("try:\n    import PIL\nexcept ImportError:\n    import cv2", "optional"),
        ("try:\n    import cv2\nexcept ImportError:\n    import json", "optional"),
        ("with contextlib.suppress(ImportError):\n    import cv2", "optional"),
        ("with open(p):\n    import cv2", "required"),
        ("if sys.version_info < (3,):\n    pass\nelse:\n    import cv2", "optional"),
        ("if sys.platform == 'win32':\n    import cv2", "optional"),
        ("if typing.TYPE_CHECKING:\n    import cv2", "optional"),
        ("if __name__ == '__main__':\n    import cv2", "required"),
        ("if args.conversion:\n    import cv2", "required"),
    ],
)
def test_the_need_of_an_import(tmp_path, source, need):
    assert needs(tmp_path, source)["cv2"] == need


def test_a_name_under_an_optional_import_is_optional(tmp_path):
    source = "import tensorflow\ntry:\n    from tensorflow.contrib import slim\nexcept ImportError:\n    slim = None\nslim.conv2d"
    assert needs(tmp_path, source)["tensorflow.contrib.slim.conv2d"] == "optional"


def test_names_keep_their_need_where_tensorflow_is_optional_everywhere(tmp_path):
    source = """
        try:
            import tensorflow as tf
        except ImportError:
            tf = None
        tf.Session()
        x = tf.old if hasattr(tf, "old") else tf.new
    """
    found = needs(tmp_path, source)
    assert [name for name in found if found[name] == "required"] == ["tensorflow.Session"]
    assert found["tensorflow.old"] == found["tensorflow.new"] == found["tensorflow"] == "optional"


def test_an_alias_is_that_of_the_first_alternative(tmp_path):
    source = "try:\n    import tensorflow.compat.v1 as tf\nexcept ImportError:\n    import tensorflow as tf\ntf.Session"
    assert needs(tmp_path, source) == {
        "tensorflow.compat.v1": "required",
        "tensorflow": "optional",
        "tensorflow.compat.v1.Session": "required",
    }
