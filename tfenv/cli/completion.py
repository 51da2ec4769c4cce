import click
from click.shell_completion import get_completion_class

from tfenv.cli.output import json_option, print_json
from tfenv.cli.verb import Verb


@click.command("completion", cls=Verb)
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@json_option
@click.pass_context
def command(context: click.Context, shell: str, as_json: bool) -> None:
    """Print the script that completes tfenv's commands and flags.

    \b
    Example, for ~/.bashrc:
      eval "$(tfenv completion bash)"
    """
    completion = get_completion_class(shell)
    assert completion is not None
    script = completion(context.find_root().command, {}, "tfenv", "_TFENV_COMPLETE").source()
    if as_json:
        print_json({"script": script})
    else:
        click.echo(script)
