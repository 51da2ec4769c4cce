"""When a project's code was written, from git or else from the times of its files."""

import enum
import os
import re
import shutil
import statistics
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date, datetime, timezone
from pathlib import Path

from tfenv.util import process

_SECONDS, _SECONDS_A_COMMAND = 5.0, 2.0
_MOST_COMMITS = 3000
_MOST_NAMED_FILES = 100  # git compares every path with every name that it is given
_ALL_CODE = (":(icase)*.py", ":(icase)*.ipynb")
_FIRST_RELEASE = datetime(2015, 11, 1, tzinfo=timezone.utc).timestamp()  # TensorFlow's
_IMPORT_LINE = r'(^|"|\\n)[[:space:]]*(import|from) +(tensorflow|keras|tf_keras)([^[:alnum:]_]|$)'
_RECORD = re.compile(
    r"commit (?P<commit>\w+) (?P<time>\d*) (?P<parents>[\w ]*)\0"
    r"|:\d+ \d+ (?P<before>\w+) (?P<after>\w+) (?:R\d+\0(?P<old>[^\0]+)|\w+)\0(?P<file>[^\0]+)\0"
)
# A repository's own configuration can name programs for git to run, and a partial clone fetches what it lacks.
_VARIABLES = {"GIT_ALLOW_PROTOCOL": "none", "GIT_NO_LAZY_FETCH": "1", "GIT_OPTIONAL_LOCKS": "0", "GIT_FLUSH": "1"}
_SETTINGS = ("core.fsmonitor=", "log.follow=false", "log.mailmap=false")
_LOG = (
    *("log", "--no-ext-diff", "--no-textconv", "--no-show-signature", "--no-notes", "--no-color", "-O/dev/null"),
    *("--format=commit %H %at %P", "--encoding=UTF-8", "--raw", "--no-abbrev", "-z", "--relative"),
    *("--root", "--no-merges", "--diff-filter=AMR", "-l400"),
)


class Source(enum.Enum):
    """Where a history's dates come from."""

    GIT = "git"
    SHALLOW = "shallow"  # the boundary of a shallow clone, so the code may be older
    FILE_TIMES = "file-times"  # the median time of the files, which a downloaded archive keeps
    NONE = "none"


@dataclass(frozen=True)
class History:
    source: Source = Source.NONE
    code: date | None = None  # the last change of a script or a notebook
    imports: date | None = None  # the last change of a line that imports TensorFlow or Keras
    written: Mapping[str, date] = field(default_factory=dict)  # by file, its last change, as far as git showed


@dataclass(frozen=True)
class _Change:
    commit: str
    day: date  # the author's date, in UTC
    has_parent: bool
    file: str
    old_name: str  # of a file that the commit renamed
    is_edit: bool  # not only of the name or the mode


def read_history(root: Path, files: Sequence[str]) -> History:
    """The dates of these files, which are relative to `root`. It takes a few seconds at most, and never raises."""
    return (files and _from_git(_Git(root), files)) or _from_file_times(root, files)


class _Git:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._deadline = time.monotonic() + _SECONDS

    def run(self, *arguments: str, stdin: str = "") -> process.Outcome:
        program = shutil.which("git")
        if not program:
            return process.Outcome(process.NOT_STARTED, "", "")
        inherited = {name: value for name, value in os.environ.items() if not name.upper().startswith("GIT_")}
        settings = [word for setting in _SETTINGS for word in ("-c", setting)]
        command = [program, "--no-pager", "--no-replace-objects", "-C", os.fspath(self._root), *settings, *arguments]
        timeout = max(min(self._deadline - time.monotonic(), _SECONDS_A_COMMAND), 0.1)
        return process.run(command, timeout=timeout, env=inherited | _VARIABLES, stdin=stdin)


def _from_git(git: _Git, files: Sequence[str]) -> History | None:
    shallow = git.run("rev-parse", "--is-shallow-repository")
    if not shallow.ok:
        return None
    is_shallow = shallow.stdout.strip() == "true"
    edits, names = _edits_of(files, _log(git))
    if not edits:
        return None
    edits.sort(key=lambda edit: edit[1].day, reverse=True)
    known = [(file, change) for file, change in edits if change.has_parent or not is_shallow]
    written = {file: change.day for file, change in reversed(known or edits)}
    if not known:
        return History(Source.SHALLOW, max(written.values()), None, written)
    imports = _last_import_change(git, [change.commit for _, change in known], names)
    return History(Source.GIT, max(written.values()), imports, written)


def _log(git: _Git) -> list[_Change]:
    """The recent changes of all code, newest first."""
    outputs = []
    for renames in ("-M", "-M100%"):  # the second needs no contents, which a partial clone lacks, and is quicker
        outcome = git.run(*_LOG, renames, f"--max-count={_MOST_COMMITS}", "HEAD", "--", *_ALL_CODE)
        outputs.append(outcome.stdout)
        if outcome.ok:
            break
    return list(_changes(max(outputs, key=len)))


def _changes(log: str) -> Iterator[_Change]:
    commit, day, has_parent = "", date.min, False
    for record in _RECORD.finditer(log):
        if record["commit"]:
            commit, has_parent = record["commit"], bool(record["parents"])
            day = _day(min(int(record["time"][:20] or 0), time.time()))
        else:
            yield _Change(commit, day, has_parent, record["file"], record["old"], record["before"] != record["after"])


def _edits_of(files: Sequence[str], log: Sequence[_Change]) -> tuple[list[tuple[str, _Change]], set[str]]:
    """The edits of these files, each with the file's present name, and all the names that the files have had."""
    present = {file: file for file in files}
    edits = []
    for change in log:
        if file := present.get(change.file):
            if change.old_name:
                present.setdefault(change.old_name, file)
            if change.is_edit:
                edits.append((file, change))
    return edits, set(present)


def _last_import_change(git: _Git, commits: Sequence[str], names: set[str]) -> date | None:
    """The day of the first of these commits that changed an import of TensorFlow or Keras."""
    paths = [f":(literal){name}" for name in sorted(names)] if len(names) <= _MOST_NAMED_FILES else _ALL_CODE
    search = ("-M", "--text", f"-G{_IMPORT_LINE}", "--max-count=1", "--no-walk=unsorted", "--stdin")
    outcome = git.run(*_LOG, *search, "--", *paths, stdin="".join(f"{each}\n" for each in dict.fromkeys(commits)))
    return next((change.day for change in _changes(outcome.stdout)), None)


def _from_file_times(root: Path, files: Sequence[str]) -> History:
    times = []
    for file in files:
        with suppress(OSError):
            times.append(os.path.getmtime(root / file))
    now = time.time()
    plausible = [each for each in times if _FIRST_RELEASE <= each <= now]
    return History(Source.FILE_TIMES, _day(statistics.median_low(plausible))) if plausible else History()


def _day(timestamp: float) -> date:
    return datetime.fromtimestamp(timestamp, timezone.utc).date()
