"""Imports the user's packages beside TensorFlow, and tells an incompatible one from one that this machine stops."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from tfenv.request.code import Use
from tfenv.util.process import Outcome
from tfenv.util.records import load
from tfenv.verifier.engine import Job, run_script, time_limit
from tfenv.verifier.installed import Installed, import_facts

_SECONDS_EACH = 180
_WATCHDOG = re.compile(r"^Timeout \(\d+:\d\d:\d\d", re.MULTILINE)  # faulthandler's last words
_ABOUT_TENSORFLOW = re.compile(r"tensorflow|keras", re.IGNORECASE)
_IS_A_PROGRAM = "It runs as a program when it is imported."


@dataclass(frozen=True)
class Frame:
    file: str
    number: int
    code: str


@dataclass(frozen=True, kw_only=True)
class Failure:
    """An exception, as the child described it."""

    kinds: tuple[str, ...]  # its class, and that one's bases
    message: str
    causes: str  # it and the exceptions that led to it, as Python prints them
    missing: str  # the module that was not found
    frames: tuple[Frame, ...]

    @property
    def in_words(self) -> str:
        return f"{self.kinds[0]}: {' '.join(self.message.split())[:500]}"


@dataclass(frozen=True, kw_only=True)
class Attempt:
    """How the import of one package went."""

    found: bool = True
    failure: Failure | None = None
    lazy: tuple[Failure, ...] = ()  # of names that it imports on first use
    misses: dict[str, Failure] = field(default_factory=dict)  # by dotted name, where the code's names were looked up
    ended: Outcome | None = None  # the process, if it ended during this import

    @property
    def timed_out(self) -> bool:
        return self.ended is not None and (self.ended.status is None or bool(_WATCHDOG.search(self.ended.stderr)))


@dataclass(frozen=True)
class Importer:
    job: Job
    installed: dict[str, Installed]
    after_tensorflow: bool = True

    def attempt(self, packages: Sequence[Installed]) -> dict[str, Attempt]:
        """An attempt for each package, by name."""
        return self._run_all({package.name: self._task(package) for package in packages})

    def look_up(self, uses: Mapping[str, Sequence[Use]]) -> dict[str, Attempt]:
        """An attempt for each top-level module, which tells the names that it lacks."""
        names = {module: [(use.name, use.imported) for use in each] for module, each in uses.items()}
        return self._run_all({module: {"name": module, "uses": each} for module, each in names.items()})

    def _run_all(self, tasks: Mapping[str, Mapping[str, object]]) -> dict[str, Attempt]:
        """Runs the tasks in one process. After a crash, a new process goes on with the next."""
        attempts: dict[str, Attempt] = {}
        while pending := {name: task for name, task in tasks.items() if name not in attempts}:
            attempts |= self._run(pending)
        return attempts

    def _run(self, tasks: Mapping[str, Mapping[str, object]]) -> dict[str, Attempt]:
        seconds = time_limit(_SECONDS_EACH)
        task = {"packages": list(tasks.values()), "seconds_each": seconds, "after_tensorflow": self.after_tensorflow}
        outcome = run_script(self.job, "imports.py", task, time_limit(self.job.default_time_limit) + seconds)
        facts = outcome.reported()
        attempts = {}
        for name in tasks:
            if reported := facts.get(f"imported {name}"):
                attempts[name] = load(Attempt, reported)
            else:
                attempts[name] = Attempt(ended=outcome)
                break
        return attempts

    def _task(self, package: Installed) -> dict[str, object]:
        facts = import_facts()
        reach = facts.reach.get(package.name, ())
        if self.installed.keys() & facts.other_frameworks.get(package.name, ()):
            reach = tuple(package.modules())
        return {"name": package.name, "modules": package.modules(), "reach": reach}


def has_failed(attempt: Attempt) -> bool:
    return bool(attempt.ended or not attempt.found or first_failure(attempt))


def first_failure(attempt: Attempt) -> Failure | None:
    """The import's exception, or else the first of a lazy name that fails over TensorFlow.

    Most other lazy names that fail stand for an optional extra.
    """
    lazy = (failure for failure in attempt.lazy if _is_about_tensorflow(failure))
    return attempt.failure or next(lazy, None)


def excuse(package: Installed, attempt: Attempt, installed: dict[str, Installed]) -> str | None:
    """Why a failed import says nothing against the package, in a sentence that holds no path. None if it does."""
    if attempt.timed_out:
        return "Its import did not end in time."
    if attempt.ended:
        return _excuse_for_ending(attempt.ended.status or 0, attempt.ended.stderr)
    failure = first_failure(attempt)
    if failure is None:
        return "Its module was not found."
    if _is_a_program(failure):
        return _IS_A_PROGRAM
    if lacking := _lacking(failure):
        return f"It needs {lacking}."
    if attempt.failure is None and not package.is_for_tensorflow:
        return "It imports, and a part of it that is for TensorFlow does not."
    if _is_a_plugin(package, failure, installed):
        return f"It needs the module {failure.missing}, which it does not declare."
    return None


def machine_lack(attempt: Attempt) -> str | None:
    """What this machine lacks for the names that were not found, in a sentence. None if a package is to blame."""
    if attempt.timed_out:
        return "Its import did not end in time."
    if attempt.ended:
        return _excuse_for_ending(attempt.ended.status or 0, attempt.ended.stderr)
    lacks = list(map(_lacking, attempt.misses.values()))
    return f"It needs {lacks[0]}." if all(lacks) else None


def _is_about_tensorflow(failure: Failure) -> bool:
    texts = [failure.message]
    if failure.frames:
        innermost = failure.frames[-1]
        texts += [innermost.file.rpartition("site-packages")[2], innermost.code]
    return any(map(_ABOUT_TENSORFLOW.search, texts))


def _excuse_for_ending(status: int, stderr: str) -> str | None:
    if 0 <= status <= 0xFF:  # it exited, and did not crash
        return _IS_A_PROGRAM
    if lacking := _lacking_in("\n".join(stderr.splitlines()[-3:])):
        return f"It needs {lacking}."
    return None


def _is_a_program(failure: Failure) -> bool:
    if "SystemExit" in failure.kinds:
        return not _ABOUT_TENSORFLOW.search(failure.message)
    return "EOFError" in failure.kinds or any("argv" in frame.code for frame in failure.frames[-1:])


def _lacking(failure: Failure) -> str | None:
    if any(fnmatchcase(failure.missing.partition(".")[0], name) for name in import_facts().other_systems):
        return "another operating system"
    if "undefined symbol" in failure.causes:
        return None
    return _lacking_in(failure.causes)


def _lacking_in(text: str) -> str | None:
    if re.search(r"libtensorflow\S*: cannot open", text):
        return None
    for row in import_facts().lacks:
        if match := re.search(row.pattern, text):
            return match.expand(row.lacks)
    return None


def _is_a_plugin(package: Installed, failure: Failure, installed: dict[str, Installed]) -> bool:
    """Whether the package is another's dependency, meant to import only where an optional module is there.

    The output of pip freeze lists those too, so they count as asked for.
    """
    if not failure.missing or "." in failure.missing or package.is_for_tensorflow:
        return False
    return any(package.name in other.requires() for other in installed.values())
