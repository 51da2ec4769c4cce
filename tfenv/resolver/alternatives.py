"""The nearest requests that do resolve. Each is tried before it is offered, so that no advice is a guess."""

import enum
import re
from dataclasses import replace

from tfenv.errors import TfenvError
from tfenv.host.model import Target
from tfenv.profiles import catalog
from tfenv.profiles.model import Kind, Profile
from tfenv.profiles.registry import obstacle_to
from tfenv.resolver.choice import choose
from tfenv.resolver.offers import all_offers
from tfenv.resolver.parsed_request import parse_request
from tfenv.resolver.plan import Build
from tfenv.runtime.request import FolderRequest, Request
from tfenv.util.versions import minor, numbers


class Change(enum.Enum):
    """What an alternative gives up."""

    RELEASE = enum.auto()
    PYTHON = enum.auto()
    SOURCE = enum.auto()
    PROFILE = enum.auto()
    GPU = enum.auto()
    EVERYTHING = enum.auto()


def fits(request: FolderRequest, target: Target) -> bool:
    return bool(_runtimes(request, target))


def alternatives(request: FolderRequest, target: Target, failed: Profile) -> dict[Change, FolderRequest]:
    """The requests that differ in one thing and fit. Where there is none, the one that leaves the build to tfenv."""
    candidates = {
        Change.RELEASE: _nearest_release(request, target, failed),
        Change.PYTHON: _another_python(request, target),
        Change.SOURCE: _another_source(request),
    }
    if failed is not Profile.CPU:
        if request.build.profiles and target.gpus:
            candidates[Change.PROFILE] = request.with_build(gpu=True, profiles=())
        candidates[Change.GPU] = request.with_build(gpu=False, profiles=("cpu",))
    return _fitting(candidates, target) or _fitting({Change.EVERYTHING: _any_build(request)}, target)


def _fitting(candidates: dict[Change, FolderRequest | None], target: Target) -> dict[Change, FolderRequest]:
    return {change: request for change, request in candidates.items() if request and fits(request, target)}


def _runtimes(request: FolderRequest, target: Target) -> tuple[Build, ...]:
    try:
        return choose(parse_request(request.build), target).runtimes
    except TfenvError:  # the change conflicts with another flag
        return ()


def _nearest_release(request: FolderRequest, target: Target, profile: Profile) -> FolderRequest | None:
    if obstacle_to(profile, target):
        return None
    parsed = parse_request(request.build)
    offered = [offer.tensorflow for offer in all_offers(profile, parsed, target)]
    releases = list(dict.fromkeys(map(minor, offered)))
    if named := re.search(r"[0-9]+(\.[0-9]+)*", request.build.tensorflow or parsed.specifier_for(profile)):
        position = _position(named[0])
        releases.sort(key=lambda release: abs(_position(release) - position))
    if binding := parsed.binding:  # those that it was built for come first
        built_for = {minor(version) for version in offered if catalog.matches(version, binding.built_for(profile))}
        releases.sort(key=lambda release: release not in built_for)
    unpinned = request.with_build(packages=_packages_for_any_release(request.build), allow_unlisted=False)
    for release in releases:
        candidate = unpinned.with_build(tensorflow=release)
        if fits(candidate, target):
            return candidate
    return None


def _position(version: str) -> int:
    """A number that grows by one with each minor release. 2.0 came straight after 1.15."""
    major, second, *_ = (*numbers(version), 0, 0)
    return major * 16 + second


def _packages_for_any_release(build: Request) -> tuple[str, ...]:
    """The user's lines as they were typed, without those that limit TensorFlow's release."""
    release_lines = parse_request(build).packages.release_lines
    return tuple(line for line in build.packages if line not in release_lines)


def _another_python(request: FolderRequest, target: Target) -> FolderRequest | None:
    if not request.build.python:
        return None
    runtimes = _runtimes(request.with_build(python=None), target)
    if not runtimes:
        return None
    return request.with_build(python=runtimes[0].python)


def _another_source(request: FolderRequest) -> FolderRequest | None:
    if not request.build.source:
        return None
    # Some sources imply the C library. Without them it must be asked for, unless a binding implies it too.
    parsed = parse_request(request.build)
    needs_flag = parsed.kind is Kind.LIBTENSORFLOW and not parsed.binding
    return request.with_build(source=None, libtensorflow=needs_flag)


def _any_build(request: FolderRequest) -> FolderRequest:
    """Keeps what the app needs of a runtime, and drops the choice of profile, release, Python and source."""
    asked = request.build
    build = Request(
        binding=asked.binding,
        libtensorflow=asked.libtensorflow,
        packages=_packages_for_any_release(asked),
        constraints=asked.constraints,
    )
    return replace(request, build=build)
