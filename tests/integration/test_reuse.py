"""What a filled cache saves, and that none of it can make a deployment wrong."""

import errno
import hashlib
import os
import shutil
import sys
import time
from dataclasses import replace
from pathlib import Path

import pytest
from tfenv.deployer.session import Session

import tfenv as api
from tests.support.cli import manifest_of, rewrite, root_of, run, tfenv
from tests.support.system import need_namespaces
from tfenv.builder.bytecode import Compiler
from tfenv.locker import solving
from tfenv.locker.locking import lock_plan
from tfenv.runtime.manifest import Recipe
from tfenv.sources import cache
from tfenv.storage.copying import Staging, copy_file
from tfenv.storage.integrity import untouched
from tfenv.storage.inventory import compare, read_inventory, take_inventory
from tfenv.storage.lockfile import LockedRuntime
from tfenv.storage.store import Outcome, Store
from tfenv.util.files import MB
from tfenv.util.parallel import in_background

SMALL = ["--cpu", "--binding", "tensorflowsharp"]
OUTCOME = Outcome(Recipe(library="lib/large"), ())


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TFENV_TF_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def stored(own_cache, tmp_path):
    """A tree that has been copied out of a stage and kept. Gives its inventory."""
    stage, root = tmp_path / "stage", tmp_path / "built"
    for folder in ("lib/empty", "__pycache__"):
        (stage / folder).mkdir(parents=True)
    for name in ("lib/large", "lib/twin"):
        (stage / name).write_bytes(b"x" * (2 * MB))
    for name in ("tool", "text", "__pycache__/shipped.pyc"):
        (stage / name).write_text("the same")
    (stage / "tool").chmod(0o777)
    (stage / "link").symlink_to("lib/large")
    staging = Staging(stage)
    staging.copy_tree(stage, root)
    (root / "generated").write_text("made by the build")
    inventory = take_inventory(root, staging.hashes)
    Store().keep("key", root, OUTCOME, inventory, staging.origins)
    return inventory


def restore(root):
    root.mkdir()
    return Store().restore("key", root)


def test_a_stored_tree_comes_back_whole_and_shares_nothing(stored, tmp_path):
    root = tmp_path / "again"
    assert restore(root) == (OUTCOME, stored)
    assert take_inventory(root, {}) == stored
    assert sorted(stored) == ["generated", "lib/large", "lib/twin", "link", "text", "tool"]
    assert (root / "lib/empty").is_dir()
    assert [(root / name).stat().st_mode & 0o102 for name in ("tool", "text")] == [0o100, 0]
    assert (root / "lib/twin").samefile(root / "lib/large")
    assert {(base / "generated").stat().st_nlink for base in (root, tmp_path / "built")} == {1}
    assert (tmp_path / "built/lib/large").stat().st_nlink == 1


@pytest.mark.parametrize("name", ["lib/large", "generated"])
@pytest.mark.parametrize("harm", ["edit", "cut", "delete"])
def test_a_stored_file_that_changed_is_never_used(stored, tmp_path, name, harm):
    path = cache.part("files") / stored[name].split()[1]
    before, content = path.stat(), path.read_bytes()
    path.unlink()
    if harm != "delete":
        path.write_bytes(b"!" + content[1:] if harm == "edit" else content[:-1])
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert restore(tmp_path / "again") is None
    assert not os.listdir(tmp_path / "again")
    Store().keep("key", tmp_path / "built", OUTCOME, stored, {})
    assert restore(tmp_path / "mended") == (OUTCOME, stored)


def test_a_record_with_any_byte_changed_counts_as_missing(own_cache):
    cache.remember("choices", ["a", 1], {"value": [1, "two"]})
    assert (cache.recall("choices", ["a", 1]), cache.recall("choices", ["a", 2])) == ({"value": [1, "two"]}, None)
    (path,) = cache.part("choices").iterdir()
    content = path.read_bytes()
    for place in range(len(content)):
        for damaged in (content[:place], content[:place] + bytes([content[place] ^ 1]) + content[place + 1 :]):
            path.write_bytes(damaged)
            assert cache.recall("choices", ["a", 1]) is None


@pytest.mark.skipif(not hasattr(os, "copy_file_range"), reason="only Linux copies in the kernel")
@pytest.mark.parametrize("failure", [OSError(errno.EXDEV, "another file system"), None])
def test_a_copy_that_the_kernel_leaves_half_done_is_finished(tmp_path, monkeypatch, failure):
    content, real, calls = os.urandom(3 * MB), os.copy_file_range, []

    def halfway(source, target, count):
        calls.append(count)
        if calls[1:] and failure:
            raise failure
        return 0 if calls[1:] else real(source, target, MB)

    monkeypatch.setattr(os, "copy_file_range", halfway)
    (tmp_path / "a").write_bytes(content)
    assert copy_file(f"{tmp_path}/a", f"{tmp_path}/b", len(content), False) == hashlib.sha256(content).hexdigest()
    assert (tmp_path / "b").read_bytes() == content


@pytest.fixture(scope="module")
def settled(newest, tmp_path_factory):
    """A copy of its own: linking a file anew changes its inode."""
    folder = tmp_path_factory.mktemp("settled") / "tf"
    tfenv("deploy", folder, "--lock", newest / "tfenv.lock", "--no-verify")
    yield folder, lambda: Session(folder, api.DeployOptions())
    shutil.rmtree(folder)


@pytest.mark.slow
class TestDeploys:
    @pytest.fixture
    def deploy(self, small, tmp_path):
        """With a variable of its own, so that no other test's verification is on record for it."""

        def deploy(name, *flags, prefix=(), **env):
            return tfenv(
                "deploy", tmp_path / name, *SMALL, "--json", *flags, prefix=prefix, env={"TEST": tmp_path} | env
            )

        return deploy

    def test_a_second_folder_is_identical_and_says_what_it_reused(self, deploy, tmp_path):
        first, second = deploy("first"), deploy("second")
        assert "Verifying" in first.stderr and "verification-reused" not in first.codes
        assert "Verifying" not in second.stderr and "verification-reused" in second.codes
        assert "Taking the packages chosen at" in second.stderr and "from an earlier build" in second.stderr
        (runtime,) = manifest_of(tmp_path / "second")["runtimes"]
        assert (runtime["verified"], runtime["verification"][:26]) == ("computed", "An identical copy computed")
        assert read_inventory(root_of(tmp_path / "first")) == read_inventory(root_of(tmp_path / "second"))
        assert (
            tfenv("check", tmp_path / "second", "--full", "--json").json["selected"]["verification"][:11]
            == "It computed"
        )

    def test_any_difference_verifies_again(self, deploy, tmp_path):
        (tmp_path / "libraries").mkdir()
        path = {"LD_LIBRARY_PATH": tmp_path / "libraries"}
        deploy("a", **path)
        assert "verification-reused" in deploy("b", **path).codes
        assert "Verifying" in deploy("c", **path, TF_ENABLE_ONEDNN_OPTS=0).stderr
        assert "Verifying" in deploy("d", "--env", "A=1", **path).stderr
        assert "Verifying" in deploy("with a space", **path).stderr
        (tmp_path / "libraries/libnew.so").touch()
        assert "Verifying" in deploy("e", **path).stderr

    def test_a_changed_system_library_verifies_again(self, deploy, tmp_path):
        need_namespaces()
        library = run("gcc", "-print-file-name=libstdc++.so.6").stdout.strip()
        script = 'cp "$0" "$1/copy" && mount --bind "$1/copy" "$0" && shift && exec "$@"'
        deploy("a", prefix=["unshare", "-Urm"])
        assert "verification-reused" in deploy("b", prefix=["unshare", "-Urm"]).codes
        assert "Verifying" in deploy("c", prefix=["unshare", "-Urm", "sh", "-c", script, library, tmp_path]).stderr

    def test_a_damaged_store_is_rebuilt(self, small, tmp_path):
        """--slim has a record of its own, and cut libraries that no other test reads from the store just now."""
        flags = [*SMALL, "--slim"]
        tfenv("deploy", tmp_path / "first", *flags)
        inventory = read_inventory(root_of(tmp_path / "first"))
        rewrite(cache.part("files") / inventory["lib/libtensorflow_framework.so.1"].split()[1], b"edited")
        assert "Recording" in tfenv("deploy", tmp_path / "second", *flags).stderr
        assert read_inventory(root_of(tmp_path / "second")) == inventory
        assert compare(root_of(tmp_path / "second")) == []

    @pytest.mark.parametrize("harm", ["edit", "delete"])
    @pytest.mark.parametrize("name", ["include/tensorflow/c/c_api.h", "__init__.py"])
    def test_a_deploy_with_nothing_to_do_still_sees_one_small_change(self, settled, name, harm):
        folder, session = settled
        path = next(root_of(folder).glob("lib/python3.12/site-packages/tensorflow")) / name
        runtime = api.check(folder).selected
        assert session().changed_files(runtime) == []
        assert untouched(folder, runtime)
        time.sleep(0.02)  # the kernel's clock for files is coarse
        before, content = path.stat(), path.read_bytes()
        path.unlink()
        if harm == "edit":
            path.write_bytes(b"!" + content[1:])
            os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
        (fault,) = session().changed_files(runtime)
        assert fault.endswith(f"tensorflow/{name} " + ("has changed" if harm == "edit" else "is missing"))
        path.write_bytes(content)


def test_bytecode_appears_only_when_it_is_whole(own_cache, tmp_path):
    """The Python that compiles is the one whose library is being compiled."""
    root, here = tmp_path / "root", f"{sys.version_info.major}.{sys.version_info.minor}"
    root.mkdir()
    for number in range(100):
        (root / f"m{number}.py").write_text(f"text = {str(number) * 100_000!r}")
    build = replace(api.resolve(api.Request(profiles=["cpu"])).runtimes[0], wheel_python=here)
    for origin in ("compiled", "stored"):
        compiler, seen, done = Compiler(Path(sys.executable), build, api.Network(), {}), set(), []

        def watch(seen=seen, done=done):
            while not done:
                seen.update(path.stat().st_size for path in root.glob("__pycache__/*.pyc"))

        watched = in_background(watch)
        try:
            compiler.add(root)
        finally:
            done.append(True)
        watched()
        inventory = take_inventory(root, {})
        assert len(inventory) == 200 and min(seen, default=100_000) >= 100_000, origin
        Store().keep("key", root, OUTCOME, inventory, {})
        compiler.remember(inventory)
        shutil.rmtree(root / "__pycache__")


def test_a_choice_is_reused_only_while_it_is_safe(own_cache, monkeypatch):
    solved, now = [], time.time()

    def solve(build, target, options):
        solved.append(build)
        return LockedRuntime(build=build, files=())

    def asks_again(request=api.Request(), network=api.Network(), recent=True, hours=0):  # noqa: B008
        monkeypatch.setattr(time, "time", lambda: now + hours * 3600)
        count, plan = len(solved), api.resolve(request, api.Target(platform="linux-x64"))
        lock_plan(plan, request, api.DeployOptions(network=network), recent=recent)
        return len(solved) > count

    monkeypatch.setattr(solving, "_lock_build", solve)
    assert [asks_again(), asks_again(hours=23), asks_again(recent=False)] == [True, False, True]
    assert asks_again(network=api.Network(index_url="https://me:s3cret@mirror.test"))
    assert asks_again(api.Request(packages=["mine"])) and asks_again(api.Request(packages=["mine"]))
    assert asks_again(hours=25) and asks_again(hours=-1)
    assert not any(b"s3cret" in path.read_bytes() for path in cache.part("choices").iterdir())
