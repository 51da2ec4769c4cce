"""Temporary files do not outlive a killed process, and a live one's are left alone."""

import contextlib
import os
import subprocess
import sys
import tempfile

import pytest

from tfenv.util import drafts
from tfenv.util.drafts import write_atomic

WRITER = "with drafts.replacing(place / 'out') as file: file.write(b'half'); print(flush=True); input()"
AS_ON_NFS = "drafts._open_nameless = lambda folder: None\n"


@contextlib.contextmanager
def killed_afterwards(code, place):
    start = "import pathlib, sys; from tfenv.util import drafts; place = pathlib.Path(sys.argv[1])\n"
    command = [sys.executable, "-c", start + code, place]
    env = os.environ | {"TMPDIR": str(place)}
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=env) as child:
        assert child.stdout.readline()
        yield
        child.kill()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has files without a name")
def test_a_killed_writer_leaves_nothing(tmp_path):
    (tmp_path / "out").write_text("old")
    with killed_afterwards(WRITER, tmp_path):
        pass
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"out": "old"}


def test_a_named_draft_goes_once_its_writer_is_dead(tmp_path):
    others = {".out.mine.tmp", ".other.1.tmp"}
    for name in others:
        (tmp_path / name).touch()
    with killed_afterwards(AS_ON_NFS + WRITER, tmp_path):
        write_atomic(tmp_path / "out", "one")
        assert len(os.listdir(tmp_path)) == 4
    write_atomic(tmp_path / "out", "two")
    assert set(os.listdir(tmp_path)) == {"out", *others}


def test_a_temporary_folder_goes_once_its_user_is_dead(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    (tmp_path / "tfenv-tf-mine").mkdir()
    with killed_afterwards("with drafts.temporary_folder(): print(flush=True); input()", tmp_path):
        with drafts.temporary_folder():
            assert len(os.listdir(tmp_path)) == 3
        assert len(os.listdir(tmp_path)) == 2
    with drafts.temporary_folder():
        pass
    assert os.listdir(tmp_path) == ["tfenv-tf-mine"]


def test_a_temporary_folder_is_not_taken_for_abandoned_while_it_is_being_made(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    hold = drafts._hold

    def after_another_run(file):
        monkeypatch.setattr(drafts, "_hold", hold)
        with drafts.temporary_folder():
            hold(file)

    monkeypatch.setattr(drafts, "_hold", after_another_run)
    with drafts.temporary_folder() as folder:
        assert folder.is_dir()
