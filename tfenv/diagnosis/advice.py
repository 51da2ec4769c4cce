"""The actions that fixes are made of, for the shell of the machine that is judged."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from tfenv.diagnosis.inspectors.install import Install
from tfenv.diagnosis.inspectors.python_env import Environment
from tfenv.findings import Action, Command, SetVariable
from tfenv.host.model import Target
from tfenv.util.versions import minor, older

VC_RUNTIME = Command.of(
    "winget", "install", "Microsoft.VCRedist.2015+.x64", label="Install the x64 Visual C++ Redistributable"
)


def repair(first: Command | SetVariable, *then: Command | SetVariable) -> list[Action]:
    """The steps that mend an install in place, in order."""
    return [replace(first, label="Repair it"), *(replace(step, then=True) for step in then)]


def command(target: Target, *words: str | Path, label: str = "") -> Command:
    return Command.of(*words, label=label, windows=target.platform.is_windows)


def deploy(*flags: str, label: str = "") -> Command:
    return Command.of("tfenv", "deploy", *flags, label=label)


def deploy_afresh(install: Install, *flags: str, label: str = "Or deploy afresh") -> Command:
    """Deploys the release that is installed, if tfenv has it."""
    if older(install.release, "1.15"):
        return deploy(*flags, label=label)
    return deploy(*flags, "--tensorflow", minor(install.release), label=label)


def pip_install(env: Environment, *arguments: str, label: str = "") -> Command:
    return replace(_pip(env, "install", arguments), label=label)


def pip_reinstall(env: Environment, *requirements: str, label: str = "") -> Command:
    return pip_install(env, "--force-reinstall", "--no-deps", *requirements, label=label)


def pip_uninstall(env: Environment, names: Iterable[str]) -> Command:
    return _pip(env, "uninstall", names)


def _pip(env: Environment, verb: str, arguments: Iterable[str]) -> Command:
    """Uses the installer that the environment has. One that uv made has no pip."""
    words: list[str | Path]
    if env.python and "pip" not in env.packages:
        words = [*env.uv, "pip", verb, "--python", env.python]
    else:
        words = [env.python or "python", "-m", "pip", verb]
        if verb == "uninstall":
            words.append("-y")
    if env.managed:  # TensorFlow got in there the same way
        words.append("--break-system-packages")
    return Command.of(*words, *arguments, windows=env.platform.is_windows)


def assign(target: Target, name: str, value: str | None, label: str = "") -> SetVariable:
    """Sets a variable, or with a value of None unsets it."""
    return SetVariable(name, value, label=label, windows=target.platform.is_windows)


def prepend(target: Target, name: str, folders: Iterable[Path], label: str = "") -> SetVariable:
    """Puts folders first on a search path."""
    separator = ":"
    if target.platform.is_windows:
        separator = ";"
    value = separator.join(dict.fromkeys(map(str, folders)))
    return replace(assign(target, name, value, label), prepend=True)


def library_path(target: Target) -> str:
    """The variable that lists the folders in which libraries are looked for."""
    if target.platform.is_windows:
        return "PATH"
    return "LD_LIBRARY_PATH"
