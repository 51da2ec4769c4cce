"""Chooses among profiles, and words the reasons."""

from collections.abc import Iterator
from dataclasses import replace

from tfenv.findings import Finding, warning
from tfenv.host.driver_faults import driver_findings
from tfenv.host.model import Host, Target, Vendor
from tfenv.host.requirements import describe_needs
from tfenv.profiles.model import Profile
from tfenv.profiles.registry import assumed_profile, is_integrated, profiles_for
from tfenv.resolver.candidates import Search, search
from tfenv.resolver.parsed_request import Wish
from tfenv.resolver.plan import Build, Plan, Rejection
from tfenv.util.versions import minor, numbers
from tfenv.util.wording import listing


def choose(wish: Wish, target: Target) -> Plan:
    """A plan with no runtimes means that nothing fits; its last rejections belong to the profile that failed."""
    # Hidden cards are left out while any other is in sight: hiding one is how a user says that it does not count.
    seen = replace(target, gpus=tuple(gpu for gpu in target.gpus or () if gpu.usable) or target.gpus)
    builds: list[Build] = []
    rejected: list[Rejection] = []
    findings: list[Finding] = []
    # Start-up takes the first runtime that the machine can use, and the CPU one always can.
    named = sorted(wish.profiles, key=lambda profile: profile is Profile.CPU)
    for options in [[profile] for profile in named] or [_automatic(wish, seen)]:
        tried: list[Search] = []
        for profile in options:
            tried.append(_like(builds, profile, wish, seen) or search(profile, wish, seen))
            if tried[-1].build:
                break
        build = tried[-1].build
        if build is None:
            decisive = tried[-1] if profile is Profile.CPU else _most_telling(tried)
            return Plan(target, (), (*(r for s in tried if s is not decisive for r in s.rejected), *decisive.rejected))
        builds.append(replace(build, reasons=tuple(_reasons(build, wish, seen, tried))))
        rejected += [rejection for result in tried for rejection in result.rejected]
        findings += tried[-1].findings
        if build.profile is Profile.CPU and not wish.profiles:
            findings += _why_cpu(target, tried[:-1])
    if isinstance(target, Host) and any(build.cuda for build in builds):
        findings += [
            f for f in driver_findings(target.nvidia_driver, target.gpus or (), target) if f.severity == "warning"
        ]
    return Plan(target, tuple(builds), tuple(rejected), tuple(findings))


def _like(builds: list[Build], profile: Profile, wish: Wish, target: Target) -> Search | None:
    """A CPU runtime to fall back on is of the GPU one's release if it can be, so that the app behaves alike on both."""
    if not builds or profile is not Profile.CPU:
        return None
    specifier = ",".join(filter(None, [wish.specifier, f"=={minor(builds[0].tensorflow)}.*"]))
    result = search(profile, replace(wish, specifier=specifier), target)
    return result if result.build else None


def _automatic(wish: Wish, target: Target) -> list[Profile]:
    gpus = target.gpus or ()
    if wish.request.gpu:
        return profiles_for(target, gpus) or [assumed_profile(target)]
    return [*profiles_for(target, (gpu for gpu in gpus if gpu.usable and not is_integrated(gpu))), Profile.CPU]


def _most_telling(tried: list[Search]) -> Search:
    """The preferred profile's refusal, unless it was ruled out whole and a later one got as far as a release."""
    return next((result for result in tried if result.rejected[0].tensorflow), tried[0])


def main_reason(rejected: tuple[Rejection, ...]) -> Finding:
    """Of the last profile's rejections: the newest release that only a fixable thing stops, or else the newest."""
    own = [rejection.reason for rejection in rejected if rejection.profile is rejected[-1].profile]
    return next((reason for reason in own if reason.code == "driver-too-old"), own[0])


def _reasons(build: Build, wish: Wish, target: Target, tried: list[Search]) -> Iterator[str]:
    needs = build.requires.gpu
    cards = target.cards(needs.vendor) if needs else ()
    if wish.binding:
        yield wish.binding.explanation(build.profile)
    for gpu in dict.fromkeys(replace(gpu, uuid=None) for gpu in cards if not gpu.problem):
        facts = [
            gpu.compute_capability and f"compute capability {gpu.compute_capability}",
            gpu.gfx,
            gpu.driver and f"driver {gpu.driver}",
        ]
        yield f"Chosen for {gpu.label}" + (f" ({', '.join(filter(None, facts))})." if any(facts) else ".")
    if needs and not any(not gpu.problem for gpu in cards):
        yield "No GPU for it is in sight, so it covers the widest range of cards that the release allows."
    if not needs and not wish.profiles and not target.gpus:
        yield "No GPU is in sight, so this is the CPU build. For a machine or an image that will have one, pass --gpu."
    for result in tried[:-1] if needs else ():
        reason = main_reason(result.rejected)
        yield f"The {result.rejected[0].profile} profile is out: {reason.title}. {reason.cause} {reason.fix}".strip()
    yield from _passed_over(tried[-1].rejected, build)
    yield from build.reasons
    if needed := describe_needs(build.requires):
        yield f"It needs {needed}."


def _passed_over(rejected: tuple[Rejection, ...], build: Build) -> Iterator[str]:
    groups: dict[str, list[Rejection]] = {}
    for rejection in rejected:
        if numbers(minor(rejection.tensorflow or "0")) > numbers(minor(build.tensorflow)):
            groups.setdefault(rejection.reason.code, []).append(rejection)
    for group in groups.values():
        newest, nearest = (minor(rejection.tensorflow or "") for rejection in (group[0], group[-1]))
        span = nearest if newest == nearest else f"{nearest} to {newest}"
        yield f"Passed over {span}: {group[-1].reason.title}. {group[-1].reason.cause}"
    if not groups:
        yield f"{build.tensorflow} is the newest release that fits."


def _why_cpu(target: Target, tried: list[Search]) -> list[Finding]:
    gpus = target.gpus or ()
    faults = (
        [f for f in target.findings if f.severity == "warning" and "driver" in f.code + f.cause]
        if isinstance(target, Host)
        else []
    )
    if not gpus and not faults:
        return []
    title = "this is a CPU build, although the machine has " + (
        listing(gpu.label for gpu in gpus) or "an NVIDIA driver"
    )
    if tried:
        reason = main_reason(_most_telling(tried).rejected)
        fix = f"{reason.fix}\nWith --gpu, tfenv lists any other release that would run on the GPU.".strip()
        return [warning("cpu-fallback", title, f"No GPU build fits: {reason.title}. {reason.cause}", fix)]
    if faults:
        return [
            warning(
                "cpu-fallback",
                title,
                faults[0].cause,
                f"{faults[0].fix}\nTo deploy for the GPU all the same, add --gpu.",
            )
        ]
    gpu = next((gpu for gpu in gpus if gpu.vendor is Vendor.NVIDIA), gpus[0])
    if gpu.hidden_by:
        cause, fix = f"It is hidden by {gpu.hidden_by}.", "Unset that variable, or add --gpu."
    elif gpu.problem:
        cause, fix = f"It cannot be used: {gpu.problem}.", "Mend that, or add --gpu to deploy for it all the same."
    elif profiles_for(target, [gpu]):
        cause, fix = (
            "It is an integrated GPU, which only DirectML with TensorFlow 2.10 can use.",
            "To use it, add --gpu.",
        )
    else:
        cause, fix = f"No TensorFlow build can use this GPU on {target.platform}.", ""
    return [warning("cpu-fallback", title, cause, fix)]
