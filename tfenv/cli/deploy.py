import os
from pathlib import Path
from typing import Any

import click

from tfenv.cli.flags import CHOOSING_FLAGS, network_options, read_flags, request_options, target_arguments
from tfenv.cli.output import json_option, print_findings, print_json, say
from tfenv.cli.progress import printing
from tfenv.deployer.deploy import deploy
from tfenv.deployer.options import DeployOptions
from tfenv.deployer.session import DeployResult
from tfenv.errors import bad_input
from tfenv.profiles.model import Kind
from tfenv.runtime.manifest import DEFAULT_DIR
from tfenv.storage.lockfile import Lock
from tfenv.util.records import dump
from tfenv.util.wording import command as paste
from tfenv.util.wording import size


@click.command("deploy")
@click.argument("directory", metavar="[DIR]", required=False, type=click.Path(readable=False))
@request_options
@click.option("--lock", "lock_file", type=click.Path(readable=False), help="Deploy exactly the files in a lock.")
@click.option("--from", "bundle", type=click.Path(readable=False), help="Deploy a bundle made by `tfenv pack`.")
@click.option(
    "--upgrade", is_flag=True, help="Move to the newest versions that fit, instead of keeping the present ones."
)
@click.option("--rebuild", is_flag=True, help="Build and verify again, with no reuse of an earlier build or result.")
@click.option("--slim", is_flag=True, help="Drop what running a model never touches.")
@click.option("--no-verify", is_flag=True, help="Switch without running the new runtime.")
@click.option("--no-keep-previous", is_flag=True, help="Keep nothing to roll back to.")
@click.option("--register-conda", is_flag=True, help="List the runtime in ~/.conda/environments.txt, for Gradient.")
@click.option("--dry-run", is_flag=True, help="Show the plan and the download size, and stop.")
@network_options
@json_option
def command(directory: str | None, lock_file: str | None, bundle: str | None, as_json: bool, **flags: Any) -> None:
    """Build TensorFlow in DIR (default: tf-runtime), prove that it runs, and switch to it.

    \b
    Examples:
      tfenv deploy
      tfenv deploy --gpu --with pandas
      tfenv deploy --project MyApp.csproj --profile cuda,cpu
    """
    _check_flags(lock_file, bundle, flags)
    inputs = read_flags(flags)
    with printing(plan_is_result=flags["dry_run"] and not as_json) as progress:
        options = DeployOptions(
            env=inputs.env,
            network=inputs.network,
            verify=not flags["no_verify"],
            dry_run=flags["dry_run"],
            upgrade=flags["upgrade"],
            rebuild=flags["rebuild"],
            slim=flags["slim"],
            keep_previous=not flags["no_keep_previous"],
            register_conda=flags["register_conda"],
            progress=progress,
            target_arguments=target_arguments(flags),
        )
        if bundle is not None:
            from tfenv.storage.bundle import unpack

            result = unpack(bundle, directory, options)
        else:
            result = deploy(
                directory, inputs.request if lock_file is None else Lock.read(lock_file), inputs.target, options
            )
    if as_json:
        runtimes = [runtime.summary() for runtime in result.runtimes] or [
            dump(locked.build) for locked in result.lock.runtimes
        ]
        data = {
            "directory": os.path.abspath(result.directory),
            "changed": result.changed,
            "download_bytes": result.download_bytes,
        }
        print_json(data | {"runtimes": runtimes}, result.findings)
    elif not flags["dry_run"]:
        print_findings(finding for finding in result.findings if finding not in progress.shown)
        _print_result(result)
    elif not result.changed:
        say(f"{result.directory} already holds this. A deploy would only check its files, and repair any damage.")


def _check_flags(lock_file: str | None, bundle: str | None, flags: dict[str, Any]) -> None:
    fixed = "--from" if bundle is not None else "--lock" if lock_file is not None else None
    extra = [
        name
        for name in (*CHOOSING_FLAGS, "upgrade", *(("slim", "dry_run", "rebuild") if bundle else ()))
        if flags[name]
    ]
    if fixed and (extra or (bundle and lock_file)):
        other = {"packages": "with"}.get(extra[0], extra[0]).replace("_", "-") if extra else "lock"
        raise bad_input(
            "conflicting-flags",
            f"{fixed} cannot go with --{other}",
            "The file already says what to deploy.",
            f"Drop --{other}.",
        )


def _print_result(result: DeployResult) -> None:
    folder = result.directory
    say(
        f"Deployed to {folder} ({size(result.size_bytes)})"
        if result.changed
        else f"{folder} is up to date; nothing to do."
    )
    for runtime in result.runtimes:
        say(f"  {runtime.label}, verified: {runtime.verified}. {runtime.verification}")
    if not result.changed:
        return
    from xml.sax.saxutils import escape

    default = folder == Path(DEFAULT_DIR)
    props = "".join(f"%{ord(c):02X}" if c in "%$@;'*?" else c for c in (folder / "dotnet" / "tfenv.props").as_posix())
    say("Next:")
    say(f'  In your .csproj:  <Import Project="{escape(props, {chr(34): "&quot;"})}" />')
    if result.runtimes[0].kind is Kind.PYTHON:
        say("  In your code:     var tf = TfEnv.Deployment.Activate();")
        if result.runtimes[0].binding == "gradient":
            say("                    GradientEngine.UseEnvironment(tf.ToPythonEnvironment());")
        where = [] if default else ["--dir", os.fspath(folder)]
        code = '"import tensorflow as tf; print(tf.__version__)"'
        say(f"  Try it now:       {paste('tfenv', 'run', *where, '--', 'python', '-c')} {code}")
    else:
        say("  That line is all that the binding needs.")
    say(f"  At start-up:      {paste('tfenv', 'check', *([] if default else [folder]))}")
