"""Follows a load recipe inside a process.

A copy goes into every Python runtime and runs at each start, so that its plain bin/python needs no set-up. It must
stand alone, stay cheap and run on Python 3.7.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_CERTIFICATES = ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem")
_held: list[object] = []


def new_value(action: str, value: str, present: str | None, root: str) -> str | None:
    """What a variable becomes; None to unset it."""
    if action == "prepend":
        first = os.path.normpath(os.path.join(root, value))
        return os.pathsep.join(
            [first] + [entry for entry in (present or "").split(os.pathsep) if entry not in ("", first)]
        )
    if action == "option":
        if present and not present.lstrip().startswith("-"):
            return present  # XLA takes such a value as the name of a file of options
        name, _, relative = value.partition("=")
        path = os.path.normpath(os.path.join(root, relative))
        if any(c.isspace() or c in "\\\"'" for c in path):
            path = '"' + path.replace("\\", "\\\\").replace('"', '\\"') + '"'
        option = f"{name}={path}"
        return present if present and present.endswith(option) else f"{present or ''} {option}".strip()
    if action == "default":
        return present or value
    return None if action == "unset" else value


def load_libraries(root: str, recipe: dict[str, Any]) -> None:
    if sys.platform == "win32" and hasattr(os, "add_dll_directory"):
        _held.extend(os.add_dll_directory(os.path.join(root, folder)) for folder in recipe["dll_directories"])
    folders = [folder for folder in os.environ.get("LD_LIBRARY_PATH", "").split(":") if folder]
    guarded = [os.path.join(root, path) for path in recipe["guarded"]]
    shadowed = [
        path
        for path in guarded
        if any(os.path.exists(os.path.join(folder, os.path.basename(path))) for folder in folders)
    ]
    first = [path for path in recipe["host_libraries"] if os.path.exists(path)]
    first += [os.path.join(root, path) for path in recipe["preload"]]
    if first or shadowed:
        import ctypes

        _held.extend(ctypes.CDLL(path, ctypes.RTLD_GLOBAL) for path in first)
        _held.extend(ctypes.CDLL(path) for path in shadowed)


def hold(marker: str) -> int | None:
    """Tells a later deploy that the runtime is in use, for as long as the descriptor stays open."""
    try:
        descriptor = os.open(marker, os.O_RDONLY)
        if sys.platform != "win32":  # there, an open file cannot be deleted, which says the same
            import fcntl

            fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError:
        return None
    return descriptor


class QuickImport:
    """Pauses the garbage collector while TensorFlow is imported, which saves a sixth of an app's start.

    The import makes half a million objects that all live on, and the collector would search them again and again.
    """

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name != "tensorflow":
            return None
        from importlib.machinery import PathFinder

        spec: Any = PathFinder.find_spec(name, path, target)
        if spec and spec.origin and spec.origin.endswith(".py"):
            execute = spec.loader.exec_module
            spec.loader.exec_module = lambda module: self.run(execute, module)
        return spec

    def run(self, execute: Any, module: Any) -> None:
        import gc

        if not gc.isenabled():
            execute(module)
            return
        frozen = gc.get_freeze_count()
        gc.disable()
        try:
            execute(module)
        finally:
            if frozen <= 1000:  # some Pythons start with a few; more are the app's own doing, and stay so
                gc.freeze()
                gc.unfreeze()  # together, these count what was made as old, without a search
            gc.enable()


def start_python() -> None:
    import json
    import site

    root = sys.base_prefix
    with open(os.path.join(root, ".tfenv", "recipe.json"), encoding="utf-8") as file:
        recipe = json.load(file)
    hold(os.path.join(root, ".tfenv", "in-use"))
    if site.ENABLE_USER_SITE:
        site.ENABLE_USER_SITE = False
        sys.path[:] = [entry for entry in sys.path if entry != site.USER_SITE]
    for variable in recipe["environment"]:
        name = variable["name"]
        if variable["action"] != "unset":
            os.environ[name] = new_value(variable["action"], variable["value"], os.environ.get(name), root) or ""
    if sys.platform != "win32":
        # OpenSSL and ncurses look below the path that they were built for, which does not exist.
        own = os.path.join(root, "ssl", "cacert.pem")
        os.environ.setdefault("SSL_CERT_FILE", next(filter(os.path.isfile, _CERTIFICATES), own))
        os.environ.setdefault("TERMINFO_DIRS", "/etc/terminfo:/lib/terminfo:/usr/share/terminfo")
    # Just before the finder that it stands in for, so that it displaces no other.
    sys.meta_path.insert(len(sys.meta_path) - 1, QuickImport())
    load_libraries(root, recipe)
