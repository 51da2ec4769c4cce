"""Archives are unpacked where they should be, and unsafe or damaged ones are refused."""

import gzip
import io
import os
import stat
import tarfile
import zipfile

import pytest

from tests.support.mirror import make_tar
from tfenv import TfenvError
from tfenv.sources import unpack
from tfenv.sources.unpack import Destination, unpack_file

LINK = tarfile.SYMTYPE
HARD = tarfile.LNKTYPE
needs_links = pytest.mark.skipif(os.name == "nt", reason="makes symbolic links")


def into(folder):
    return lambda name: Destination(folder / "root", name)


@needs_links
@pytest.mark.parametrize(
    "members",
    [
        {"../outside": b"x"},
        {"lib/../../outside": b"x"},
        {"{outside}": b"x"},
        {"lib": (LINK, ".."), "lib/outside": b"x"},
        {"lib/a": (LINK, "{outside}")},
        {"lib/a": (LINK, "../../outside")},
        {"lib/b": (LINK, "a/../outside"), "lib/a": (LINK, "..")},
        {"a": (LINK, ".."), "a/outside": (LINK, "x")},
        {"lib/a": (HARD, "../outside")},
        {"lib/a": (tarfile.FIFOTYPE, "")},
        {"lib/a": (HARD, "missing")},
        {"lib/a": (LINK, "")},
        {"a": (LINK, "."), "a/b": (LINK, "x")},
        {"a": b"x", "./a": b"y"},
        {"a": (LINK, "x"), "./a": (LINK, "y")},
        {"a": (tarfile.GNUTYPE_SPARSE, "")},
    ],
)
def test_an_archive_cannot_reach_outside(members, tmp_path):
    def fill(value):
        return value.format(outside=tmp_path / "outside") if isinstance(value, str) else value

    filled = {
        fill(name): content if isinstance(content, bytes) else tuple(map(fill, content))
        for name, content in members.items()
    }
    with pytest.raises(TfenvError) as failure:
        unpack_file(make_tar(tmp_path / "a.tar.gz", filled), "a.tar.gz", into(tmp_path))
    assert failure.value.finding.code == "archive-unsafe"
    assert set(os.listdir(tmp_path)) <= {"a.tar.gz", "root"}
    assert not [path for path in tmp_path.rglob("*") if path.is_symlink()]


@pytest.mark.parametrize(("name", "mode"), [("..\\outside", 0), ("C:/outside", 0), ("link", stat.S_IFLNK)])
def test_nor_can_a_zip(name, mode, tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        member = zipfile.ZipInfo(name)
        member.external_attr = mode << 16
        archive.writestr(member, "../outside")
    with pytest.raises(TfenvError, match="outside the folder"):
        unpack_file(tmp_path / "a.zip", "a.zip", into(tmp_path))


@pytest.mark.parametrize("kind", [tarfile.REGTYPE, tarfile.XHDTYPE])
def test_an_oversized_archive_is_refused_unread(kind, tmp_path):
    member = tarfile.TarInfo("huge")
    member.size, member.type = 1 << 40, kind
    (tmp_path / "a.tar.gz").write_bytes(gzip.compress(member.tobuf(tarfile.GNU_FORMAT)))
    with pytest.raises(TfenvError, match="refused"):
        unpack_file(tmp_path / "a.tar.gz", "a.tar.gz", into(tmp_path))


def test_too_many_entries(tmp_path, monkeypatch):
    monkeypatch.setattr(unpack, "ENTRY_LIMIT", 1)
    with pytest.raises(TfenvError, match="entries"):
        unpack_file(make_tar(tmp_path / "a.tar.gz", {"a": b"", "b": b""}), "a.tar.gz", into(tmp_path))


def test_an_archive_that_is_cut_short(tmp_path):
    archive = make_tar(tmp_path / "a.tar.gz", {"a": b"x"})
    archive.write_bytes(archive.read_bytes()[:-4])
    with pytest.raises(TfenvError) as failure:
        unpack_file(archive, "a.tar.gz", into(tmp_path))
    assert failure.value.finding.code == "archive-damaged"


@needs_links
def test_links_within_the_folder_are_made(tmp_path):
    members = {"bin/a": (LINK, "../lib/a"), "lib/a": b"x", "lib/b": (HARD, "lib/a")}
    unpack_file(make_tar(tmp_path / "a.tar.gz", members), "a.tar.gz", into(tmp_path))
    assert os.readlink(tmp_path / "root/bin/a") == "../lib/a"
    assert (tmp_path / "root/lib/b").samefile(tmp_path / "root/bin/a")


@pytest.mark.skipif(os.name == "nt", reason="has no modes")
def test_of_a_mode_only_the_right_to_run_is_kept(tmp_path):
    with tarfile.open(tmp_path / "a.tar.gz", "w:gz") as archive:
        for name, mode in {"program": 0o4700, "data": 0o400}.items():
            member = tarfile.TarInfo(name)
            member.mode = mode
            archive.addfile(member, io.BytesIO())
    umask = os.umask(0o022)
    try:
        unpack_file(tmp_path / "a.tar.gz", "a.tar.gz", into(tmp_path))
    finally:
        os.umask(umask)
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in (tmp_path / "root").iterdir()}
    assert modes == {"program": 0o755, "data": 0o644}
