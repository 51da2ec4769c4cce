"""The builds of one profile that meet a wish, and why the others do not."""

import re
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace

from tfenv.findings import Finding, error, info, warning
from tfenv.host.model import Target
from tfenv.host.requirements import card_problem, system_problem
from tfenv.profiles import catalog, libtensorflow
from tfenv.profiles.model import Kind, Offer, Profile, Source
from tfenv.profiles.registry import PROFILES
from tfenv.resolver.parsed_request import Wish
from tfenv.resolver.plan import Build, Rejection
from tfenv.util.files import file_name_of
from tfenv.util.versions import minor, numbers
from tfenv.util.wording import listing


@dataclass(frozen=True)
class Search:
    """The outcome for one profile. Without a build, there is at least one rejection."""

    build: Build | None
    rejected: tuple[Rejection, ...]
    findings: tuple[Finding, ...] = ()


def search(profile: Profile, wish: Wish, target: Target) -> Search:
    if profile is Profile.WSL2 and not target.wsl and not target.windows:
        target = replace(target, wsl=2)  # asked for by name, it is for a WSL2 elsewhere
    if obstacle := _obstacle(profile, wish, target):
        return Search(None, (Rejection(profile, None, obstacle),))
    result = _best(profile, wish, target)
    # Where no build covers every card, the newest card is worth more than none.
    cards = sorted(
        filter(lambda gpu: PROFILES[profile].serves(target, gpu), target.gpus or ()),
        key=lambda gpu: numbers(gpu.compute_capability or "0"),
        reverse=True,
    )
    for count in range(len(cards) - 1, 0, -1) if result.build is None else ():
        fewer = _best(profile, wish, replace(target, gpus=tuple(cards[:count])))
        if fewer.build:
            left_out = listing(gpu.label for gpu in cards[count:])
            cause = "No build that fits runs on every card, so the runtime hides those that it cannot use."
            return replace(
                fewer, findings=(*fewer.findings, warning("gpu-left-out", f"{left_out} will not be used", cause))
            )
    return result


def all_offers(profile: Profile, wish: Wish, target: Target) -> list[Offer]:
    """Newest first, wheels before any other source."""
    offers = list(PROFILES[profile].offers(target))
    source = wish.source or (wish.binding.source if wish.binding else None)
    if wish.kind is Kind.LIBTENSORFLOW:
        wheels = [offer for offer in offers if offer.source is Source.WHEEL]
        other = source if source and source is not Source.WHEEL else Source.CONDA
        offers = wheels + libtensorflow.offers_from(other, wheels, target)
    if unlisted := unlisted_release(wish):
        newest = [offer for offer in offers if offer.tensorflow == catalog.newest_release()]
        reason = f"{unlisted} is not in the catalog. It is assumed to need what {catalog.newest_release()} needs."
        if wish.request.allow_unlisted:
            offers += [
                replace(o, tensorflow=unlisted, release=wish.specifier, reasons=(reason, *o.reasons)) for o in newest
            ]
    return [offer for offer in offers if source in (None, offer.source)]


def unlisted_release(wish: Wish) -> str | None:
    """The release that the wish names, if it is newer than the catalog."""
    match = re.search(r"(?:==|>=|~=)([0-9]+(?:\.[0-9]+)*(?:(?:rc|a|b)[0-9]+)?)", wish.specifier)
    return match[1] if match and numbers(match[1]) > numbers(catalog.newest_release()) else None


def _obstacle(profile: Profile, wish: Wish, target: Target) -> Finding | None:
    if wish.kind is Kind.LIBTENSORFLOW and not PROFILES[profile].has_c_library:
        cause = "It comes as a plugin or fork for TensorFlow in Python."
        return error("no-c-library", f"the {profile} profile has no C library", cause)
    return PROFILES[Profile.CPU].obstacle(target) or PROFILES[profile].obstacle(target)


def _best(profile: Profile, wish: Wish, target: Target) -> Search:
    rejected: list[Rejection] = []
    doubted: list[Offer] = []
    offers = all_offers(profile, wish, target)
    for offer in (offer for offer in offers if _wanted(offer, wish)):
        if problem := _problem(offer, wish, target):
            rejected.append(Rejection(profile, offer.tensorflow, problem))
        elif offer.doubt:
            doubted.append(offer)
        else:
            title = "TensorFlow {} is less sure on this card"
            rejected += [
                Rejection(profile, o.tensorflow, info("unproven", title.format(o.tensorflow), _sentence(o.doubt)))
                for o in doubted
            ]
            return _found(offer, wish, rejected)
    if doubted:
        return _found(doubted[0], wish, rejected)
    return Search(None, tuple(rejected) or (Rejection(profile, None, _nothing_matches(profile, wish, target, offers)),))


def _sentence(text: str | None) -> str:
    return f"The reason: {text}."


def _wanted(offer: Offer, wish: Wish) -> bool:
    specifier = wish.specifier or (wish.binding.built_for(offer.profile) if wish.binding else "")
    return catalog.matches(offer.tensorflow, specifier)


def _problem(offer: Offer, wish: Wish, target: Target) -> Finding | None:
    what = f"TensorFlow {offer.tensorflow}" + (f" (CUDA {offer.cuda.version})" if offer.cuda else "")
    binding = wish.binding
    if binding and not (
        catalog.matches(offer.tensorflow, binding.accepts(offer.profile)) and binding.source in (None, offer.source)
    ):
        return error("binding-mismatch", f"{binding.label} cannot use {what}", binding.explanation(offer.profile))
    if _python(offer, wish) is None:
        return _python_problem(offer, wish)
    problems = [system_problem(offer.requires, target, what)]
    if needs := offer.requires.gpu:
        problems += [card_problem(needs, gpu, target, what) for gpu in target.cards(needs.vendor)]
    return next(filter(None, problems), None)


def _unusable(offer: Offer) -> dict[str, str]:
    return {
        row["python"]: row["why"]
        for row in catalog.rows_for(catalog.table("pins")["python"]["unusable"], offer.tensorflow)
    }


def _python(offer: Offer, wish: Wish) -> str | None:
    wanted = wish.python or (wish.binding.python if wish.binding else None)
    preferred = [wanted] if wanted else catalog.table("pins")["python"]["preferred"]
    return next((python for python in preferred if python in offer.pythons and python not in _unusable(offer)), None)


def _python_problem(offer: Offer, wish: Wish) -> Finding:
    wanted = wish.python or (wish.binding.python if wish.binding else None) or ""
    usable = listing(python for python in offer.pythons if python not in _unusable(offer))
    why = f" On Python {wanted}, {_unusable(offer)[wanted]}." if wanted in _unusable(offer) else ""
    title = f"TensorFlow {offer.tensorflow} cannot be deployed on Python {wanted}"
    return error("python-unsupported", title, f"It can be deployed on Python {usable}.{why}")


def _nothing_matches(profile: Profile, wish: Wish, target: Target, offers: list[Offer]) -> Finding:
    specifier = wish.specifier or (wish.binding.built_for(profile) if wish.binding else "")
    wanted = "TensorFlow " + re.sub(r"^==|\.\*$", "", specifier)
    needs = wish.binding.explanation(profile) + " " if wish.binding and not wish.specifier else ""
    if (unlisted := unlisted_release(wish)) and not wish.request.allow_unlisted:
        cause = f"The newest release that this tfenv knows is {catalog.newest_release()}."
        fix = "Upgrade tfenv. Or, if that release exists, add --allow-unlisted to try it with the newest known needs."
        return error("release-too-new", f"TensorFlow {unlisted} is newer than tfenv's catalog", cause, fix)
    if not any(
        catalog.matches(version, specifier)
        for version in [*catalog.table("releases")["tensorflow"], *(o.tensorflow for o in offers)]
    ):
        cause = f"The catalog has the final releases from 1.15.0 to {catalog.newest_release()}."
        return error("unknown-version", f"no release matches {wanted}", needs + cause)
    if (
        target.windows
        and profile is Profile.CUDA
        and not any(catalog.matches(v, specifier) for v in _windows_cuda_releases())
    ):
        cause = needs + "2.10.1 was the last release with CUDA support there."
        fix = "For that release on the GPU, run the same command inside WSL2."
        return error("windows-gpu-ended", f"no GPU build of {wanted} runs on native Windows", cause, fix)
    source = wish.source or (wish.binding.source if wish.binding else None)
    known = sorted({offer.tensorflow if source else minor(offer.tensorflow) for offer in offers}, key=numbers)
    cause = f"There are builds of {listing(known)}." if known else "There is none of any release."
    title = f"no {profile} build of {wanted.strip()} exists for {target.platform}" + (
        f" from the source {source}" if source else ""
    )
    return error("no-such-build", title, needs + cause)


def _windows_cuda_releases() -> Iterator[str]:
    return (wheel.version for wheel in catalog.wheels_by_rule(catalog.table("cuda")["distributions"], "win-x64"))


def _found(offer: Offer, wish: Wish, rejected: list[Rejection]) -> Search:
    findings = []
    if offer.doubt:
        findings.append(
            warning("unproven", f"TensorFlow {offer.tensorflow} is unproven on this card", _sentence(offer.doubt))
        )
    binding = wish.binding
    if binding and not catalog.matches(offer.tensorflow, binding.built_for(offer.profile)):
        cause = (
            f"{binding.explanation(offer.profile)} {offer.tensorflow} has the calls that it makes, but may behave "
            "differently."
        )
        findings.append(warning("binding-untested", f"{binding.label} was not built for {offer.tensorflow}", cause))
    return Search(_build(offer, wish), tuple(rejected), tuple(findings))


def _build(offer: Offer, wish: Wish) -> Build:
    python = _python(offer, wish) or ""
    platform = offer.requires.platform
    extra = f"[{offer.extra}]" if offer.extra else ""
    own: catalog.Row = {"wheels": list(wish.packages), "constraints": list(wish.request.constraints), "conda": []}
    if offer.source is Source.WHEEL or extra:
        own["wheels"].insert(0, f"{offer.distribution}{extra}{offer.release or '==' + offer.tensorflow}")
    if wish.kind is Kind.PYTHON or (
        offer.source is Source.WHEEL and libtensorflow.needs_python(offer.tensorflow, platform)
    ):
        own["conda"].append(f"python {python}.* *_cp*")
    if platform.startswith("win"):
        own["conda"].append("vc14_runtime")
    pins = catalog.rows_for(catalog.table("pins")["pins"], offer.tensorflow) if offer.source is not Source.CONDA else []
    packages = catalog.packages_of(own, asdict(offer.packages), *pins)
    return Build(
        profile=offer.profile,
        kind=wish.kind,
        tensorflow=offer.tensorflow,
        python=python if wish.kind is Kind.PYTHON else None,
        source=offer.source,
        distribution=offer.distribution,
        wheel_python=python,
        requires=offer.requires,
        packages=replace(
            packages,
            archive=offer.packages.archive,
            nuget=offer.packages.nuget,
            wheel_files=tuple(map(file_name_of, wish.locations)),
            locations=wish.locations,
        ),
        cuda=offer.cuda,
        environment=offer.environment,
        binding=wish.binding.name if wish.binding else None,
        symbols=wish.binding.symbols if wish.binding else (),
        reasons=offer.reasons,
    )
