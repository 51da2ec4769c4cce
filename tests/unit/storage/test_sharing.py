"""Large files are shared with the cache and between runtimes, and nothing that people edit is."""

import hashlib
import os
import shutil
import sys

import pytest

from tfenv.runtime.manifest import Recipe
from tfenv.sources import cache
from tfenv.storage.copying import Staging, copy_file
from tfenv.storage.duplicates import link_identical, share_with_earlier, unshare
from tfenv.storage.inventory import compare, take_inventory, write_inventory
from tfenv.storage.store import Contents, Store
from tfenv.util.files import MB

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="Windows gets copies")
LARGE = b"x" * (2 * MB)


@pytest.fixture(autouse=True)
def hard_links(tmp_path, monkeypatch):
    """As on ext4, whatever this disk can do."""
    monkeypatch.setenv("TFENV_TF_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("tfenv.storage.sharing._reflink", lambda reading, writing: False)


def build(stage, root, share=True):
    stage.mkdir(exist_ok=True)
    for name, content in (("lib.so", LARGE), ("generated.py", LARGE + b"#"), ("small.h", b"small")):
        if not (stage / name).exists():
            (stage / name).write_bytes(content)
    staging = Staging(stage, share)
    staging.copy_tree(stage, root)
    inventory = take_inventory(root, staging.hashes)
    write_inventory(root, inventory)
    return staging, inventory


def test_only_large_files_that_are_not_source_are_shared_and_they_are_read_only(tmp_path):
    stage, root = tmp_path / "stage", tmp_path / "root"
    build(stage, root)
    shared = [path.name for path in stage.iterdir() if path.samefile(root / path.name)]
    read_only = [path.name for path in root.iterdir() if not path.stat().st_mode & 0o222]
    assert shared == read_only == ["lib.so"]


def test_a_shared_runtime_outlives_the_cache(tmp_path):
    staging, inventory = build(tmp_path / "stage", tmp_path / "first")
    Store(share=True).keep("key", tmp_path / "first", Contents(Recipe(), (), inventory), staging.origins)
    (tmp_path / "second").mkdir()
    Store(share=True).restore("key", tmp_path / "second")
    assert (tmp_path / "second/lib.so").samefile(tmp_path / "first/lib.so")
    cache.clean()
    shutil.rmtree(tmp_path / "first")
    assert take_inventory(tmp_path / "second", {}) == inventory


def test_a_write_through_one_name_is_never_deployed_under_another(tmp_path):
    staging, inventory = build(tmp_path / "stage", tmp_path / "first")
    Store(share=True).keep("key", tmp_path / "first", Contents(Recipe(), (), inventory), staging.origins)
    (tmp_path / "first/lib.so").chmod(0o644)
    (tmp_path / "first/lib.so").write_bytes(b"!" + LARGE[1:])
    (tmp_path / "second").mkdir()
    assert Store(share=True).restore("key", tmp_path / "second") is None
    assert compare(tmp_path / "first") == ["lib.so has changed"]


def test_another_umask_gets_a_copy_and_leaves_the_first_runtime_readable(tmp_path):
    before = os.umask(0o022)
    try:
        build(tmp_path / "stage", tmp_path / "first")
        os.umask(0o077)
        build(tmp_path / "stage", tmp_path / "second")
    finally:
        os.umask(before)
    assert [(tmp_path / name / "lib.so").stat().st_mode & 0o777 for name in ("first", "second")] == [0o444, 0o600]


def test_a_disk_without_hard_links_gets_a_copy(tmp_path, monkeypatch):
    def refuse(source, target):
        raise PermissionError

    monkeypatch.setattr(os, "link", refuse)
    (tmp_path / "a").write_bytes(LARGE)
    digest = copy_file(f"{tmp_path}/a", f"{tmp_path}/b", len(LARGE), False, share=True)
    assert digest == hashlib.sha256(LARGE).hexdigest()
    assert (tmp_path / "a").stat().st_mode & 0o200


def test_unsharing_gives_writable_copies(tmp_path):
    root = tmp_path / "root"
    build(tmp_path / "stage", root)
    assert (unshare(root), unshare(root)) == (True, False)
    status = (root / "lib.so").stat()
    assert (status.st_nlink, bool(status.st_mode & 0o200), compare(root)) == (1, True, [])


@pytest.mark.parametrize("is_damaged", [False, True])
def test_a_copy_is_shared_with_the_previous_runtime_if_that_is_intact(tmp_path, is_damaged):
    old, new = tmp_path / "old", tmp_path / "new"
    build(tmp_path / "stage", old, share=False)
    _, inventory = build(tmp_path / "stage", new, share=False)
    if is_damaged:
        (old / "lib.so").write_bytes(b"!" + LARGE[1:])
    share_with_earlier(new, inventory, [old])
    assert (new / "lib.so").samefile(old / "lib.so") != is_damaged
    assert not (new / "small.h").samefile(old / "small.h")
    assert compare(new) == []
    assert os.listdir(new / ".tfenv") == ["files.json"]


def test_one_library_under_several_names_is_stored_once(tmp_path):
    (tmp_path / "stage").mkdir()
    for name, content in (("lib.so.1", LARGE), ("same.h", b"small")):
        (tmp_path / "stage" / name).write_bytes(content)
    root = tmp_path / "root"
    link_identical({root: build(tmp_path / "stage", root)[1]})
    assert (root / "lib.so.1").samefile(root / "lib.so")
    assert not (root / "same.h").samefile(root / "small.h")


@pytest.mark.parametrize("size", [0, 4, 5, 6, 2 * MB])
def test_a_copy_and_its_hash_are_of_the_whole_file_whatever_size_was_expected(tmp_path, size):
    (tmp_path / "source").write_bytes(b"a\r\nb\x1a")
    digest = copy_file(str(tmp_path / "source"), str(tmp_path / "copy"), size, executable=False)
    assert (tmp_path / "copy").read_bytes() == b"a\r\nb\x1a"
    assert digest == hashlib.sha256(b"a\r\nb\x1a").hexdigest()


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs Linux's /dev/full")
def test_a_full_disk_is_named_also_for_a_small_file(tmp_path):
    (tmp_path / "source").write_bytes(b"small")
    with pytest.raises(OSError, match="No space") as failure:
        copy_file(str(tmp_path / "source"), "/dev/full", 5, executable=False)
    assert failure.value.filename == "/dev/full"
