from typing import Any

import click

from tfenv.cli.flags import network_arguments, network_options, read_flags, request_options
from tfenv.cli.output import json_option, print_findings, print_json, say
from tfenv.cli.progress import printing
from tfenv.cli.verb import Verb
from tfenv.deployer.resolve import resolve_request
from tfenv.findings import command_line
from tfenv.locker.locking import lock_plan
from tfenv.util.wording import counted, size


@click.command("lock", cls=Verb)
@request_options
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, readable=False),
    default="tfenv.lock",
    show_default=True,
    help="The file to write.",
)
@network_options
@json_option
def command(output: str, as_json: bool, **flags: Any) -> None:
    """Write the exact files of a deployment, with their hashes, for any platform.

    \b
    Example:
      tfenv lock --gpu --platform linux-x64 -o tfenv.lock
    """
    inputs = read_flags(flags)
    prefix = ["tfenv", "lock", "-o", output, *network_arguments(flags)]
    plan = resolve_request(inputs.request, inputs.target, prefix)
    with printing() as progress:
        lock = lock_plan(plan, inputs.request, inputs.network, progress)
    lock.write(output)
    if as_json:
        print_json({"lock": output, "runtimes": plan.runtimes}, plan.findings)
        return
    print_findings(plan.findings)
    for locked in lock.runtimes:
        total = size(sum(file.size or 0 for file in locked.files))
        files = counted(len(locked.files), "file")
        say(f"Locked {locked.build.label} for {locked.build.requires.platform}: {files}, {total}")
    say(f"Deploy it:  {command_line('tfenv', 'deploy', '--lock', output)}")
