"""resolve: a plan, or a refusal that names the nearest things that work."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from tfenv.errors import Exit, TfenvError
from tfenv.host.model import Target
from tfenv.host.platforms import LINUX_X64
from tfenv.profiles.model import Profile
from tfenv.profiles.registry import PROFILES
from tfenv.resolver.candidates import all_offers
from tfenv.resolver.choice import choose, main_reason
from tfenv.resolver.parsed_request import Wish, understand
from tfenv.resolver.plan import Plan
from tfenv.runtime.request import FolderRequest, Request
from tfenv.util.records import dump
from tfenv.util.versions import minor, numbers


def resolve(request: FolderRequest, target: Target, prefix: Sequence[str]) -> Plan:
    """The best build for the target. Raises TfenvError where nothing fits; its commands start with `prefix`."""
    wish = understand(request.build)
    plan = choose(wish, target)
    if plan.runtimes:
        return plan
    reason = main_reason(plan.rejected)
    options = {
        replace(request, build=build).command(*prefix, label=label): label
        for label, build in _alternatives(wish, target, plan)
    }
    advice = reason.actions or [_advice(wish, target, reason.code, "Another release" in options.values())]
    refusal = reason.with_fix([*options, *advice], aligned=True)
    raise TfenvError(refusal, Exit.NO_FIT, {"rejected": dump(plan.rejected)})


def _advice(wish: Wish, target: Target, code: str, other_release: bool) -> str:
    """What is left to say where no flag gets the user what was asked for."""
    if code == "gpu-unsupported" and not other_release:
        if target.windows and _fits(wish.request, replace(target, platform=LINUX_X64, wsl=2)):
            return "For the GPU, run the same command inside WSL2, which has newer releases."
        whose = f"that {wish.binding.label} can use " if wish.binding else ""
        return f"No release {whose}runs on this card."
    if code in ("no-such-build", "unknown-version") and wish.binding and not other_release:
        return (
            f"Use a newer version of {wish.binding.label} or another binding, or run the app on linux-x64 or win-x64."
        )
    return ""


def _fits(request: Request, target: Target) -> Plan | None:
    try:
        plan = choose(understand(request), target)
    except TfenvError:
        return None
    return plan if plan.runtimes else None


def _alternatives(wish: Wish, target: Target, refused: Plan) -> Iterator[tuple[str, Request]]:
    """Requests that differ in one thing and do resolve, so that no advice is a guess."""
    asked, failed = wish.request, refused.rejected[-1].profile
    changes = [("Another release", _nearest_release(wish, target, failed))]
    if asked.python and (plan := _fits(replace(asked, python=None), target)):
        changes.append(("Another Python", replace(asked, python=plan.runtimes[0].python)))
    if asked.source:
        changes.append(
            (
                "Another source",
                replace(asked, source=None, libtensorflow=wish.kind == "libtensorflow" and not asked.binding),
            )
        )
    if failed is not Profile.CPU:
        if wish.profiles and target.gpus:
            changes.append(("This machine's GPU", replace(asked, gpu=True, profiles=())))
        changes.append(("On the CPU", replace(asked, gpu=False, profiles=("cpu",))))
    working = [(label, request) for label, request in changes if request and _fits(request, target)]
    yield from working
    if not working:
        plain = Request(binding=asked.binding, libtensorflow=asked.libtensorflow)
        if plain != asked and _fits(plain, target):
            yield "The best that fits", plain


def _nearest_release(wish: Wish, target: Target, profile: Profile) -> Request | None:
    if PROFILES[Profile.CPU].obstacle(target) or PROFILES[profile].obstacle(target):
        return None
    named = re.search(r"[0-9]+(\.[0-9]+)*", wish.specifier or (wish.binding.built_for(profile) if wish.binding else ""))

    def place(version: str) -> int:
        major, second, *_ = (*numbers(version), 0, 0)
        return major * 16 + second  # 2.0 came straight after 1.15

    releases = dict.fromkeys(minor(offer.tensorflow) for offer in all_offers(profile, wish, target))
    for release in sorted(releases, key=lambda release: abs(place(release) - place(named[0])) if named else 0):
        request = replace(wish.request, tensorflow=release, packages=wish.packages, allow_unlisted=False)
        if _fits(request, target):
            return request
    return None
