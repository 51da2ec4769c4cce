from typing import Any

import click

from tfenv.cli.flags import read_flags, request_options, target_arguments
from tfenv.cli.output import json_option, print_findings, print_json, say
from tfenv.errors import TfenvError
from tfenv.resolver.matcher import resolve
from tfenv.util.records import dump


@click.command("resolve")
@request_options
@click.option("--explain", is_flag=True, help="Also list the builds that were rejected, and why.")
@json_option
def command(explain: bool, as_json: bool, **flags: Any) -> None:
    """Show which build fits, and why. Changes nothing and needs no network.

    \b
    Example:
      tfenv resolve --gpu --driver 535.104.05 --compute-capability 8.6 --explain
    """
    inputs = read_flags(flags)
    try:
        plan = resolve(inputs.request, inputs.target, prefix=["tfenv", "deploy", *target_arguments(flags)])
    except TfenvError as refusal:
        if explain and not as_json:
            _print_rejected(refusal.details.get("rejected"))
        raise
    if as_json:
        rejected = {"rejected": plan.rejected} if explain else {}
        print_json({"platform": plan.target.platform, "runtimes": plan.runtimes, **rejected}, plan.findings)
        return
    for build in plan.runtimes:
        say(f"{build.label} for {build.requires.platform}")
        for reason in build.reasons:
            say(f"  - {reason}")
    if explain:
        _print_rejected(dump(plan.rejected))
    print_findings(plan.findings, err=False)


def _print_rejected(rejected: Any) -> None:
    if rejected is None:
        return
    say("Rejected:" if rejected else "Nothing better was rejected.")
    for entry in rejected:
        say(
            f"  {entry['profile']} {entry['tensorflow'] or '(every release)'}: {entry['reason']['title']}. "
            f"{entry['reason']['cause']}"
        )
