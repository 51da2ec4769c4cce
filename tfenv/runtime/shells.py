"""Environment settings as text for each shell, with every value kept literal."""

import re
import shlex
from collections.abc import Callable, Mapping

from tfenv.errors import bad_input
from tfenv.findings import SetVariable, powershell_string


def _bash(name: str, value: str | None) -> str:
    return str(SetVariable(name, value, windows=False))


def _fish(name: str, value: str | None) -> str:
    if value is None:
        return f"set -e {name}; or true"
    # fish keeps variables whose names end in PATH as lists, and splits them at colons itself.
    return f"set -gx {name} '" + value.replace("\\", "\\\\").replace("'", "\\'") + "'"


def _powershell(name: str, value: str | None) -> str:
    if value is None:
        return f"$env:{name} = $null"  # Remove-Item fails on a variable that is not set
    return f"$env:{name} = {powershell_string(value)}"


def _cmd(name: str, value: str | None) -> str:
    """For a batch file. Carets escape everything but line breaks, provided that no quote opens a string."""
    if value and ("\n" in value or "\r" in value):
        raise bad_input("bad-format", f"cmd cannot hold the line break in {name}", fix="Use --format powershell.")
    escaped = re.sub(r'[\^&|<>"()]', r"^\g<0>", value or "").replace("%", "%%")
    return f"set {name}={escaped}"


def _dotenv(name: str, value: str | None) -> str:
    value = value or ""
    if shlex.quote(value) == value or not value:
        return f"{name}={value}"
    if not set(value) & set("'\\\r\n"):
        return f"{name}='{value}'"
    escapes = {"\\": "\\\\", '"': '\\"', "\n": "\\n", "\r": "\\r", "$": "\\$", "`": "\\`"}
    return f'{name}="' + "".join(escapes.get(c, c) for c in value) + '"'


def _github(name: str, value: str | None) -> str:
    value = value or ""
    if "\n" not in value and "\r" not in value and "<<" not in value:
        return f"{name}={value}"
    end = "TFENV_END"
    while end in value:
        end += "_"
    return f"{name}<<{end}\n{value}\n{end}"


FORMATS: dict[str, Callable[[str, str | None], str]] = {
    "bash": _bash,
    "fish": _fish,
    "powershell": _powershell,
    "cmd": _cmd,
    "dotenv": _dotenv,
    "github": _github,
}


def render(changes: Mapping[str, str | None], form: str) -> str:
    return "".join(FORMATS[form](name, value) + "\n" for name, value in changes.items())
