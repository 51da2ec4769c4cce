"""The flags that several verbs share, and what they add up to."""

import os
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import click

from tfenv.cli.verb import GroupedOption
from tfenv.errors import bad_input
from tfenv.host.model import Target
from tfenv.host.target_file import for_platform, read_target, with_flags
from tfenv.projects.dotnet import binding_of
from tfenv.projects.requirements import Requirements, read_requirements
from tfenv.runtime.machine import Machine
from tfenv.runtime.request import ENV_EXAMPLE, FolderRequest, Request, RequirementFiles
from tfenv.sources.network import Network
from tfenv.util.redaction import redact

F = TypeVar("F", bound=Callable[..., Any])
Flags = dict[str, Any]  # as click passes them
_PATH = click.Path(path_type=Path, readable=False)


def option_group(*options: Callable[[Any], Any]) -> Callable[[F], F]:
    def decorate(function: F) -> F:
        for option in reversed(options):
            function = option(function)
        return function

    return decorate


def under(heading: str) -> Callable[..., Callable[[Any], Any]]:
    """click.option, for the flags that --help lists under one heading."""
    return partial(click.option, cls=GroupedOption, heading=heading)


_build = under("Which build")
_contents = under("What goes with it")
_target = under("For another machine")
_network = under("Where to download from")

request_options = option_group(
    _build("--cpu", is_flag=True, help="The CPU build, whatever the machine has."),
    _build("--gpu", is_flag=True, help="A GPU build or an error; works with no GPU in sight."),
    _build("--profile", metavar="NAME[,NAME]", multiple=True, help="cpu, cuda, wsl2, directml, rocm or metal."),
    _build("--tensorflow", metavar="VERSION", help='2.18 for the best 2.18.x, 2.18.1, or ">=2.16".'),
    _build("--python", metavar="X.Y", help="The Python inside the runtime."),
    _build("--libtensorflow", is_flag=True, help="The C library instead of Python."),
    _build("--source", metavar="NAME", help="wheel (the default), archive, nuget or conda-forge."),
    _build("--binding", metavar="NAME[==VERSION]", help="gradient, tensorflow.net, tensorflowsharp or ml.net."),
    _build("--project", type=_PATH, help="Read the binding from a .NET project or solution."),
    _build("--allow-unlisted", is_flag=True, help="Try a release that is newer than tfenv's catalog."),
    _contents("--with", "packages", metavar="REQUIREMENT", multiple=True, help="Another Python package."),
    _contents("-r", "--requirement", type=_PATH, multiple=True, help="A requirements file."),
    _contents("--constrain", metavar="REQUIREMENT", multiple=True, help="Limit a package, without installing it."),
    _contents("--env", metavar="KEY=VALUE", multiple=True, help="A variable to set when the runtime is activated."),
    _contents("--slim", is_flag=True, help="Drop what running a model never touches."),
    _target("--target", type=_PATH, help="Choose for the machine in a saved `tfenv detect --json`."),
    _target("--platform", metavar="RID", help="Choose for another platform, such as win-x64."),
    _target("--driver", metavar="VERSION", help="Choose for this NVIDIA driver."),
    _target("--compute-capability", metavar="X.Y[,X.Y]", multiple=True, help="Choose for these NVIDIA cards."),
    _target("--gfx", metavar="TARGET", help="Choose for this AMD card, such as gfx1100."),
    _target("--rocm", metavar="VERSION", help="Choose for this ROCm."),
)
network_options = option_group(
    _network("--index-url", metavar="URL", help="The Python package index. Default: pip's or uv's setting."),
    _network("--extra-index-url", metavar="URL", multiple=True, help="Another Python package index."),
    _network("--find-links", metavar="URL", multiple=True, help="A folder or page of wheels."),
    _network("--channel", metavar="URL", help="A mirror of conda-forge. Default: conda's setting."),
    _network("--archive-mirror", metavar="URL", help="A mirror of Google's libtensorflow archives."),
    _network("--nuget-source", metavar="URL", multiple=True, help="A NuGet feed or folder. Default: NuGet.Config."),
    _network("--rocm-mirror", metavar="URL", help="A mirror of AMD's wheel repositories."),
    _network("--offline", is_flag=True, help="Use only the cache."),
)

_BUILD_FLAGS = ("cpu", "gpu", "profile", "tensorflow", "python", "libtensorflow", "source", "binding", "project")
_TARGET_FLAGS = ("target", "platform", "driver", "compute_capability", "gfx", "rocm")
_NETWORK_FLAGS = (
    "index_url",
    "extra_index_url",
    "find_links",
    "channel",
    "archive_mirror",
    "nuget_source",
    "rocm_mirror",
    "offline",
)
CHOOSING_FLAGS = (*_BUILD_FLAGS, "packages", "requirement", "constrain", "allow_unlisted", *_TARGET_FLAGS)


@dataclass(frozen=True)
class Inputs:
    request: FolderRequest
    target: Target | None
    network: Network


def read_flags(flags: Flags) -> Inputs:
    if flags["cpu"] and (flags["gpu"] or flags["profile"]):
        fix = "Drop one. For both runtimes in one deployment:  --profile cuda,cpu"
        raise bad_input("conflicting-flags", "--cpu cannot go with --gpu or --profile", fix=fix)
    listed = read_requirements(list(flags["requirement"]))
    request = FolderRequest(
        build=_read_build(flags, listed),
        env=dict(map(_read_variable, flags["env"])),
        slim=flags["slim"],
        target_arguments=tuple(as_typed(flags, _TARGET_FLAGS)),
        files=_describe_files(flags["requirement"], listed),
    )
    return Inputs(request, _read_target(flags), _read_network(flags, listed))


def flag_name(parameter: str) -> str:
    if parameter == "packages":
        return "--with"
    return "--" + parameter.replace("_", "-")


def as_typed(flags: Flags, parameters: tuple[str, ...]) -> list[str]:
    """Those of the parameters that were given, as words of a command line, without credentials."""
    words = []
    for parameter in parameters:
        values = flags[parameter]
        if not isinstance(values, tuple):
            values = (values,)
        for value in filter(None, values):
            words.append(flag_name(parameter))
            if value is not True:
                words.append(redact(str(value)))
    return words


def network_arguments(flags: Flags) -> list[str]:
    return as_typed(flags, _NETWORK_FLAGS)


def _read_build(flags: Flags, listed: Requirements) -> Request:
    binding = flags["binding"]
    if flags["project"] and binding is None:
        binding = binding_of(flags["project"])
    return Request(
        gpu=flags["gpu"],
        profiles=("cpu",) if flags["cpu"] else flags["profile"],
        tensorflow=flags["tensorflow"],
        python=flags["python"],
        libtensorflow=flags["libtensorflow"],
        source=flags["source"],
        binding=binding,
        packages=(*flags["packages"], *listed.packages),
        constraints=(*flags["constrain"], *listed.constraints),
        allow_unlisted=flags["allow_unlisted"],
    )


def _describe_files(paths: tuple[Path, ...], listed: Requirements) -> RequirementFiles:
    named = {
        "index_url": listed.index_url,
        "extra_index_url": tuple(listed.extra_index_urls),
        "find_links": tuple(listed.find_links),
    }
    sources = as_typed(named, tuple(named))
    return RequirementFiles(
        paths=tuple(map(os.fspath, paths)),
        packages=tuple(listed.packages),
        constraints=tuple(listed.constraints),
        sources=tuple(sources),
        has_sources=bool(sources),
    )


def _read_variable(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise bad_input("bad-env", f"--env {name} has no value", fix=ENV_EXAMPLE)
    return name, value


def _read_network(flags: Flags, listed: Requirements) -> Network:
    project_dir = flags["project"]
    if project_dir and not project_dir.is_dir():
        project_dir = project_dir.parent
    return Network(
        index_url=flags.get("index_url") or listed.index_url,
        extra_index_urls=(*flags.get("extra_index_url", ()), *listed.extra_index_urls),
        find_links=(*flags.get("find_links", ()), *listed.find_links),
        channel=flags.get("channel"),
        archive_mirror=flags.get("archive_mirror"),
        nuget_sources=flags.get("nuget_source", ()),
        rocm_mirror=flags.get("rocm_mirror"),
        offline=flags.get("offline", False),
        project_dir=project_dir,
    )


def _read_target(flags: Flags) -> Target | None:
    if all(flags[name] in (None, ()) for name in _TARGET_FLAGS):
        return None
    return with_flags(_base_target(flags), flags["driver"], flags["compute_capability"], flags["gfx"], flags["rocm"])


def _base_target(flags: Flags) -> Target:
    if flags["target"] and flags["platform"]:
        cause = "The target file names its platform."
        raise bad_input("conflicting-flags", "--target cannot go with --platform", cause, "Drop one.")
    if flags["target"]:
        return read_target(flags["target"])
    if flags["platform"] is not None:
        return for_platform(flags["platform"])
    host = Machine.local().with_gpus
    # Only a target's facts: the faults of this machine's driver say nothing about the one that the flags describe.
    return Target(**{field.name: getattr(host, field.name) for field in fields(Target)})
