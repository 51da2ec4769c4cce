"""Reads the settings in a project's file. Every mistake is reported with its line."""

import difflib
import json
import os
import re
from dataclasses import fields, replace
from datetime import date
from typing import Any

from tfenv.deployer.targets import described_targets
from tfenv.errors import TfenvError
from tfenv.host.model import LINUX_X64
from tfenv.host.target_file import for_platform
from tfenv.projects.discovery import Project
from tfenv.request.model import check_env, parse_request
from tfenv.request.settings import BY_SPELLING, Key, Settings, Shape, relocated
from tfenv.runtime.request import Request
from tfenv.sources.network import Network
from tfenv.util.toml import parse_toml, value_at
from tfenv.util.wording import listing

_REQUEST_FIELDS = {field.name for field in fields(Request)}
_HARDWARE_FIELDS = {"driver", "compute_capabilities", "gfx", "rocm"}
_NETWORK_KEYS = {field.name.removesuffix("s") for field in fields(Network)} | {"index"}
_OTHER_TOOLS_NAMES = {"dependencies": "packages", "version": "tensorflow", "requires-python": "python"}
_RULE_OUT = (("cpu", "gpu"), ("cpu", "profiles"), ("target", "platforms"))


def read_settings(project: Project) -> Settings:
    values: dict[str, Any] = {}
    spelt: dict[str, str] = {}
    for spelling in project.table:
        key = _known_key(project, spelling)
        if key.field in spelt:
            raise project.error((spelling,), f"{spelling} repeats {spelt[key.field]}", fix="Keep one of the two.")
        spelt[key.field] = spelling
        values[key.field] = _read_value(project, key, spelling)
    for first, second in _RULE_OUT:
        if values.get(first) and values.get(second):
            title = f"{spelt[first]} cannot go with {spelt[second]}"
            raise project.error((spelt[second],), title, fix="Keep one of the two.")
    if values.pop("directory", None):
        project.check_directory()
    if values.pop("cpu", False):
        values["profiles"] = ("cpu",)
    _check_together(project, values, spelt)
    return Settings(**values)


def _known_key(project: Project, spelling: str) -> Key:
    if spelling in BY_SPELLING:
        return BY_SPELLING[spelling]
    plain = spelling.strip().lower()
    cause = ""
    if plain.replace("-", "_").removesuffix("s") in _NETWORK_KEYS:
        cause = "Where to download from belongs to a machine, not to the project."
        fix = "Give it as a flag, or set it for pip, uv or conda. A requirements file may also name an index."
    elif isinstance(project.table[spelling], dict) and plain in ("tfenv", "tool", "project"):
        fix = "Remove that header: the keys stand at the top of the file."
    else:
        fix = f"Did you mean {_nearest(plain)}? The keys are {listing(dict.fromkeys(map(_name, BY_SPELLING)))}."
    raise project.error((spelling,), f"unknown key {spelling[:100]!r}", cause, fix)


def _name(spelling: str) -> str:
    return BY_SPELLING[spelling].name


def _nearest(word: str) -> str:
    if word in _OTHER_TOOLS_NAMES:
        return _OTHER_TOOLS_NAMES[word]
    return _name(difflib.get_close_matches(word[:100], BY_SPELLING, n=1, cutoff=0)[0])


def _read_value(project: Project, key: Key, spelling: str) -> Any:
    value = project.table[spelling]
    if key.shape is Shape.TABLE and isinstance(value, dict):
        return _read_env(project, value)
    if key.shape is Shape.SWITCH and isinstance(value, bool):
        return value
    if key.name == "exclude-newer" and isinstance(value, date):
        value = value.isoformat()
    if key.shape is Shape.TEXT and isinstance(value, str):
        return _read_item(project, key, spelling, value)
    takes_one = key.shape is Shape.TEXT_OR_LIST or spelling.replace("_", "-") == key.flag
    if takes_one and isinstance(value, str):
        value = [value]
    is_texts = isinstance(value, list) and all(isinstance(item, str) for item in value)
    if key.shape in (Shape.LIST, Shape.TEXT_OR_LIST) and is_texts:
        return tuple(_read_item(project, key, spelling, item) for item in value)
    raise _wrong_type(project, key, spelling)


def _wrong_type(project: Project, key: Key, spelling: str) -> TfenvError:
    value = project.table[spelling]
    cause = ""
    if key.shape is Shape.TEXT and type(value) in (int, float) and key.name != "exclude-newer":
        cause = "As a number, 2.10 cannot be told from 2.1."
        key = replace(key, example=_in_quotes(project, (spelling,)))
    elif key.shape is Shape.LIST and isinstance(value, str):
        key = replace(
            key, example=json.dumps(re.split(r"(?:,\s*|(?<=\w)\s+)(?=[A-Za-z])", value[:200]), ensure_ascii=False)
        )
    return project.error((spelling,), f"{spelling} must be {key.shape.value}", cause, key.advice)


def _in_quotes(project: Project, keys: tuple[str, ...]) -> str:
    """A number or a switch as it was typed, in quotes."""
    typed = value_at(parse_toml(project.text, parse_float=str), (*project.keys, *keys))
    return json.dumps(str(typed).lower())


def _read_item(project: Project, key: Key, spelling: str, text: str) -> Any:
    """One text of a key's value. It is checked on its own, so that a mistake in it has a line."""
    item = text.strip()
    if not item or "\0" in item:
        raise project.error((spelling,), f"{spelling} holds an empty or unusable text", fix=key.advice)
    if key.is_path:
        return _read_path(project, key, spelling, item)
    if key.field == "packages":
        item = relocated(item, project.locate)
    try:
        _check_item(key, item)
    except TfenvError as problem:
        finding = problem.finding
        fix = [key.advice]
        if key.field in ("profiles", "platforms", "source", "binding"):  # their errors list the choices
            fix.insert(0, finding.fix)
        title = finding.title.removeprefix("--")
        raise project.error((spelling,), title, finding.cause, fix, item=text) from problem
    return item


def _read_path(project: Project, key: Key, spelling: str, name: str) -> Any:
    path = project.locate(name)
    if key.field != "directory" and not os.path.exists(path):
        fix = f"Correct the path, which is relative to {project.path.name}."
        raise project.error((spelling,), f"{name} does not exist", fix=fix, item=name)
    return path


def _check_item(key: Key, item: str) -> None:
    value: Any = item
    if key.shape is Shape.LIST:
        value = (item,)
    if key.field in _REQUEST_FIELDS:
        parse_request(Request(**{key.field: value}))
    elif key.field in _HARDWARE_FIELDS:
        described_targets(Settings(platforms=(LINUX_X64,), **{key.field: value}).target_spec)
    elif key.field == "platforms":
        for_platform(item)


def _read_env(project: Project, table: dict[str, Any]) -> dict[str, str]:
    for name, value in table.items():
        keys = ("env", name)
        if name in BY_SPELLING:
            title = f"{name} stands below [env], which makes it a variable"
            raise project.error(keys, title, fix="Move the line above [env].")
        if not isinstance(value, str):
            fix = f"Write it like this:  {name} = {_in_quotes(project, keys)}"
            raise project.error(keys, f"the value of {name} must be text in quotes", fix=fix)
        _check_variable(project, name, value)
    return dict(table)


def _check_variable(project: Project, name: str, value: str) -> None:
    try:
        check_env({name: value})
    except TfenvError as problem:
        cause = "A name has letters, digits and underscores, and this file is no place for a credential."
        fix = "Correct it, or set it in the app's own environment instead."
        raise project.error(("env", name), problem.finding.title, cause, fix) from problem


def _check_together(project: Project, values: dict[str, Any], spelt: dict[str, str]) -> None:
    """Refuses keys that conflict, and blames the first that conflicts with those above it."""
    so_far = {}
    for name, value in values.items():
        if name not in _REQUEST_FIELDS:
            continue
        so_far[name] = value
        try:
            parse_request(Request(**so_far))
        except TfenvError as problem:
            spelling = spelt.get(name, "cpu")
            cause = f"As flags: {problem.finding.title}. {problem.finding.cause}"
            title = f"{spelling} cannot go with the keys above it"
            raise project.error((spelling,), title, cause.strip(), "Remove one of them.") from problem
