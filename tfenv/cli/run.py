import os
import re
import shutil
import signal
import sys
from typing import NoReturn

import click

from tfenv.cli.active import active_settings
from tfenv.cli.output import print_findings
from tfenv.errors import bad_input
from tfenv.runtime.activation import applied
from tfenv.runtime.load_recipe import hold
from tfenv.runtime.manifest import IN_USE, deployment_dir


@click.command("run", context_settings={"allow_interspersed_args": False})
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
    program = shutil.which(arguments[0], path=env["PATH"])
    is_deployed = runtime.path in (program or "").replace(os.sep, "/")
    if runtime.python and re.fullmatch(r"pip[0-9.]*", arguments[0]) and not is_deployed:
        again = runtime.redeploy_command(deployment_dir(directory), "--with", "PACKAGE")
        cause = "Any pip on PATH would change another Python."
        raise bad_input("no-pip", "a runtime has no pip", cause, f"Add packages by deploying again:  {again}")
    if program is None:
        raise bad_input(
            "command-not-found",
            f"cannot find the program {arguments[0]!r}",
            "It is neither in the runtime nor on PATH.",
            "Check its name.",
        )
    if (descriptor := hold(os.fspath(deployment_dir(directory) / runtime.path / IN_USE))) is not None:
        os.set_inheritable(descriptor, True)
    try:
        _become(program, arguments, env)
    except OSError as problem:
        raise bad_input(
            "command-not-found",
            f"cannot start {program}",
            f"{problem.strerror}.",
            "Check that it is a program for this machine.",
        ) from problem


def _become(program: str, arguments: tuple[str, ...], env: dict[str, str]) -> NoReturn:
    if sys.platform == "win32":
        import subprocess

        signal.signal(signal.SIGINT, lambda *_: None)  # the console sends Ctrl-C to the child too
        os._exit(subprocess.call([program, *arguments[1:]], env=env) & 0x7FFFFFFF)
    else:
        for ignored in (signal.SIGPIPE, signal.SIGXFSZ):  # Python's own choice, which the program would inherit
            signal.signal(ignored, signal.SIG_DFL)
        os.execve(program, [program, *arguments[1:]], env)
