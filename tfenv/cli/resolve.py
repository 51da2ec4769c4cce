from typing import Any

import click

from tfenv.cli.flags import read_flags, request_options
from tfenv.cli.output import json_option, print_findings, print_json, say
from tfenv.cli.verb import Verb
from tfenv.deployer.resolve import resolve_request
from tfenv.errors import TfenvError
from tfenv.util.records import dump


@click.command("resolve", cls=Verb)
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
        plan = resolve_request(inputs.request, inputs.target, prefix=["tfenv", "deploy"])
    except TfenvError as refusal:
        if explain and not as_json:
            _print_rejected(refusal.details.get("rejected"))
        raise
    if as_json:
        data: dict[str, object] = {"platform": plan.target.platform, "runtimes": plan.runtimes}
        if explain:
            data["rejected"] = plan.rejected
        print_json(data, plan.findings)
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
        release = entry["tensorflow"] or "(every release)"
        say(f"  {entry['profile']} {release}: {entry['reason']['title']}. {entry['reason']['cause']}")
