"""Imports TensorFlow, and then the user's packages, or the names in their code, that the job on standard input lists.

Each is reported as it starts and as it ends, so that a crash shows which it was. imports.py, a folder up, reads that.
"""

from __future__ import annotations

import faulthandler
import gc
import importlib
import importlib.util
import json
import os
import sys
import traceback
import types
from typing import Any

MOST_LAZY_NAMES = 60
REPORTS = os.dup(1)  # a package may close or replace standard output


def report(key: str, value: object) -> None:
    os.write(REPORTS, f"\ntfenv:{json.dumps({key: value})}\n".encode())


def describe(problem: BaseException) -> dict[str, Any]:
    frames = [frame for frame in traceback.extract_tb(problem.__traceback__)[1:] if frame.filename != __file__]
    files = [frame for frame in frames if not frame.filename.startswith("<")]
    causes = traceback.format_exception(type(problem), problem, None)
    return {
        "kinds": [kind.__name__ for kind in type(problem).__mro__],
        "message": str(problem)[:4000],
        "causes": "".join(causes)[-8000:],
        "missing": (isinstance(problem, ModuleNotFoundError) and problem.name) or "",
        "frames": [{"file": frame.filename, "number": frame.lineno or 0, "code": frame.line or ""} for frame in files],
    }


def wake(value: Any) -> None:
    """A lazy module loads when a name that it lacks is asked of it."""
    if isinstance(value, types.ModuleType) and type(value) is not types.ModuleType:
        hasattr(value, "__all__")


def is_there(name: str) -> bool:
    return name in sys.modules or importlib.util.find_spec(name) is not None


def reach(target: str) -> None:
    """Follows `module:attribute.attribute`. Versions that lack the module have nothing to reach."""
    name, _, attributes = target.partition(":")
    words = name.split(".")
    if not all(is_there(".".join(words[: count + 1])) for count in range(len(words))):
        return
    value = importlib.import_module(name)
    for attribute in filter(None, attributes.split(".")):
        value = getattr(value, attribute)


def lazy_failures(module: Any) -> list[dict[str, Any]]:
    """Touches the public names that the module has not loaded yet."""
    loaded = vars(module)
    names = [name for name in {*dir(module), *loaded.get("__all__", ())} if not str(name).startswith("_")]
    lazy = [name for name in names if name not in loaded or is_lazy_module(loaded[name])]
    failures = []
    for name in sorted(lazy)[:MOST_LAZY_NAMES]:
        try:
            wake(getattr(module, name, None))
        except (Exception, SystemExit) as problem:
            failures.append(describe(problem))
    return failures


def is_lazy_module(value: object) -> bool:
    return issubclass(type(value), types.ModuleType) and type(value) is not types.ModuleType


def try_package(package: dict[str, Any]) -> dict[str, Any]:
    try:
        names = [name for name in package["modules"] if is_there(name)]
        modules = [importlib.import_module(name) for name in names]
        for target in package["reach"]:
            reach(target)
    except BaseException as problem:  # a script ends in SystemExit
        return {"failure": describe(problem)}
    lazy = []
    if not package["reach"]:
        lazy = [failure for module in modules if is_module(module) for failure in lazy_failures(module)]
    return {"found": bool(names), "lazy": lazy}


def look_up(name: str, imported: int) -> None:
    """Follows a dotted name as the code does, of which an import statement names the first `imported` parts."""
    words = name.split(".")
    value = importlib.import_module(words[0])
    for count in range(2, len(words) + 1):
        if count < imported:
            value = importlib.import_module(".".join(words[:count]))
        elif is_module(value):
            value = member(value, words[:count])
        elif isinstance(value, type):
            value = getattr(value, words[count - 1])
        else:
            return  # an object's attributes may be set at run time


def member(module: Any, words: list[str]) -> Any:
    """A module's attribute, or else its submodule, which the code may import elsewhere."""
    try:
        return getattr(module, words[-1])
    except AttributeError as absence:
        try:
            return importlib.import_module(".".join(words))
        except ModuleNotFoundError as problem:
            if ".".join(words).startswith(problem.name or ""):
                raise absence from None
            raise


def try_names(package: dict[str, Any]) -> dict[str, Any]:
    misses = {}
    for name, imported in package["uses"]:
        try:
            look_up(name, imported)
        except BaseException as problem:
            misses[name] = describe(problem)
    absent = [miss for name, miss in misses.items() if miss["missing"] and is_absent(name, miss["missing"])]
    return {"found": len(absent) < len(package["uses"]), "misses": misses}


def is_absent(name: str, missing: str) -> bool:
    """Whether no package provides the name: its top module is `missing`, or its part of a namespace such as google."""
    parent = sys.modules.get(missing.rpartition(".")[0])
    return f"{name}.".startswith(f"{missing}.") and not getattr(parent, "__file__", None)


def is_module(value: object) -> bool:
    """Some packages put another object in their place."""
    return issubclass(type(value), types.ModuleType)


def main() -> None:
    gc.set_threshold(100_000)  # at the default, collecting takes a seventh of the time to import TensorFlow
    job = json.load(sys.stdin)
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if entry != here]
    del sys.argv[1:]
    if job["after_tensorflow"]:
        importlib.import_module("tensorflow")
    for package in job["packages"]:
        report("importing", package["name"])
        faulthandler.dump_traceback_later(job["seconds_each"], exit=True, file=2)
        report("imported " + package["name"], try_names(package) if "uses" in package else try_package(package))
    os._exit(0)  # a package's threads and exit handlers are not what is being tested


if __name__ == "__main__":
    main()
