import html
import os
from pathlib import Path
from typing import Any

import click

from tfenv.cli.flags import (
    CHOOSING_FLAGS,
    Flags,
    Inputs,
    as_typed,
    flag_name,
    network_arguments,
    network_options,
    read_flags,
    request_options,
    under,
)
from tfenv.cli.output import json_option, print_findings, print_json, say
from tfenv.cli.progress import printing
from tfenv.cli.verb import Verb
from tfenv.deployer.deploy import deploy_lock, deploy_request
from tfenv.deployer.options import DeployOptions, Progress
from tfenv.deployer.unpack import unpack
from tfenv.deployer.update import DeployResult
from tfenv.errors import bad_input
from tfenv.findings import command_line
from tfenv.profiles.model import Kind
from tfenv.runtime.manifest import DEFAULT_DIR, deployment_dir
from tfenv.storage.lockfile import Lock
from tfenv.util.wording import size

_PATH = click.Path(readable=False)
_HOW_FLAGS = ("upgrade", "rebuild", "no_verify", "no_keep_previous", "register_conda", "dry_run")
_MSBUILD_ESCAPES = str.maketrans({character: f"%{ord(character):02X}" for character in "%$@;'*?"})
_file = under("From a file instead")
_how = under("How to deploy")


@click.command("deploy", cls=Verb)
@click.argument("directory", metavar="[DIR]", required=False, type=_PATH)
@request_options
@_file("--lock", type=_PATH, help="Deploy exactly the files in a lock.")
@_file("--from", "bundle", type=_PATH, help="Deploy a bundle made by `tfenv pack`.")
@_how("--upgrade", is_flag=True, help="Move to the newest versions that fit, instead of keeping the present ones.")
@_how("--rebuild", is_flag=True, help="Build and verify again, with no reuse of an earlier build.")
@_how("--no-verify", is_flag=True, help="Switch without running the new runtime.")
@_how("--no-keep-previous", is_flag=True, help="Keep nothing to roll back to.")
@_how("--register-conda", is_flag=True, help="List the runtime in ~/.conda/environments.txt, for Gradient.")
@_how("--dry-run", is_flag=True, help="Show the plan and the download size, and stop.")
@network_options
@json_option
def command(directory: str | None, as_json: bool, **flags: Any) -> None:
    """Build TensorFlow in DIR (default: tf-runtime), verify that it runs, and switch to it.

    \b
    Examples:
      tfenv deploy
      tfenv deploy --gpu --with pandas
      tfenv deploy --project MyApp.csproj --profile cuda,cpu
    """
    _check_flags(flags)
    inputs = read_flags(flags)
    with printing(plan_is_result=flags["dry_run"] and not as_json) as progress:
        result = _deploy(deployment_dir(directory), inputs, flags, progress)
    if as_json:
        _print_json(result)
    elif not flags["dry_run"]:
        print_findings(finding for finding in result.findings if finding not in progress.shown)
        _print_result(result)
    elif not result.changed:
        say(f"{result.directory} already holds this. A deploy would only check its files, and repair any damage.")


def _check_flags(flags: Flags) -> None:
    if flags["bundle"] is not None:
        _refuse_beside("--from", flags, (*CHOOSING_FLAGS, "upgrade", "slim", "dry_run", "rebuild", "lock"))
    elif flags["lock"] is not None:
        _refuse_beside("--lock", flags, (*CHOOSING_FLAGS, "upgrade"))


def _refuse_beside(file_flag: str, flags: Flags, parameters: tuple[str, ...]) -> None:
    for parameter in parameters:
        if flags[parameter]:
            other = flag_name(parameter)
            cause = "The file already says what to deploy."
            raise bad_input("conflicting-flags", f"{file_flag} cannot go with {other}", cause, f"Drop {other}.")


def _deploy(folder: Path, inputs: Inputs, flags: Flags, progress: Progress) -> DeployResult:
    options = DeployOptions(
        env=inputs.request.env,
        network=inputs.network,
        verify=not flags["no_verify"],
        dry_run=flags["dry_run"],
        upgrade=flags["upgrade"],
        rebuild=flags["rebuild"],
        slim=inputs.request.slim,
        keep_previous=not flags["no_keep_previous"],
        register_conda=flags["register_conda"],
        progress=progress,
    )
    how = [*as_typed(flags, _HOW_FLAGS), *network_arguments(flags)]
    if flags["bundle"] is not None:
        return unpack(flags["bundle"], folder, options)
    if flags["lock"] is not None:
        arguments = ["--lock", flags["lock"], *how, *inputs.request.arguments()]
        return deploy_lock(folder, Lock.read(flags["lock"]), options, arguments)
    return deploy_request(folder, inputs.request, inputs.target, options, how)


def _print_json(result: DeployResult) -> None:
    summaries: list[object] = [runtime.summary() for runtime in result.runtimes]
    data = {
        "directory": os.path.abspath(result.directory),
        "changed": result.changed,
        "download_bytes": result.download_bytes,
        "runtimes": summaries or [locked.build for locked in result.lock.runtimes],  # a dry run has only builds
    }
    print_json(data, result.findings)


def _print_result(result: DeployResult) -> None:
    if result.changed:
        say(f"Deployed to {result.directory} ({size(result.size_bytes)})")
    else:
        say(f"{result.directory} is up to date; nothing to do.")
    for runtime in result.runtimes:
        say(f"  {runtime.label}, verified: {runtime.verified}. {runtime.verification}")
    if result.changed:
        _print_next_steps(result)


def _print_next_steps(result: DeployResult) -> None:
    folder = result.directory
    run = ["tfenv", "run"]
    check = ["tfenv", "check"]
    if folder != Path(DEFAULT_DIR):
        run += ["--dir", os.fspath(folder)]
        check.append(os.fspath(folder))
    props = (folder / "dotnet" / "tfenv.props").as_posix().translate(_MSBUILD_ESCAPES)
    say("Next:")
    say(f'  In your .csproj:  <Import Project="{html.escape(props)}" />')
    if result.runtimes[0].kind is Kind.PYTHON:
        say("  In your code:     var tf = TfEnv.Deployment.Activate();")
        if result.runtimes[0].binding == "gradient":
            say("                    GradientEngine.UseEnvironment(tf.ToPythonEnvironment());")
        say(f'  Try it now:       {command_line(*run)} -- python -c "import tensorflow as tf; print(tf.__version__)"')
    else:
        say("  That line is all that the binding needs.")
    say(f"  At start-up:      {command_line(*check)}")
