import io
import random
import runpy
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest
from packaging.utils import canonicalize_name

from tests.support.mirror import Handler, serve
from tfenv.profiles import catalog
from tfenv.profiles.imports import modules_of, providers
from tfenv.util.toml import parse_toml

SCRIPT = runpy.run_path(str(Path(__file__).parents[3] / "scripts/index_imports"))
LISTED = SCRIPT["read_list"](SCRIPT["LIST"])


@pytest.mark.parametrize(
    ("name", "first"),
    [
        ("sklearn.svm.SVC", "scikit-learn"),
        ("cv2", "opencv-python-headless"),
        ("PIL.Image", "pillow"),
        ("keras.layers", "keras"),
        ("kerastuner", "keras-tuner"),
        ("progressbar", "progressbar2"),
        ("google.protobuf.text_format", "protobuf"),
        ("google.cloud.storage.Client.from_service_account_json", "google-cloud-storage"),
        ("ruamel.yaml", "ruamel-yaml"),
        ("mpl_toolkits.mplot3d.Axes3D", "matplotlib"),
        ("mpl_toolkits.basemap", "basemap"),
    ],
)
def test_a_name_leads_to_the_package_to_install(name, first):
    assert providers(name)[0] == first


def test_the_other_providers_follow_in_the_lists_order():
    assert providers("PIL") == ("pillow", "pillow-simd")


@pytest.mark.parametrize(
    "name",
    [
        *(
            "",
            ".",
            "pil",
            "sklearnx",
            "google",
            "google.cloud",
            "google.colab",
            "mpl_toolkits",
            "os.path",
            "tensorflow",
        ),
        *("utils", "models", "config", "data", "datasets", "nets", "official", "object_detection", "caffe", "mrcnn"),
    ],
)
def test_a_name_outside_the_table_has_no_provider(name):
    assert providers(name) == ()


def test_a_package_has_its_modules():
    assert modules_of("keras-tuner") == ("keras_tuner", "kerastuner")
    assert modules_of("sklearn") == ()


def test_the_table_agrees_with_the_list():
    names = [package.name for package in LISTED]
    assert names == list(parse_toml(SCRIPT["TABLE"].read_text(encoding="utf-8")))
    assert names == [canonicalize_name(name) for name in names]
    assert not catalog.distributions().intersection(names)
    assert set(catalog.companions().companions) <= set(names)
    assert [package for package in LISTED if not set(package.known_by) <= set(modules_of(package.name))] == []


def test_every_module_is_no_stray_and_provides_all_that_is_below_it():
    rng = random.Random(0)
    for package in LISTED:
        for module in modules_of(package.name):
            assert SCRIPT["module_of"](module.replace(".", "/") + "/__init__.py") == module
            assert package.name in providers(module + ".inner" * rng.randrange(6))


def wheel(*paths):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr("weights.bin", bytes(200_000))
        for path in paths:
            archive.writestr(path, "")
    return content.getvalue()


def source(*paths):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w:gz") as archive:
        for path in paths:
            archive.addfile(tarfile.TarInfo(path))
    return content.getvalue()


@pytest.fixture
def refresh(tmp_path, monkeypatch):
    """Runs the script on a list, against a loopback index of these files, and returns the table's rows."""

    def run(listed, files, *arguments):
        for name, content in files.items():
            folder = tmp_path / name.partition("-")[0]
            folder.mkdir(exist_ok=True)
            (folder / name).write_bytes(content)
            with (folder / "index.html").open("a") as page:
                page.write(f'<a href="{name}">{name}</a>')
        (tmp_path / "list").write_text(listed)
        paths = ["--list", str(tmp_path / "list"), "--table", str(tmp_path / "table")]
        with serve(tmp_path) as site:
            monkeypatch.setattr(sys, "argv", ["index_imports", "--write", "--index-url", site.url, *paths, *arguments])
            SCRIPT["main"]()
        return [line for line in (tmp_path / "table").read_text().splitlines() if not line.startswith("#")]

    return run


def test_the_script_takes_a_wheels_modules_without_its_strays(refresh):
    kept = ["a/__init__.py", "fast.cpython-311-x86_64-linux-gnu.so", "google/cloud/x/y.py", "a-1.data/purelib/pure.py"]
    strays = ["tests/t.py", "_a.py", "typing.py", "a.libs/libz.so", "google/__init__.py", "share/a.txt"]
    files = {"a-1-py3-none-any.whl": wheel(*kept, *strays), "a-2rc1-py3-none-any.whl": wheel("later.py")}
    assert refresh("a", files) == ['a = "a fast google.cloud.x pure" # 1']


def test_the_script_finds_a_former_name_in_an_older_wheel(refresh):
    files = {"a-1-py3-none-any.whl": wheel("old.py", "mistake.py"), "a-2-py3-none-any.whl": wheel("new.py")}
    assert refresh("a new old", files) == ['a = "new old" # 2 1']


def test_a_source_archive_only_confirms_the_list(refresh):
    assert refresh("a", {"a-1.tar.gz": source("a-1/src/a/__init__.py", "a-1/versioneer.py")}) == ['a = "a" # 1']


def test_the_script_marks_what_no_archive_confirms(refresh):
    files = {"a-1-py3-none-any.whl": wheel("a.py"), "b-1-py3-none-any.whl": b"damaged"}
    rows = refresh("a a other\nb\nc-d # absent", files)
    assert rows == ['a = "a other" # 1 unconfirmed other', 'b = "b" # unconfirmed b', 'c-d = "c_d" # unconfirmed c_d']


def test_the_script_refreshes_only_the_named_packages(refresh):
    refresh("a\nb", {})
    files = {"a-1-py3-none-any.whl": wheel("a.py"), "b-1-py3-none-any.whl": wheel("b.py")}
    assert refresh("a\nb", files, "b") == ['a = "a" # unconfirmed a', 'b = "b" # 1']


def test_the_script_fetches_only_a_wheels_directory_if_the_server_takes_ranges(refresh, monkeypatch):
    content, sent, whole = wheel("a.py"), [], Handler.do_GET

    def in_ranges(handler):
        if not handler.path.endswith(".whl"):
            whole(handler)
        elif handler.command == "HEAD":
            handler.answer(200, len(content), {"Accept-Ranges": "bytes"})
        else:
            first, last = map(int, handler.headers["Range"].removeprefix("bytes=").split("-"))
            sent.append(content[first : last + 1])
            handler.answer(206, len(sent[-1]))
            handler.wfile.write(sent[-1])

    monkeypatch.setattr(Handler, "do_GET", in_ranges)
    assert refresh("a", {"a-1-py3-none-any.whl": content}) == ['a = "a" # 1']
    assert 0 < sum(map(len, sent)) < len(content) / 4
