from typing import Any

import click

from tfenv.cli.flags import network_options, read_flags, request_options, target_arguments
from tfenv.cli.output import json_option, print_findings, print_json, say
from tfenv.cli.progress import printing
from tfenv.deployer.options import DeployOptions
from tfenv.locker.locking import lock_plan
from tfenv.resolver.matcher import resolve
from tfenv.util.wording import command as paste
from tfenv.util.wording import size


@click.command("lock")
@request_options
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, readable=False),
    default="tfenv.lock",
    show_default=True,
    help="The file to write.",
)
@click.option("--slim", is_flag=True, help="Deployments from this lock drop what running a model never touches.")
@network_options
@json_option
def command(output: str, slim: bool, as_json: bool, **flags: Any) -> None:
    """Write the exact files of a deployment, with their hashes, for any platform.

    \b
    Example:
      tfenv lock --gpu --platform linux-x64 -o tfenv.lock
    """
    inputs = read_flags(flags)
    plan = resolve(inputs.request, inputs.target, prefix=["tfenv", "lock", "-o", output, *target_arguments(flags)])
    with printing() as progress:
        lock = lock_plan(
            plan, inputs.request, DeployOptions(env=inputs.env, network=inputs.network, slim=slim, progress=progress)
        )
    lock.write(output)
    if as_json:
        print_json({"lock": output, "runtimes": plan.runtimes}, plan.findings)
        return
    print_findings(plan.findings)
    for locked in lock.runtimes:
        total = size(sum(file.size or 0 for file in locked.files))
        say(f"Locked {locked.build.label} for {locked.build.requires.platform}: {len(locked.files)} files, {total}")
    say(f"Deploy it:  {paste('tfenv', 'deploy', '--lock', output)}")
