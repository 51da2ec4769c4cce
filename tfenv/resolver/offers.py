"""What a profile offers of the kind and source that were asked for, and why none of it is of the wanted release."""

import re
from dataclasses import replace

from tfenv.findings import Finding, error
from tfenv.host.model import Target
from tfenv.host.platforms import WIN_X64
from tfenv.profiles import catalog, libtensorflow
from tfenv.profiles.model import Kind, Offer, Profile, Source
from tfenv.profiles.registry import PROFILES
from tfenv.resolver.parsed_request import ParsedRequest
from tfenv.util.versions import minor, numbers
from tfenv.util.wording import listing

_LOWER_BOUND = re.compile(r"(?:==|>=|~=)([0-9]+(?:\.[0-9]+)*(?:(?:rc|a|b)[0-9]+)?)")


def all_offers(profile: Profile, request: ParsedRequest, target: Target) -> list[Offer]:
    """The offers of every release: newest first, and wheels before any other source."""
    offers = list(PROFILES[profile].offers(target))
    if request.kind is Kind.LIBTENSORFLOW:
        offers = _c_library_offers(offers, request.source, target)
    if request.allow_unlisted:
        offers += _unlisted_offers(offers, request)
    return [offer for offer in offers if request.source in (None, offer.source)]


def _c_library_offers(offers: list[Offer], source: Source | None, target: Target) -> list[Offer]:
    wheels = [offer for offer in offers if offer.source is Source.WHEEL]
    if source is None or source is Source.WHEEL:
        source = Source.CONDA
    return wheels + libtensorflow.offers_from(source, wheels, target.platform)


def _unlisted_offers(offers: list[Offer], request: ParsedRequest) -> list[Offer]:
    """The newest release's offers, under the name of a release that the catalog does not have yet."""
    unlisted = _unlisted_release(request)
    if unlisted is None:
        return []
    newest = catalog.newest_release()
    reason = f"{unlisted} is not in the catalog. It is assumed to need what {newest} needs."
    return [
        replace(offer, tensorflow=unlisted, release=request.specifier, reasons=(reason, *offer.reasons))
        for offer in offers
        if offer.tensorflow == newest
    ]


def _unlisted_release(request: ParsedRequest) -> str | None:
    """The release that the request names, if it is newer than the catalog."""
    match = _LOWER_BOUND.search(request.specifier)
    if match and numbers(match[1]) > numbers(catalog.newest_release()):
        return match[1]
    return None


def why_none_matches(profile: Profile, request: ParsedRequest, target: Target, offers: list[Offer]) -> Finding:
    """Why none of these offers is of a release that the request allows."""
    unlisted = _unlisted_release(request)
    if unlisted and not request.allow_unlisted:
        title = f"TensorFlow {unlisted} is newer than tfenv's catalog"
        cause = f"The newest release that this tfenv knows is {catalog.newest_release()}."
        return error("release-too-new", title, cause, "Upgrade tfenv.")

    specifier = request.specifier_for(profile)
    wanted = f"TensorFlow {catalog.describe_specifier(specifier)}".strip()
    binding_needs = ""
    if request.binding and not request.specifier:
        binding_needs = request.binding.explanation(profile) + " "

    offered = [offer.tensorflow for offer in offers]
    if not _any_matches([*catalog.releases(), *offered], specifier):
        cause = f"The catalog has the final releases from 1.15.0 to {catalog.newest_release()}."
        return error("unknown-version", f"no release matches {wanted}", binding_needs + cause)

    if target.windows and profile is Profile.CUDA and not _any_matches(_windows_cuda_releases(), specifier):
        title = f"no GPU build of {wanted} runs on native Windows"
        cause = "2.10.1 was the last release with CUDA support there."
        fix = "For that release on the GPU, run the same command inside WSL2."
        return error("windows-gpu-ended", title, binding_needs + cause, fix)

    title = f"no {profile} build of {wanted} exists for {target.platform}"
    if request.source:
        title += f" from the source {request.source}"
    else:
        offered = [minor(version) for version in offered]
    return error("no-such-build", title, binding_needs + _describe_offered(offered))


def _any_matches(versions: list[str], specifier: str) -> bool:
    return any(catalog.matches(version, specifier) for version in versions)


def _windows_cuda_releases() -> list[str]:
    return [wheel.version for wheel in catalog.wheels_by_rule(catalog.cuda().distributions, WIN_X64)]


def _describe_offered(versions: list[str]) -> str:
    if not versions:
        return "There is none of any release."
    return f"There are builds of {listing(sorted(set(versions), key=numbers))}."
