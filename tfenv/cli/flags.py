"""The flags that several verbs share, and what they add up to."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import click

from tfenv.errors import bad_input
from tfenv.host.model import Target
from tfenv.projects.requirements import read_requirements
from tfenv.runtime.request import Request
from tfenv.sources.network import Network

F = TypeVar("F", bound=Callable[..., Any])
_PATH = click.Path(path_type=Path, readable=False)


def _group(*options: Callable[[Any], Any]) -> Callable[[F], F]:
    def decorate(function: F) -> F:
        for option in reversed(options):
            function = option(function)
        return function

    return decorate


request_options = _group(
    click.option("--cpu", is_flag=True, help="The CPU build, whatever the machine has."),
    click.option("--gpu", is_flag=True, help="A GPU build or an error; works with no GPU in sight."),
    click.option("--profile", metavar="NAME[,NAME]", multiple=True, help="cpu, cuda, wsl2, directml, rocm or metal."),
    click.option("--tensorflow", metavar="VERSION", help='2.18 for the best 2.18.x, 2.18.1, or ">=2.16".'),
    click.option("--python", metavar="X.Y", help="The Python inside the runtime."),
    click.option("--libtensorflow", is_flag=True, help="The C library instead of Python."),
    click.option("--source", metavar="NAME", help="wheel (the default), archive, nuget or conda-forge."),
    click.option("--binding", metavar="NAME[==VERSION]", help="gradient, tensorflow.net, tensorflowsharp or ml.net."),
    click.option("--project", type=_PATH, help="Read the binding from a .NET project or solution."),
    click.option("--with", "packages", metavar="REQUIREMENT", multiple=True, help="Another Python package."),
    click.option("-r", "--requirement", type=_PATH, multiple=True, help="A requirements file."),
    click.option(
        "--env", metavar="KEY=VALUE", multiple=True, help="A variable to set whenever the runtime is activated."
    ),
    click.option("--allow-unlisted", is_flag=True, help="Try a release that is newer than tfenv's catalog."),
    click.option("--target", type=_PATH, help="Choose for the machine in a saved `tfenv detect --json`."),
    click.option("--platform", metavar="RID", help="Choose for another platform, such as win-x64."),
    click.option("--driver", metavar="VERSION", help="Choose for this NVIDIA driver."),
    click.option("--compute-capability", metavar="X.Y[,X.Y]", multiple=True, help="Choose for these NVIDIA cards."),
    click.option("--gfx", metavar="TARGET", help="Choose for this AMD card, such as gfx1100."),
    click.option("--rocm", metavar="VERSION", help="Choose for this ROCm."),
)
network_options = _group(
    click.option("--index-url", metavar="URL", help="The Python package index. Default: pip's or uv's setting."),
    click.option("--extra-index-url", metavar="URL", multiple=True, help="Another Python package index."),
    click.option("--find-links", metavar="URL", multiple=True, help="A folder or page of wheels."),
    click.option("--channel", metavar="URL", help="A mirror of conda-forge. Default: conda's setting."),
    click.option("--archive-mirror", metavar="URL", help="A mirror of Google's libtensorflow archives."),
    click.option("--nuget-source", metavar="URL", multiple=True, help="A NuGet feed or folder. Default: NuGet.Config."),
    click.option("--rocm-mirror", metavar="URL", help="A mirror of AMD's wheel repositories."),
    click.option("--offline", is_flag=True, help="Use only the cache."),
)
_TARGET_FLAGS = ("target", "platform", "driver", "compute_capability", "gfx", "rocm")
CHOOSING_FLAGS = (
    *("cpu", "gpu", "profile", "tensorflow", "python", "libtensorflow", "source", "binding", "project", "packages"),
    *("requirement", "allow_unlisted", *_TARGET_FLAGS),
)


@dataclass(frozen=True)
class Inputs:
    request: Request
    target: Target | None
    env: dict[str, str]
    network: Network


def read_flags(flags: dict[str, Any]) -> Inputs:
    if flags["cpu"] and (flags["gpu"] or flags["profile"]):
        fix = "Drop one. For both runtimes in one deployment:  --profile cuda,cpu"
        raise bad_input("conflicting-flags", "--cpu cannot go with --gpu or --profile", fix=fix)
    binding, project = flags["binding"], flags["project"]
    if project and binding is None:
        from tfenv.projects.dotnet import binding_of

        binding = binding_of(project)
    listed = read_requirements(list(flags["requirement"]))
    request = Request(
        gpu=flags["gpu"],
        profiles=("cpu",) if flags["cpu"] else flags["profile"],
        tensorflow=flags["tensorflow"],
        python=flags["python"],
        libtensorflow=flags["libtensorflow"],
        source=flags["source"],
        binding=binding,
        packages=(*flags["packages"], *listed.packages),
        constraints=tuple(listed.constraints),
        allow_unlisted=flags["allow_unlisted"],
    )
    network = Network(
        index_url=flags.get("index_url") or listed.index_url,
        extra_index_urls=(*flags.get("extra_index_url", ()), *listed.extra_index_urls),
        find_links=(*flags.get("find_links", ()), *listed.find_links),
        channel=flags.get("channel"),
        archive_mirror=flags.get("archive_mirror"),
        nuget_sources=flags.get("nuget_source", ()),
        rocm_mirror=flags.get("rocm_mirror"),
        offline=flags.get("offline", False),
        project_dir=project and (project if project.is_dir() else project.parent),
    )
    return Inputs(request, _target(flags), dict(map(_setting, flags["env"])), network)


def target_arguments(flags: dict[str, Any]) -> list[str]:
    """The flags that describe the machine, to repeat in a suggested command."""
    values = {name: flags[name] if isinstance(flags[name], tuple) else [flags[name]] for name in _TARGET_FLAGS}
    return [
        word for name, given in values.items() for v in given if v for word in ("--" + name.replace("_", "-"), str(v))
    ]


def _setting(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise bad_input(
            "bad-env", f"--env {name} has no value", fix="Write it like this:  --env TF_CPP_MIN_LOG_LEVEL=2"
        )
    return name, value


def _target(flags: dict[str, Any]) -> Target | None:
    if all(flags[name] in (None, ()) for name in _TARGET_FLAGS):
        return None
    from tfenv.host.detect import with_gpus
    from tfenv.host.system import probe_system
    from tfenv.host.target_file import for_platform, read_target, with_flags

    if flags["target"] and flags["platform"]:
        raise bad_input(
            "conflicting-flags",
            "--target cannot go with --platform",
            "The target file names its platform.",
            "Drop one.",
        )
    if flags["target"]:
        base = read_target(flags["target"])
    elif flags["platform"] is not None:
        base = for_platform(flags["platform"])
    else:
        base = Target(
            **{
                name: getattr(host, name)
                for host in [with_gpus(probe_system())]
                for name in Target.__dataclass_fields__
            }
        )
    return with_flags(base, flags["driver"], flags["compute_capability"], flags["gfx"], flags["rocm"])
