"""The command line: the only layer that prints. Each verb is imported when it is used."""

import atexit
import gc
import os
import sys
from importlib import import_module

import click

from tfenv import __version__
from tfenv.cli.output import fail
from tfenv.errors import Exit, TfenvError, bad_input, disk_errors
from tfenv.findings import error

VERBS = (
    "detect",
    "resolve",
    "deploy",
    "check",
    "doctor",
    "run",
    "env",
    "lock",
    "pack",
    "rollback",
    "cache",
    "completion",
)


class Verbs(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(VERBS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"tfenv.cli.{cmd_name}").command if cmd_name in VERBS else None


@click.group(cls=Verbs, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="tfenv")
def cli() -> None:
    """Deploy a TensorFlow that loads and sees the GPU, and start it from .NET.

    \b
    Example:
      tfenv deploy --gpu && tfenv check
    """


def main() -> None:
    # A command is short and makes little garbage. Looking for it, at the exit too, takes a tenth of a check's time.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):  # a console's code page may lack a letter of a path
            stream.reconfigure(errors="backslashreplace")
    arguments = sys.argv[1:]
    as_json = "--json" in arguments and arguments[0] != "run"
    try:
        with disk_errors():
            cli.main(arguments, "tfenv", standalone_mode=False, windows_expand_args=False)
    except TfenvError as problem:
        if isinstance(problem.__cause__, BrokenPipeError):  # the reader has seen enough
            os._exit(Exit.PROBLEM)
        fail(problem, as_json)
    except click.exceptions.NoArgsIsHelpError as problem:
        problem.show()
        sys.exit(Exit.USAGE)
    except click.ClickException as problem:
        context = getattr(problem, "ctx", None)
        fail(
            bad_input(
                "usage", problem.format_message(), fix=f"See:  {context.command_path if context else 'tfenv'} --help"
            ),
            as_json,
        )
    except (click.Abort, KeyboardInterrupt):
        fail(
            TfenvError(error("interrupted", "interrupted", "Any earlier deployment is as it was."), Exit.INTERRUPTED),
            as_json,
        )
    except Exception as problem:
        if os.environ.get("TFENV_TF_DEBUG"):
            raise
        fix = "Please report it. Setting TFENV_TF_DEBUG=1 shows where it happened."
        fail(
            TfenvError(
                error("internal-error", "tfenv hit a bug", f"{type(problem).__name__}: {problem}", fix), Exit.PROBLEM
            ),
            as_json,
        )
