import sys

import click

from tfenv.cli.output import json_option, print_findings, print_json, say
from tfenv.errors import Exit
from tfenv.runtime.check import check


@click.command("check")
@click.argument("directory", metavar="[DIR]", required=False, type=click.Path(readable=False))
@click.option("--require-gpu", is_flag=True, help="Fail rather than fall back to a CPU runtime.")
@click.option("--full", is_flag=True, help="Also hash every file, and compute.")
@json_option
def command(directory: str | None, require_gpu: bool, full: bool, as_json: bool) -> None:
    """Check that a deployment is whole and suits this machine. Exits with 1 if not.

    \b
    Example:
      tfenv check --require-gpu
    """
    result = check(directory, require_gpu=require_gpu, full=full)
    if as_json:
        selected = result.selected and result.selected.summary()
        print_json(
            {"ok": result.ok, "selected": selected, "runtimes": [r.summary() for r in result.runtimes]}, result.findings
        )
    else:
        print_findings(result.findings, err=False, evidence_limit=None if full else 12)
        if result.ok and result.selected:
            say(
                f"ok: {result.selected.label}"
                + (f". Every file matches. {result.selected.verification}" if full else "")
            )
    sys.exit(Exit.OK if result.ok else Exit.PROBLEM)
