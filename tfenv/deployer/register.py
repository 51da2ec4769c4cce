"""--register-conda: lets an unchanged Gradient app find the runtime through UseEnvironmentFromVariable()."""

import os
from collections.abc import Iterable
from pathlib import Path

from tfenv.errors import bad_input
from tfenv.findings import Finding, info
from tfenv.runtime.activation import conda_environments
from tfenv.runtime.manifest import Manifest
from tfenv.util.files import write_atomic
from tfenv.util.versions import older
from tfenv.util.wording import command


def check_registrable(folder: Path, pythons: Iterable[str | None]) -> None:
    if any(python is None or not older(python, "3.10") for python in pythons):
        cause = "Gradient's search misreads Python 3.10 and later, and one such entry breaks it for every environment."
        fix = "Deploy with --binding gradient, or call UseEnvironment(tf.ToPythonEnvironment()) in the app."
        raise bad_input("cannot-register", "--register-conda needs a Python runtime of 3.9 or older", cause, fix)
    if "\n" in os.path.abspath(folder) or "\r" in os.path.abspath(folder):
        raise bad_input(
            "cannot-register", "--register-conda cannot list a path with a line break", fix="Choose another folder."
        )


def register(folder: Path, manifest: Manifest) -> Finding:
    """Lists the runtimes in conda's file. Of the other lines, only this deployment's stale ones go."""
    file = Path(os.path.realpath(conda_environments()))
    ours = [os.path.abspath(folder / runtime.path) for runtime in manifest.runtimes]
    home = os.path.abspath(folder / "runtimes")
    lines = file.read_bytes().decode("utf-8", "surrogateescape").splitlines(keepends=True) if file.exists() else []
    kept = [
        line for line in lines if os.path.dirname(line.rstrip("\r\n")) != home or os.path.isdir(line.rstrip("\r\n"))
    ]
    text = "".join(line if line.endswith("\n") else line + os.linesep for line in kept)
    write_atomic(file, text + "".join(path + os.linesep for path in ours if path not in text.splitlines()))
    cause = f"Start the app with GRADIENT_PYTHON_ENVIRONMENT=conda:{os.path.basename(ours[0])}"
    return info(
        "registered",
        f"the runtime is listed in {file}",
        cause,
        f"These set it for you:  {command('tfenv', 'env', folder)}  or  tfenv run",
    )
