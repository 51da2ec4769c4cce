import ctypes
import logging
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from typing import NoReturn

import click

from tfenv.cli.active import active_settings
from tfenv.cli.output import print_findings
from tfenv.cli.verb import Verb
from tfenv.errors import bad_input
from tfenv.findings import Fix, Manual, command_line
from tfenv.runtime.activation import applied
from tfenv.runtime.load_recipe import mark_in_use
from tfenv.runtime.manifest import IN_USE, Runtime, deployment_dir
from tfenv.runtime.stored_request import stored_request

log = logging.getLogger(__name__)


@click.command("run", cls=Verb, context_settings={"allow_interspersed_args": False})
@click.option(
    "--dir", "directory", metavar="DIR", type=click.Path(readable=False), help="The deployment. Default: tf-runtime."
)
@click.option("--require-gpu", is_flag=True, help="Fail rather than fall back to a CPU runtime.")
@click.argument("arguments", metavar="-- COMMAND...", nargs=-1, required=True, type=click.UNPROCESSED)
def command(directory: str | None, require_gpu: bool, arguments: tuple[str, ...]) -> None:
    """Run a command with the runtime active. `python` is the deployed one.

    \b
    Example:
      tfenv run -- python train.py
    """
    runtime, changes, warnings = active_settings(directory, require_gpu)
    print_findings(warnings)
    env = applied({"PATH": os.defpath, **os.environ}, changes)
    if "PATH" not in os.environ:
        env["PATH"] += os.pathsep + os.defpath
    folder = deployment_dir(directory)
    program = _find_program(arguments, env["PATH"], folder, runtime)
    descriptor = mark_in_use(os.fspath(folder / runtime.path / IN_USE))
    if descriptor is not None:
        os.set_inheritable(descriptor, True)
    log.info("running %s", command_line(program, *arguments[1:]))
    try:
        _become([program, *arguments[1:]], env)
    except OSError as problem:
        fix = "Check that it is a program for this machine."
        raise bad_input("command-not-found", f"cannot start {program}", f"{problem.strerror}.", fix) from problem


def _find_program(arguments: tuple[str, ...], path: str, folder: Path, runtime: Runtime) -> str:
    name = arguments[0]
    program = shutil.which(name, path=path)
    is_deployed = runtime.path in (program or "").replace(os.sep, "/")
    if runtime.python and re.fullmatch(r"pip[0-9.]*", name) and not is_deployed:
        cause = "Any pip on PATH would change another Python."
        raise bad_input("no-pip", "a runtime has no pip", cause, _deploy_with(arguments[1:], folder, runtime))
    if program is None:
        cause = "It is neither in the runtime nor on PATH."
        raise bad_input("command-not-found", f"cannot find the program {name!r}", cause, "Check its name.")
    return program


def _deploy_with(pip_arguments: tuple[str, ...], folder: Path, runtime: Runtime) -> Fix:
    """The deploy that does what pip was asked to, where that is plainly to install some packages."""
    request = stored_request(folder, runtime)
    label = "Add packages by deploying again"
    packages = pip_arguments[1:]
    if pip_arguments[:1] == ("install",) and packages and not any(word.startswith("-") for word in packages):
        request = request.with_build(packages=(*request.build.packages, *packages))
        return request.command("tfenv", "deploy", folder, label=label)
    return Manual(str(request.command("tfenv", "deploy", folder, adding=["--with", "PACKAGE"])), label=label)


def _become(arguments: list[str], env: dict[str, str]) -> NoReturn:
    """Replaces this process with the program, or on Windows ends with the program's status."""
    if sys.platform == "win32":
        signal.signal(signal.SIGINT, lambda *_: None)  # the console sends Ctrl-C to the child too
        status = subprocess.run(arguments, env=env).returncode
        os._exit(ctypes.c_int32(status).value)  # all 32 bits of a status such as 0xC0000005, as the C int that it takes
    else:
        for ignored in (signal.SIGPIPE, signal.SIGXFSZ):  # Python's own choice, which the program would inherit
            signal.signal(ignored, signal.SIG_DFL)
        os.execve(arguments[0], arguments, env)
