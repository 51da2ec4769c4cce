import click

from tfenv.cli.output import json_option, print_json, print_rows, say
from tfenv.cli.verb import VerbGroup
from tfenv.sources import cache
from tfenv.util.wording import size


@click.group("cache", cls=VerbGroup)
def command() -> None:
    """Show or empty the cache (TFENV_TF_CACHE): downloads and built runtimes.

    \b
    Example:
      tfenv cache info
    """


@command.command("info")
@json_option
def info(as_json: bool) -> None:
    """Show where the cache is and what it holds.

    \b
    Example:
      tfenv cache info --json
    """
    parts = cache.sizes()
    if as_json:
        print_json({"path": str(cache.cache_dir()), "size_bytes": sum(parts.values()), "parts": parts})
    else:
        held = [(name, f"{size(count)}  {cache.PARTS[name]}") for name, count in parts.items() if count]
        print_rows([("cache", str(cache.cache_dir())), *held, ("total", size(sum(parts.values())))])


@command.command("clean")
@json_option
def clean(as_json: bool) -> None:
    """Empty the cache. Deployments do not depend on it.

    \b
    Example:
      tfenv cache clean
    """
    freed = cache.clean()
    if as_json:
        print_json({"path": str(cache.cache_dir()), "freed_bytes": freed})
    else:
        say(f"Freed {size(freed)} in {cache.cache_dir()}")
