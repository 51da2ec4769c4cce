"""From a plan to exact files."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace

from tfenv.deployer.options import DeployOptions
from tfenv.errors import bad_input, disk_errors
from tfenv.host.model import Target
from tfenv.resolver.matcher import resolve
from tfenv.resolver.plan import Build, Plan
from tfenv.runtime.manifest import VARIABLE_NAME
from tfenv.runtime.request import Request
from tfenv.storage.lockfile import Lock, LockedRuntime
from tfenv.util.files import sha256_of

_SECRET_NAME = re.compile(
    r"(^|_)(PASSWORD|PASSWD|PWD|SECRET|TOKEN|CREDENTIALS?|APIKEY|(API|ACCESS|PRIVATE|ACCOUNT)_KEY)($|_)", re.IGNORECASE
)


def lock(request: Request | None = None, target: Target | None = None, options: DeployOptions | None = None) -> Lock:
    """Resolves, then names every file by its hash. Works for any platform."""
    request = request or Request()
    with disk_errors():
        return lock_plan(resolve(request, target, prefix=("tfenv", "lock")), request, options or DeployOptions())


def lock_plan(
    plan: Plan, request: Request, options: DeployOptions, earlier: Lock | None = None, *, recent: bool = False
) -> Lock:
    """A build that `earlier` already has keeps its files, and needs no network.

    With `recent`, so does one whose files were chosen on this machine within a day.
    """
    check_env(options.env)
    runtimes = []
    for build in plan.runtimes:
        kept = next((old for old in earlier.runtimes if _still_serves(old, build)), None) if earlier else None
        if kept is None:
            from tfenv.locker.solving import choose_files

            # The user's own packages may have been published a minute ago, so those are always looked up.
            kept = choose_files(build, plan.target, options, recent and not request.packages)
        runtimes.append(replace(kept, build=build))
    return Lock(
        schema=1,
        arguments=tuple(request.arguments()),
        env=dict(options.env),
        slim=options.slim,
        runtimes=tuple(runtimes),
    )


def check_env(env: Mapping[str, str]) -> None:
    for name, value in env.items():
        if not VARIABLE_NAME["test"](name) or "\0" in value:
            raise bad_input(
                "bad-env",
                f"{name!r} cannot be set as an environment variable",
                fix="Write it like this:  --env TF_CPP_MIN_LOG_LEVEL=2",
            )
        if _SECRET_NAME.search(name) or re.search(r"://[^/\s]*@|(password|token|secret|sig)=", value, re.IGNORECASE):
            cause = "--env values are stored in the manifest, which travels with the deployment."
            raise bad_input(
                "secret-in-env",
                f"{name} looks like a credential",
                cause,
                "Set it in the app's own environment instead.",
            )


def _still_serves(old: LockedRuntime, build: Build) -> bool:
    hashes = {file.sha256 for file in old.files}
    return old.build == build and all(
        sha256_of(path) in hashes for path in build.packages.locations if os.path.isfile(path)
    )
