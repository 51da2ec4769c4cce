"""The C library from conda-forge, and from archives and redists served on loopback in their real layouts."""

import gzip
import hashlib
import json
import os
import shutil
import stat
import tarfile
import zipfile

import pytest

from tests.support.cli import manifest_of, root_of, tfenv
from tests.support.mirror import make_tar, serve
from tfenv import TfenvError
from tfenv.sources.network import Network
from tfenv.sources.nuget import install_nuget, lock_nuget
from tfenv.sources.unpack import unpack_file

REDIST = "SciSharp.TensorFlow.Redist"
NATIVE = "runtimes/linux-x64/native"


@pytest.fixture(scope="module")
def real(deployed):
    """A real library whose minor release both Google and SciSharp have published."""
    folder, _ = deployed("--cpu", "--libtensorflow", "--tensorflow", "2.16.1", "--slim")
    yield root_of(folder)
    shutil.rmtree(folder)


@pytest.fixture
def own_cache(tmp_path, no_gpu, monkeypatch):
    monkeypatch.setenv("TFENV_TF_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("NUGET_PACKAGES", str(tmp_path / "restored"))
    return no_gpu


def nupkg(feed, name, version, members, needs=()):
    path = feed / name.lower() / version / f"{name.lower()}.{version}.nupkg"
    path.parent.mkdir(parents=True)
    dependencies = "".join(f'<dependency id="{other}" version="[{version}]" />' for other in needs)
    with zipfile.ZipFile(path, "w") as package:
        package.writestr(
            f"{name}.nuspec", f"<package><metadata><dependencies>{dependencies}</dependencies></metadata></package>"
        )
        for member, content in members.items():
            package.writestr(member, content)


def publish_split(feed, name, version, library, others, count, stated=None):
    size = len(library) // count + 1
    for n in range(1, count + 1):
        member = f"fragments/linux-x64/native/libtensorflow.so.fragment{n}"
        nupkg(feed, f"{name}-fragment{n}", version, {member: library[(n - 1) * size : n * size]})
    digest = stated or hashlib.sha256(library).hexdigest().upper()
    nupkg(
        feed,
        f"{name}-primary",
        version,
        {f"{NATIVE}/libtensorflow.so": b"placeholder", f"{NATIVE}/libtensorflow.so.sha": digest} | others,
    )
    nupkg(
        feed,
        name,
        version,
        {},
        [f"{name}-primary", *(f"{name}-fragment{n}" for n in range(1, count + 1)), "System.Memory"],
    )


@pytest.mark.slow
def test_googles_archive(real, tmp_path, own_cache):
    archive = tmp_path / "site/versions/2.16.1/libtensorflow-cpu-linux-x86_64.tar.gz"
    archive.parent.mkdir(parents=True)
    with tarfile.open(archive, "w:gz", compresslevel=0) as tar:
        tar.add(real / "include", "./include")
        for name, file in (
            ("libtensorflow", "libtensorflow_cc.so.2"),
            ("libtensorflow_framework", "libtensorflow_framework.so.2"),
        ):
            tar.add(real / "lib" / file, f"./lib/{name}.so.2.16.1")
            for link, target in ((f"{name}.so", f"{name}.so.2"), (f"{name}.so.2", f"{name}.so.2.16.1")):
                member = tarfile.TarInfo(f"./lib/{link}")
                member.type, member.linkname = tarfile.SYMTYPE, target
                tar.addfile(member)
    with serve(tmp_path / "site", ["drop", None]) as site:
        result = tfenv(
            "deploy",
            "--json",
            "--source",
            "archive",
            "--tensorflow",
            "2.16",
            "--archive-mirror",
            site.url,
            cwd=tmp_path,
            env=own_cache,
        )
    assert (result.json["runtimes"][0]["verified"], result.codes) == ("computed", ["no-published-hash"])
    (file,) = json.loads((tmp_path / "tf-runtime/tfenv.lock").read_text())["runtimes"][0]["files"]
    assert (file["sha256"], file["published_hash"]) == (hashlib.sha256(archive.read_bytes()).hexdigest(), False)
    assert (root_of(tmp_path / "tf-runtime") / "include/tensorflow/c/c_api.h").exists()


@pytest.mark.slow
def test_a_split_redist_from_the_feed_in_nuget_config(real, tmp_path, own_cache):
    # Under its unversioned name only, as some of these packages ship it.
    framework = {f"{NATIVE}/libtensorflow_framework.so": (real / "lib/libtensorflow_framework.so.2").read_bytes()}
    publish_split(
        tmp_path / "site/flat", REDIST, "2.16.0", (real / "lib/libtensorflow_cc.so.2").read_bytes(), framework, 3
    )
    with serve(tmp_path / "site", login="me:s3cret") as site:
        (tmp_path / "site/index.json").write_text(
            json.dumps({"resources": [{"@id": f"{site.url}/flat/", "@type": "PackageBaseAddress/3.0.0"}]})
        )
        (tmp_path / "nuget.config").write_text(
            f'<configuration><packageSources><clear/><add key="Our feed" value="{site.url}/index.json"/></packageSources>'
            '<packageSourceCredentials><Our_x0020_feed><add key="Username" value="me"/>'
            '<add key="ClearTextPassword" value="%FEED_PASSWORD%"/></Our_x0020_feed></packageSourceCredentials></configuration>',
            encoding="utf-8-sig",
        )
        flags = ["--source", "nuget", "--binding", "tensorflow.net", "--tensorflow", "2.16"]
        result = tfenv("deploy", *flags, cwd=tmp_path, env=own_cache | {"FEED_PASSWORD": "s3cret"})
    assert manifest_of(tmp_path / "tf-runtime")["runtimes"][0]["verified"] == "computed"
    assert "s3cret" not in result.text + (tmp_path / "tf-runtime/tfenv.lock").read_text()


@pytest.mark.slow
def test_a_library_that_lacks_the_bindings_calls_is_refused(real, tmp_path, own_cache):
    members = {
        f"{NATIVE}/{name}": (real / "lib" / name).read_bytes()
        for name in ("libtensorflow.so", "libtensorflow_framework.so.2")
    }
    nupkg(tmp_path / "restored", REDIST, "2.11.4", members)
    result = tfenv("deploy", "--json", "--binding", "tensorflow.net==0.110.4", cwd=tmp_path, env=own_cache, status=1)
    assert result.codes == ["symbols-missing"]
    assert "TFC_SetAttr" in result.stdout
    assert not (tmp_path / "tf-runtime/tfenv.json").exists()


@pytest.mark.parametrize("stated", [None, "0" * 64])
def test_the_linux_gpu_redist_is_joined_in_order_and_checked(stated, tmp_path, monkeypatch):
    monkeypatch.setenv("TFENV_TF_CACHE", str(tmp_path / "cache"))
    library = bytes(range(256)) * 3
    publish_split(tmp_path / "feed", f"{REDIST}-Linux-GPU", "2.11.1", library, {}, 11, stated)
    network = Network(nuget_sources=[str(tmp_path / "feed")])
    files = lock_nuget(f"{REDIST}-Linux-GPU/2.11.1", network, print)
    if stated:
        with pytest.raises(TfenvError, match="wrong SHA-256"):
            install_nuget(files, "linux-x64", network, tmp_path, print)
    else:
        install_nuget(files, "linux-x64", network, tmp_path, print)
        assert [(path.name, path.read_bytes()) for path in (tmp_path / "lib").iterdir()] == [
            ("libtensorflow.so", library)
        ]


def test_a_redist_that_is_nowhere(tmp_path, own_cache):
    with serve(tmp_path) as site:
        result = tfenv(
            "deploy",
            "--json",
            "--cpu",
            "--source",
            "nuget",
            "--nuget-source",
            f"{site.url}/v2",
            cwd=tmp_path,
            env=own_cache,
            status=4,
        )
    assert result.codes == ["nuget-not-found"]


@pytest.mark.slow
def test_conda_forge(tmp_path, no_gpu):
    (runtime,) = tfenv("deploy", "--json", "--libtensorflow", "--source", "conda-forge", cwd=tmp_path, env=no_gpu).json[
        "runtimes"
    ]
    assert (runtime["tensorflow"], runtime["verified"]) == ("2.18.0", "computed")


@pytest.mark.slow
def test_no_python_where_the_library_needs_none(native, small):
    assert not [path for path in (native / "runtimes").rglob("*") if "libpython" in path.name]
    assert sorted(os.listdir(root_of(small))) == [".tfenv", "lib"]
    for folder in (root_of(native, 1), root_of(small)):
        assert (folder / "lib/libtensorflow.so").samefile(folder / "lib/tensorflow.so")


LINK, HARD = tarfile.SYMTYPE, tarfile.LNKTYPE


@pytest.mark.skipif(os.name == "nt", reason="makes symbolic links")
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
        unpack_file(make_tar(tmp_path / "a.tar.gz", filled), "a.tar.gz", lambda name: (tmp_path / "root", name))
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
        unpack_file(tmp_path / "a.zip", "a.zip", lambda name: (tmp_path / "root", name))


@pytest.mark.parametrize("kind", [tarfile.REGTYPE, tarfile.XHDTYPE])
def test_an_oversized_archive_is_refused_unread(kind, tmp_path):
    member = tarfile.TarInfo("huge")
    member.size, member.type = 1 << 40, kind
    (tmp_path / "a.tar.gz").write_bytes(gzip.compress(member.tobuf(tarfile.GNU_FORMAT)))
    with pytest.raises(TfenvError, match="refused"):
        unpack_file(tmp_path / "a.tar.gz", "a.tar.gz", lambda name: (tmp_path / "root", name))
