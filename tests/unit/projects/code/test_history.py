import os
import subprocess
import sys
from datetime import date, datetime, timezone

import pytest

from tests.support.cli import need
from tests.unit.projects.code.samples import notebook, write
from tfenv.projects.code.history import History, Source, read_history

BODY = "".join(f"x{n} = {n}\n" for n in range(30))
FILES = ["mödel [1].py", "sub/a.ipynb", "util.py"]
posix = pytest.mark.skipif(sys.platform == "win32", reason="the trap is a shell script")


def day(year):
    return date(year, 6, 1)


def git(root, *arguments, year=2024, stdin=None):
    env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1", "GIT_AUTHOR_DATE": f"{year}-06-01T12:00:00Z"}
    command = ["git", "-C", root, "-c", "user.name=a", "-c", "user.email=a@example.com", *arguments]
    return subprocess.run(command, env=env, input=stdin, check=True, capture_output=True, text=True).stdout.strip()


def commit(root, year, files):
    write(root, files)
    git(root, "add", "-A")
    git(root, "commit", "-m", "change", year=year)


@pytest.fixture
def root(tmp_path):
    need("git")
    root = tmp_path / "project"
    root.mkdir()
    git(root, "init")
    commit(root, 2017, {"old.py": f"import keras\n{BODY}", "util.py": "a = 1\n", "gone.py": "import keras\n"})
    commit(root, 2018, {"sub/a.ipynb": notebook("import tensorflow as tf\n")})
    commit(root, 2019, {"util.py": "import tensorflow_hub\n", "old.py": f"import keras\n{BODY}y = 1\n"})
    (root / "old.py").rename(root / FILES[0])
    (root / "gone.py").unlink()
    (root / "util.py").chmod(0o755)
    commit(root, 2021, {"README.md": "import tensorflow\n"})
    return root


EXPECTED = History(Source.GIT, day(2019), day(2018), {FILES[0]: day(2019), FILES[1]: day(2018), FILES[2]: day(2019)})


def test_only_edits_of_the_code_count(root):
    assert read_history(root, FILES) == EXPECTED


def test_one_script_has_its_own_history_across_a_rename(root):
    assert read_history(root, FILES[:1]) == History(Source.GIT, day(2019), day(2017), {FILES[0]: day(2019)})


def test_a_subfolder_has_its_own_history(root):
    assert read_history(root / "sub", ["a.ipynb"]) == History(Source.GIT, day(2018), day(2018), {"a.ipynb": day(2018)})


@pytest.mark.parametrize(
    ("depth", "expected"),
    [
        (1, (Source.SHALLOW, day(2021), None)),
        (3, (Source.GIT, day(2019), None)),
        (4, (Source.GIT, day(2019), day(2018))),
    ],
)
def test_a_shallow_clone_gives_what_it_can(root, tmp_path, depth, expected):
    git(tmp_path, "clone", f"--depth={depth}", root.as_uri(), "clone")
    history = read_history(tmp_path / "clone", FILES)
    assert (history.source, history.code, history.imports) == expected


def test_without_git_the_median_plausible_file_time_counts(root, monkeypatch):
    files = {f"{year}.py": "" for year in (1980, 2016, 2018, 2020, 2200)}
    for name in files:
        time = datetime(int(name[:4]), 6, 1, tzinfo=timezone.utc).timestamp()
        os.utime(write(root, {name: ""}) / name, (time, time))
    assert read_history(root, list(files)) == History(Source.FILE_TIMES, day(2018))  # none of them is tracked
    assert read_history(root, ["1980.py", "missing.py"]) == read_history(root, []) == History(Source.NONE)
    monkeypatch.setenv("PATH", "")
    assert read_history(root, FILES).source is Source.FILE_TIMES


def test_settings_and_variables_do_not_change_the_answer(root, tmp_path, monkeypatch):
    settings = """
        [log]
        showRoot = false
        follow = true
        decorate = full
        date = relative
        [diff]
        renames = copies
        renameLimit = 1
        orderFile = missing
        [color]
        ui = always
        [format]
        pretty = oneline
        [i18n]
        logOutputEncoding = UTF-16
    """
    write(tmp_path, {".gitconfig": settings, "project/.gitattributes": "* -diff"})
    for name, value in {"HOME": tmp_path, "GIT_DIR": tmp_path / "other", "GIT_LITERAL_PATHSPECS": 1}.items():
        monkeypatch.setenv(name, str(value))
    assert read_history(root, FILES) == EXPECTED
    assert read_history(root, FILES[:1]).imports == day(2017)


def trap(tmp_path):
    """A program that leaves the file `ran` when it is run."""
    program = write(tmp_path, {"trap": f"#!/bin/sh\ntouch '{tmp_path}/ran'\n"}) / "trap"
    program.chmod(0o755)
    return str(program)


@posix
def test_a_repository_cannot_make_git_run_a_program(root, tmp_path):
    commit(root, 2019, {"util.py": "b = 1\n", ".gitattributes": "* diff=x filter=x"})
    header, _, message = git(root, "cat-file", "commit", "HEAD").partition("\n\n")
    signed = f"{header}\ngpgsig -----BEGIN PGP SIGNATURE-----\n -----END PGP SIGNATURE-----\n\n{message}\n"
    git(root, "update-ref", "HEAD", git(root, "hash-object", "-w", "-t", "commit", "--stdin", stdin=signed))
    git(root, "config", "log.showSignature", "true")
    keys = "core.fsmonitor core.pager pager.log diff.external diff.x.command diff.x.textconv filter.x.clean gpg.program"
    for key in keys.split():
        git(root, "config", key, trap(tmp_path))
    assert read_history(root, FILES) == EXPECTED
    assert not (tmp_path / "ran").exists()
    git(root, "log", "-1")
    assert (tmp_path / "ran").exists()  # a plain git does run it


@posix
def test_a_partial_clone_fetches_nothing(root, tmp_path):
    (root / FILES[0]).rename(root / "new.py")
    commit(root, 2022, {"new.py": f"import keras\n{BODY}y = 2\n"})  # only the contents show that this is a rename
    git(root, "config", "uploadpack.allowFilter", "true")
    git(tmp_path, "clone", "--filter=blob:none", root.as_uri(), "clone")
    git(tmp_path / "clone", "config", "remote.origin.uploadpack", trap(tmp_path))
    git(tmp_path / "clone", "config", "protocol.file.allow", "always")
    history = read_history(tmp_path / "clone", ["new.py", "util.py"])
    assert (history.source, history.written) == (Source.GIT, {"new.py": day(2022), "util.py": day(2019)})
    assert not (tmp_path / "ran").exists()


@posix
def test_a_git_that_hangs_is_given_up(root, tmp_path, monkeypatch):
    (write(tmp_path, {"bin/git": "#!/bin/sh\nexec sleep 600\n"}) / "bin/git").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr("tfenv.projects.code.history._SECONDS", 0.1)
    assert read_history(root, FILES).source is Source.FILE_TIMES
