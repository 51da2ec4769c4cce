"""The door to the pipeline: reads settings and the files that they name, or a public Request, into the one request."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace

from tfenv.deployer.options import DeployOptions
from tfenv.findings import Finding, command_line, info
from tfenv.host.model import Target
from tfenv.models.needs import with_model
from tfenv.projects.discovery import Project
from tfenv.projects.requirements_files import Requirements, read_requirements
from tfenv.request.model import ParsedRequest, check_env, parse_request
from tfenv.request.settings import Settings
from tfenv.request.target import TargetSpec
from tfenv.runtime.request import Inferred, Request, RequirementFiles
from tfenv.sources.network import Network
from tfenv.util.credentials import redact


@dataclass(frozen=True)
class Inputs:
    request: ParsedRequest
    network: Network  # with the indexes that requirements files name


def read_inputs(settings: Settings, network: Network) -> Inputs:
    check_env(settings.env)
    listed = read_requirements(list(settings.requirements))
    named, inferred, code = RequirementFiles(), Inferred(), None
    if settings.project:
        from tfenv.api.named_project import with_project  # its readers are slow to import, and most deploys name none

        read = with_project(settings.project, settings, listed)
        settings, listed, named, inferred, code = read.settings, read.listed, read.named, read.inferred, read.code
    request = replace(
        parse_request(_read_build(settings, listed)),
        env=settings.env,
        slim=settings.slim,
        target=settings.target_spec,
        files=_describe_files(settings, listed, named),
        notes=tuple(listed.notes),
        inferred=inferred,
        code=code,
    )
    return Inputs(with_model(request), _extend_network(network, settings, listed))


def read_with_flags(settings: Settings, flags: Settings, network: Network) -> tuple[ParsedRequest, Inputs]:
    """A project's own request, and the inputs of a run that puts `flags` on top of it."""
    settings = replace(settings, platforms=())  # those are the lock's concern, not one deployment's
    own = read_inputs(settings, network)
    if not flags.given():
        return own.request, own
    merged = read_inputs(settings.overlaid_with(flags), network)
    if flags.tensorflow in (None, settings.tensorflow):
        return own.request, merged
    packages = tuple(line for line in merged.request.packages if line not in own.request.release_lines)
    return own.request, replace(merged, request=replace(merged.request, packages=packages))


def read_request(request: Request | None, options: DeployOptions, targets: Sequence[Target] = ()) -> ParsedRequest:
    """The request that the Python API's arguments add up to."""
    check_env(options.env)
    target = replace(TargetSpec.from_arguments(options.target_arguments), given=tuple(targets))
    parsed = parse_request(request or Request()).skipping(options.skip_imports)
    return with_model(replace(parsed, env=dict(options.env), slim=options.slim, target=target))


def flags_in(options: DeployOptions) -> Settings:
    """The options that the command line has among its request flags."""
    check_env(options.env)
    return Settings(env=dict(options.env), slim=options.slim, skip_imports=tuple(options.skip_imports))


def not_saved(project: Project, typed: Sequence[str], consequence: str) -> Finding:
    """The note that the flags `typed` are not in the project's file."""
    title = f"{command_line(*typed)} is for this run only, and was not saved"
    fix = f"To keep a change, make it in {project.path}. `tfenv add` does that for a package."
    return info("not-saved", title, consequence, fix)


def as_typed(flags: Settings) -> list[str]:
    """The flags of one run, as a command has them."""
    return read_inputs(flags, Network()).request.as_text().arguments() if flags.given() else []


def _read_build(settings: Settings, listed: Requirements) -> Request:
    return Request(
        gpu=settings.gpu,
        profiles=settings.profiles,
        tensorflow=settings.tensorflow,
        python=settings.python,
        libtensorflow=settings.libtensorflow,
        source=settings.source,
        binding=settings.binding,
        packages=(*settings.packages, *listed.packages),
        constraints=(*settings.constraints, *listed.constraints),
        overrides=tuple(listed.overrides),
        ties=tuple(listed.ties),
        allow_unlisted=settings.allow_unlisted,
        pre=settings.pre or listed.pre,
        exclude_newer=settings.exclude_newer,
        skip_imports=settings.skip_imports,
        model=os.fspath(settings.model or "") or None,
    )


def _describe_files(settings: Settings, listed: Requirements, named: RequirementFiles) -> RequirementFiles:
    flags = {
        "--index-url": [listed.index_url or ""],
        "--extra-index-url": [*listed.extra_index_urls, *(each.url for each in listed.indexes if not each.is_public)],
        "--find-links": listed.find_links,
        "--trusted-host": listed.trusted_hosts,
    }
    sources: list[str] = []
    if listed.no_index:
        sources.append("--no-index")
    for flag, addresses in flags.items():
        for address in filter(None, addresses):
            sources += [flag, redact(address)]
    return replace(
        named,
        paths=tuple(map(os.fspath, settings.requirements)),
        packages=tuple(listed.packages),
        constraints=tuple(listed.constraints),
        sources=tuple(sources),
        has_sources=bool(sources or listed.overrides),
        without=settings.without,
    )


def _extend_network(network: Network, settings: Settings, listed: Requirements) -> Network:
    project_dir = settings.project
    if project_dir and not project_dir.is_dir():
        project_dir = project_dir.parent
    return replace(listed.applied_to(network), project_dir=network.project_dir or project_dir)
