"""Commands to paste, in the shell of the machine that is judged."""

import shlex
import shutil
import sys
from collections.abc import Iterable
from pathlib import Path

from tfenv.diagnosis.inspectors.python_env import Environment
from tfenv.findings import command_line, powershell_string
from tfenv.host.model import Target

VC_RUNTIME = "Install the x64 Visual C++ Redistributable:  winget install Microsoft.VCRedist.2015+.x64"


def run(windows: bool, *words: str | Path) -> str:
    line = command_line(*words, windows=windows)
    return f"& {line}" if windows and line[0] in "'\"" else line  # PowerShell would only print a quoted path


def pip(env: Environment, verb: str, *words: str) -> str:
    """With the installer that the environment has. One that uv made has no pip."""
    windows, python = env.platform.startswith("win"), env.python or "python"
    if env.managed:  # TensorFlow got in there the same way
        words = ("--break-system-packages", *words)
    if "pip" in env.packages or not env.python:
        return run(windows, python, "-m", "pip", verb, *(["-y"] if verb == "uninstall" else []), *words)
    uv = ["uv"] if shutil.which("uv") else [sys.executable, "-m", "uv"]
    return run(windows, *uv, "pip", verb, "--python", python, *words)


def in_turn(windows: bool, *commands: str) -> str:
    return ("; " if windows else " && ").join(commands)


def prepend(target: Target, name: str, folders: Iterable[Path]) -> str:
    unique = list(dict.fromkeys(map(str, folders)))
    if target.windows:
        return f"$env:{name} = {powershell_string(';'.join(unique) + ';')} + $env:{name}"
    return f'export {name}={shlex.quote(":".join(unique))}"${{{name}:+:${name}}}"'


def assign(target: Target, name: str, value: str) -> str:
    return f"$env:{name} = {powershell_string(value)}" if target.windows else f"export {name}={shlex.quote(value)}"


def unset(target: Target, name: str) -> str:
    return f"Remove-Item Env:{name}" if target.windows else f"unset {name}"


def afresh(*flags: str) -> str:
    return f"Or deploy afresh:  {command_line('tfenv', 'deploy', *flags)}"


def repair(line: str, *more: str) -> str:
    return "\n".join([f"Repair it:  {line}", *filter(None, more)])
