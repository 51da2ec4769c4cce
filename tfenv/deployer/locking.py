"""From a plan to exact files."""

import os
import re
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import replace
from typing import TypeVar

from tfenv import cache, process
from tfenv.deployer.lockfile import Lock, LockedRuntime
from tfenv.deployer.options import DeployOptions
from tfenv.errors import Exit, TfenvError, bad_input, disk_errors
from tfenv.files import sha256_of
from tfenv.host.model import Target
from tfenv.host.requirements import system_problem
from tfenv.profiles import catalog
from tfenv.profiles.model import Kind, Source
from tfenv.resolver.matcher import resolve
from tfenv.resolver.plan import Build, Plan
from tfenv.resolver.request import Request
from tfenv.runtime.manifest import VARIABLE_NAME
from tfenv.sources.model import LockedFile
from tfenv.versions import minor, numbers
from tfenv.wording import redact

T = TypeVar("T")
_SECRET_NAME = re.compile(
    r"(^|_)(PASSWORD|PASSWD|PWD|SECRET|TOKEN|CREDENTIALS?|APIKEY|(API|ACCESS|PRIVATE|ACCOUNT)_KEY)($|_)", re.IGNORECASE
)


def lock(request: Request | None = None, target: Target | None = None, options: DeployOptions | None = None) -> Lock:
    """Resolves, then names every file by its hash. Works for any platform."""
    request = request or Request()
    with disk_errors():
        return lock_plan(resolve(request, target, prefix=("tfenv", "lock")), request, options or DeployOptions())


def lock_plan(plan: Plan, request: Request, options: DeployOptions, earlier: Lock | None = None) -> Lock:
    """A build that `earlier` already has keeps its files, and needs no network."""
    check_env(options.env)
    runtimes = []
    for build in plan.runtimes:
        kept = next((old for old in earlier.runtimes if _still_serves(old, build)), None) if earlier else None
        if not kept:
            options.progress.step(f"Choosing the packages for {build.label}")
        runtimes.append(replace(kept, build=build) if kept else _lock_build(build, plan.target, options))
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


def together(*tasks: Callable[[], T]) -> list[T]:
    """Runs tasks at once. The first failure, or Ctrl-C, ends the others' child processes."""
    with ThreadPoolExecutor(max(len(tasks), 1)) as pool:
        futures = [pool.submit(task) for task in tasks]
        try:
            for future in as_completed(futures):
                future.result()
        except BaseException:
            process.stop_all()
            raise
        return [future.result() for future in futures]


def _still_serves(old: LockedRuntime, build: Build) -> bool:
    hashes = {file.sha256 for file in old.files}
    return old.build == build and all(
        sha256_of(path) in hashes for path in build.packages.locations if os.path.isfile(path)
    )


def _lock_build(build: Build, target: Target, options: DeployOptions) -> LockedRuntime:
    from tfenv.sources.conda import Solution, solve_conda
    from tfenv.sources.wheels import glibc_floor

    for place in build.packages.locations:
        if "://" not in place and not os.path.isfile(place):
            raise bad_input(
                "file-unreadable", f"cannot read the wheel {redact(place)}", "There is no such file.", "Check the path."
            )
    packages, solved = build.packages, Solution([], {}, None)

    def conda() -> list[LockedFile]:
        nonlocal solved
        if packages.conda:
            solved = solve_conda(
                packages.conda, packages.conda_constraints, target.platform, target.glibc, options.network
            )
        return solved.files

    with cache.in_use():
        if build.source is Source.CONDA:  # wheels must then fit around the Python packages that conda brings
            files = conda() + _wheels(build, target, options, solved.python_packages)
        else:
            tasks = (conda, lambda: _wheels(build, target, options, {}), lambda: _downloads(build, options))
            files = [file for group in together(*tasks) for file in group]
    floors = [build.requires.glibc, solved.glibc, *(glibc_floor(file.file) for file in files)]
    glibc = max(filter(None, floors), key=numbers, default=None)
    if problem := system_problem(
        replace(build.requires, glibc=glibc, wsl=None), target, f"the packages of {build.label}"
    ):
        raise TfenvError(replace(problem, fix=f"{problem.fix} Or choose an older --tensorflow."), Exit.NO_FIT)
    return LockedRuntime(build=build, glibc=glibc, files=tuple(files))


def _wheels(build: Build, target: Target, options: DeployOptions, supplied: dict[str, str]) -> list[LockedFile]:
    from tfenv.sources.wheels import Interpreter, resolve_wheels

    if not build.packages.wheels:
        return []
    # A package that requires `tensorflow` must get a version that suits ours, but not a second copy over it.
    others = catalog.distributions() - {build.distribution}
    release = (
        f"=={build.tensorflow}"
        if build.distribution in ("tensorflow-cpu", "tensorflow-intel")
        else f"=={minor(build.tensorflow)}.*"
    )
    constraints = [f"{name}{release}" for name in sorted(others)]
    constraints += [
        f"{name}=={version}"
        for name, version in supplied.items()
        if re.fullmatch(r"[0-9.]+", version) and name not in others
    ]
    packages = replace(build.packages, constraints=(*build.packages.constraints, *constraints))
    python = build.kind is Kind.PYTHON
    files = resolve_wheels(
        packages,
        Interpreter(target.platform, build.wheel_python, target.glibc),
        options.network,
        dependencies=python or any("[" in requirement for requirement in packages.wheels),
    )
    if python:
        return [file for file in files if file.name not in others and file.name not in supplied]
    library = build.distribution if build.source is Source.WHEEL else None
    return [file for file in files if file.name == library or file.name.startswith(("nvidia-", "rocm-"))]


def _downloads(build: Build, options: DeployOptions) -> list[LockedFile]:
    if build.packages.archive:
        from tfenv.sources.archives import lock_archive

        return [lock_archive(build.packages.archive, build.tensorflow, options.network, options.progress.detail)]
    if build.packages.nuget:
        from tfenv.sources.nuget import lock_nuget

        return lock_nuget(build.packages.nuget, options.network, options.progress.detail)
    return []
