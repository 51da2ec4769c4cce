"""Follows a load recipe as far as environment variables can, for `run`, `env` and verification."""

import os
from collections.abc import Mapping
from pathlib import Path

from tfenv.runtime.load_recipe import new_value
from tfenv.runtime.manifest import Action, Runtime, Variable
from tfenv.util.files import read_optional


def settings(
    folder: Path, runtime: Runtime, base: Mapping[str, str], visible_devices: str | None = None
) -> dict[str, str | None]:
    """The variables to change, given the present ones. None means unset."""
    root = Path(os.path.abspath(folder / runtime.path))
    changes: dict[str, str | None] = {}
    own = [Variable(name, Action.SET, value) for name, value in runtime.env.items()]
    # The user's come first, so that the runtime's folders are added to a PATH or XLA_FLAGS of theirs.
    for variable in [*own, *runtime.load.environment]:
        present = changes.get(variable.name, base.get(variable.name))
        if variable in own or variable.name not in runtime.env or variable.action in (Action.PREPEND, Action.OPTION):
            changes[variable.name] = _apply(variable, present, root)
    if visible_devices is not None:
        changes["CUDA_VISIBLE_DEVICES"] = visible_devices
    return changes


def launch_settings(
    folder: Path, runtime: Runtime, base: Mapping[str, str], visible_devices: str | None
) -> dict[str, str | None]:
    """The same, with what lets another program find the deployment."""
    changes = settings(folder, runtime, base, visible_devices) | {"TFENV_TF_DIR": os.path.abspath(folder)}
    root, load = Path(os.path.abspath(folder / runtime.path)), runtime.load
    if load.python_library:
        changes["PYTHONNET_PYDLL"] = str(root / load.python_library)
        if is_registered(root):
            changes["GRADIENT_PYTHON_ENVIRONMENT"] = f"conda:{root.name}"
    if load.library:
        library_path = {"linux": "LD_LIBRARY_PATH", "osx": "DYLD_LIBRARY_PATH"}.get(
            runtime.requires.platform.partition("-")[0]
        )
        for name, relative in ((library_path, "lib"), ("PKG_CONFIG_PATH", "lib/pkgconfig")):
            if name:
                changes[name] = _apply(
                    Variable(name, Action.PREPEND, relative), changes.get(name, base.get(name)), root
                )
    return changes


def applied(base: Mapping[str, str], changes: Mapping[str, str | None]) -> dict[str, str]:
    return {name: value for name, value in {**base, **changes}.items() if value is not None}


def conda_environments() -> Path:
    """The list in which Gradient looks for `conda:NAME`."""
    return Path.home() / ".conda" / "environments.txt"


def is_registered(root: Path) -> bool:
    try:
        return os.path.abspath(root) in (read_optional(conda_environments()) or "").splitlines()
    except RuntimeError:  # a user with no home folder
        return False


def _apply(variable: Variable, present: str | None, root: Path) -> str | None:
    return new_value(variable.action, variable.value, present, os.fspath(root))
