"""tfenv.json: what a deployment holds, what each runtime asks of a machine, and how to load it."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from tfenv.errors import bad_input
from tfenv.host.requirements import Requirements
from tfenv.profiles.model import Kind, Profile, Source
from tfenv.util.files import damaged, read_json, to_record
from tfenv.util.records import Choice, checked, dump
from tfenv.util.versions import DOTTED
from tfenv.util.wording import command

MANIFEST = "tfenv.json"
LOCK = "tfenv.lock"
DEFAULT_DIR = "tf-runtime"
STATE = ".tfenv"  # tfenv's own files, in a deployment and in each runtime
IN_USE = f"{STATE}/in-use"  # apps hold a shared lock on it


def is_inside(path: str) -> bool:
    return bool(path) and not re.match(r"[\\/]|[A-Za-z]:", path) and ".." not in re.split(r"[\\/]", path)


INSIDE = checked(is_inside, "a relative path inside the deployment")
PLAIN_NAME = checked(re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.+!-]{0,250}").fullmatch, "a plain name")
VARIABLE_NAME = checked(re.compile(r"[A-Za-z_][A-Za-z0-9_]*").fullmatch, "the name of an environment variable")


class Verified(Choice):
    COMPUTED = "computed"  # on its own device
    LOADED = "loaded"  # every library loads, but the device was not there
    NO = "no"


class Action(Choice):
    SET = "set"
    DEFAULT = "default"  # set, unless it already is
    UNSET = "unset"
    PREPEND = "prepend"  # `value` is a folder of the runtime, put first in a search path
    OPTION = "option"  # `value` is --name=folder, added to a list of options with the folder made absolute


@dataclass(frozen=True)
class Variable:
    name: str = field(metadata=VARIABLE_NAME)
    action: Action
    value: str = ""


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """How to load a runtime. Paths are relative to the runtime's folder."""

    python_home: str | None = field(default=None, metadata=INSIDE)
    python_executable: str | None = field(default=None, metadata=INSIDE)
    python_library: str | None = field(default=None, metadata=INSIDE)
    library: str | None = field(default=None, metadata=INSIDE)
    host_libraries: tuple[str, ...] = ()  # the machine's own, loaded first where they exist
    preload: tuple[str, ...] = field(default=(), metadata=INSIDE)  # loaded first, in order, with global symbols
    # Found without help, but LD_LIBRARY_PATH would win: each is loaded first if that path holds its name.
    guarded: tuple[str, ...] = field(default=(), metadata=INSIDE)
    dll_directories: tuple[str, ...] = field(default=(), metadata=INSIDE)
    environment: tuple[Variable, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Runtime:
    profile: Profile
    kind: Kind
    tensorflow: str
    python: str | None = field(default=None, metadata=DOTTED)
    source: Source = Source.WHEEL
    binding: str | None = None
    slim: bool = False
    arguments: tuple[str, ...] = ()  # the flags that chose it, but for the profile; fixes repeat them
    path: str = field(metadata=checked(re.compile(r"runtimes/\w[\w.+-]*").fullmatch, "a folder in runtimes/"))
    verified: Verified
    verification: str = ""  # what was proven, in words
    requires: Requirements
    load: Recipe
    env: dict[str, str] = field(default_factory=dict, metadata=VARIABLE_NAME)  # from --env
    files: dict[str, int] = field(default_factory=dict, metadata=INSIDE)  # sizes that the start-up check compares

    @property
    def label(self) -> str:
        return describe_runtime(self.profile, self.kind, self.tensorflow, self.python)

    def redeploy_command(self, folder: Path, *flags: str) -> str:
        return command("tfenv", "deploy", folder, *self.arguments, *flags)

    def summary(self) -> dict[str, object]:
        """As JSON data, without the long list of files."""
        return {key: value for key, value in dump(self).items() if key != "files"}


@dataclass(frozen=True, kw_only=True)
class Manifest:
    schema: int
    tfenv: str = ""
    runtimes: tuple[Runtime, ...]  # best first
    previous: tuple[Runtime, ...] = ()  # what rollback returns to


def describe_runtime(profile: Profile, kind: Kind, tensorflow: str, python: str | None) -> str:
    if kind is Kind.PYTHON:
        return f"TensorFlow {tensorflow} ({profile}, Python {python})"
    return f"libtensorflow {tensorflow} ({profile})"


def deployment_dir(given: str | os.PathLike[str] | None) -> Path:
    return Path(given or os.environ.get("TFENV_TF_DIR") or DEFAULT_DIR)


def repair_command(folder: Path) -> str:
    return command("tfenv", "deploy", folder, "--lock", folder / LOCK)


def read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST
    if not os.path.lexists(path):
        fix = (
            f"Make one:  {command('tfenv', 'deploy', folder)}\nOr name the right folder, as an argument or in "
            "TFENV_TF_DIR."
        )
        if os.path.isfile(folder / LOCK):
            fix = f"Make it from its lock:  {repair_command(folder)}"
        raise bad_input("no-deployment", f"there is no deployment in {folder}", f"It has no {MANIFEST}.", fix)
    fix = f"Restore it from a copy. Or delete that one file, then run:  {repair_command(folder)}"
    return manifest_from(read_json(path, "manifest", fix), path, fix)


def manifest_from(data: object, path: Path, fix: str) -> Manifest:
    manifest = to_record(Manifest, data, path, "manifest", fix)
    if manifest.schema < 1 or not manifest.runtimes:
        raise damaged(path, "manifest", "It has no format version, or lists no runtime.", fix)
    for runtime in manifest.runtimes:
        load = runtime.load
        python = runtime.python and load.python_home and load.python_executable and load.python_library
        if not (python if runtime.kind is Kind.PYTHON else load.library):
            raise damaged(path, "manifest", f"It does not say how to load {runtime.path}.", fix)
    return manifest
