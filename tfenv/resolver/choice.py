"""Chooses among the profiles, one runtime for each that was named or else the best, and gives the reasons."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from tfenv.findings import Finding, option
from tfenv.host.model import Gpu, Target
from tfenv.host.requirements import GpuNeeds, describe_needs
from tfenv.profiles.model import Build, Profile
from tfenv.profiles.registry import assumed_profile, is_integrated, profiles_for
from tfenv.request.model import ParsedRequest
from tfenv.resolver.candidates import Search, fitting_builds, search
from tfenv.resolver.pins import Pins, describe_limits
from tfenv.resolver.plan import Plan, Rejection
from tfenv.util.versions import minor, numbers


def choose(request: ParsedRequest, target: Target) -> Plan:
    """A plan with no runtimes means that nothing fits; its last rejections belong to the profile that failed.

    Raises TfenvError for a request whose choices conflict.
    """
    request.check()
    visible = _without_unusable_cards(target)
    plan = Plan(target, ())
    for profiles in _profiles_for_each_runtime(request, visible):
        result = _like_the_gpu_runtime(plan, profiles, request, visible) or _first_fit(profiles, request, visible)
        if result.build is None:
            return Plan(target, (), _decisive_last(result.rejected))
        reasons = tuple(explain(result.build, request, visible, result.rejected))
        plan = Plan(
            target,
            runtimes=(*plan.runtimes, replace(result.build, reasons=reasons)),
            rejected=plan.rejected + result.rejected,
            findings=plan.findings + result.findings,
        )
    return plan


def every_pair(request: ParsedRequest, plan: Plan) -> list[Build]:
    """The builds that could stand in for the plan's first runtime, that one among them."""
    lead = plan.runtimes[0]
    builds = fitting_builds(lead.profile, request, _without_unusable_cards(plan.target))
    return [build for build in builds if build.source is lead.source] or [lead]


def _without_unusable_cards(target: Target) -> Target:
    """The target with only its usable cards, if it has any. Hiding a card says that it does not count."""
    usable = tuple(gpu for gpu in target.gpus or () if gpu.usable)
    if not usable:
        return target
    return replace(target, gpus=usable)


def _profiles_for_each_runtime(request: ParsedRequest, target: Target) -> list[list[Profile]]:
    """For each runtime of the plan, the profiles to try in order."""
    if request.profiles:
        # Start-up takes the first runtime that the machine can use, and the CPU one always can.
        cpu_last = sorted(request.profiles, key=lambda profile: profile is Profile.CPU)
        return [[profile] for profile in cpu_last]
    return [_automatic_profiles(request, target)]


def _automatic_profiles(request: ParsedRequest, target: Target) -> list[Profile]:
    gpus = target.gpus or ()
    if request.gpu:
        return profiles_for(target, gpus) or [assumed_profile(target)]
    worthwhile = [gpu for gpu in gpus if gpu.usable and not is_integrated(gpu)]
    return [*profiles_for(target, worthwhile), Profile.CPU]


def _like_the_gpu_runtime(plan: Plan, profiles: list[Profile], request: ParsedRequest, target: Target) -> Search | None:
    """A CPU runtime of the GPU one's release, if there is one, so that the app behaves alike on both."""
    if not plan.runtimes or profiles != [Profile.CPU]:
        return None
    result = search(Profile.CPU, request.within(f"=={minor(plan.runtimes[0].tensorflow)}.*"), target)
    if result.build is None:
        return None
    return result


def _first_fit(profiles: list[Profile], request: ParsedRequest, target: Target) -> Search:
    """The search of the first profile that has a build, with the rejections of all that were tried."""
    rejected: tuple[Rejection, ...] = ()
    for profile in profiles:
        result = search(profile, request, target)
        rejected += result.rejected
        if result.build:
            return replace(result, rejected=rejected)
    return Search(None, rejected)


def _decisive_last(rejected: Sequence[Rejection]) -> tuple[Rejection, ...]:
    """Moves the rejections that a refusal should be about to the end: the CPU's, if even that was tried."""
    decisive = rejected[-1].profile
    if decisive is not Profile.CPU:
        decisive = most_telling_profile(rejected)
    return tuple(sorted(rejected, key=lambda rejection: rejection.profile is decisive))


def most_telling_profile(rejected: Sequence[Rejection]) -> Profile:
    """The preferred profile, unless it was ruled out whole and a later one got as far as a release."""
    for rejection in rejected:
        if rejection.tensorflow:
            return rejection.profile
    return rejected[0].profile


def main_reason(rejected: Sequence[Rejection], profile: Profile) -> Finding:
    """Why the profile failed: for its newest release that only a driver update stops, or else for its newest."""
    reasons = [rejection.reason for rejection in rejected if rejection.profile is profile]
    for reason in reasons:
        if reason.code == "driver-too-old":
            return reason
    return reasons[0]


def explain(build: Build, request: ParsedRequest, target: Target, rejected: Sequence[Rejection]) -> Iterator[str]:
    """The sentences that say why this build was chosen. `rejected` are those that were tried before it."""
    if request.binding:
        yield request.binding.explanation(build.profile)
    if build.requires.gpu:
        yield from _chosen_for(build.requires.gpu, target)
        yield from _profiles_ruled_out(build, rejected)
    elif not request.profiles and not target.gpus:
        advice = f"For a machine or an image that will have one, pass {option('--gpu')}."
        yield f"No GPU is in sight, so this is the CPU build. {advice}"
    yield from _releases_passed_over(build, rejected, request.preferred_release)
    pins = Pins.in_request(request, build.requires.platform, build.wheel_python)
    yield from describe_limits(pins, build.tensorflow)
    yield from build.reasons
    if needed := describe_needs(build.requires):
        yield f"It needs {needed}."


def _chosen_for(needs: GpuNeeds, target: Target) -> Iterator[str]:
    # Without their UUIDs, cards of one model are equal, and are named once.
    models = [replace(gpu, uuid=None) for gpu in target.cards(needs.vendor) if not gpu.problem]
    for gpu in dict.fromkeys(models):
        yield f"Chosen for {_describe_card(gpu)}."
    if not models:
        yield "No GPU for it is in sight, so it covers the widest range of cards that the release allows."


def _describe_card(gpu: Gpu) -> str:
    facts = gpu.deciding_facts()
    if not facts:
        return gpu.label
    return f"{gpu.label} ({', '.join(facts)})"


def _profiles_ruled_out(build: Build, rejected: Sequence[Rejection]) -> Iterator[str]:
    others = [rejection.profile for rejection in rejected if rejection.profile is not build.profile]
    for profile in dict.fromkeys(others):
        reason = main_reason(rejected, profile)
        yield f"The {profile} profile is out: {reason.title}. {reason.cause} {reason.fix}".strip()


def _releases_passed_over(build: Build, rejected: Sequence[Rejection], preferred: str) -> Iterator[str]:
    """One sentence for each kind of problem that the profile's better minor releases have."""
    by_code: dict[str, list[Rejection]] = {}
    for rejection in rejected:
        if _minor_release(rejection) != minor(build.tensorflow) and rejection.profile is build.profile:
            by_code.setdefault(rejection.reason.code, []).append(rejection)
    for group in by_code.values():
        nearest = group[-1].reason
        yield f"Passed over {_span(group)}: {nearest.title}. {nearest.cause}"
    if not by_code and preferred:
        yield f"The code or the date points to {minor(preferred)}, and {build.tensorflow} is the nearest that fits."
    elif not by_code:
        yield f"{build.tensorflow} is the newest release that the request allows and that fits."


def _span(rejections: list[Rejection]) -> str:
    newest = max(map(_minor_release, rejections), key=numbers)
    oldest = min(map(_minor_release, rejections), key=numbers)
    if newest == oldest:
        return oldest
    return f"{oldest} to {newest}"


def _minor_release(rejection: Rejection) -> str:
    return minor(rejection.tensorflow or "0")
