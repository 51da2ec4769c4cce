"""Asks the solvers for one build's files."""

import logging
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from tfenv.errors import Exit, TfenvError, bad_input
from tfenv.findings import error
from tfenv.host.model import Target
from tfenv.host.requirements import system_problem
from tfenv.profiles import catalog
from tfenv.profiles.model import Kind, Source
from tfenv.resolver.plan import Build
from tfenv.sources import cache
from tfenv.sources.archives import lock_archive
from tfenv.sources.build_python import runtime_python
from tfenv.sources.conda import Solution, solve_conda
from tfenv.sources.model import LockedFile, ReleaseNotListed
from tfenv.sources.network import Network
from tfenv.sources.nuget import lock_nuget
from tfenv.sources.pylock import glibc_floor
from tfenv.sources.wheels import Interpreter, resolve_wheels
from tfenv.storage.lockfile import LockedRuntime
from tfenv.util.parallel import together
from tfenv.util.progress import Reporter
from tfenv.util.redaction import redact
from tfenv.util.versions import minor, numbers

log = logging.getLogger(__name__)


def choose_files(
    build: Build,
    target: Target,
    network: Network,
    progress: Reporter,
    preferred: Sequence[LockedFile] = (),
    *,
    compiling: bool = True,
) -> LockedRuntime:
    """The versions of the `preferred` files are kept where they fit.

    Without `compiling`, a package that has wheels only for other Pythons raises WheelForAnotherPython.
    """
    _check_wheels_exist(build)
    with cache.in_use():
        if build.source is Source.CONDA:  # wheels must then fit around the Python packages that conda brings
            conda = _solve_conda(build, target, network, preferred)
            solutions = [conda, _solve_wheels(build, target, network, preferred, conda.python_packages, compiling)]
        else:
            solutions = together(
                lambda: _solve_conda(build, target, network, preferred),
                lambda: _solve_wheels(build, target, network, preferred, {}, compiling),
                lambda: _hash_downloads(build, network, progress),
            )
    files = tuple(file for solution in solutions for file in solution.files)
    for file in files:
        log.debug("locked %s", file.file)
    floors = [build.requires.glibc, *(solution.glibc for solution in solutions)]
    floors += [glibc_floor(file.file) for file in files]
    glibc = max(filter(None, floors), key=numbers, default=None)
    needs = replace(build.requires, glibc=glibc, wsl=None)
    if problem := system_problem(needs, target, f"the packages of {build.label}"):
        raise TfenvError(problem.with_fix([*problem.actions, "Or choose an older --tensorflow."]), Exit.NO_FIT)
    return LockedRuntime(build=build, glibc=glibc, files=files)


def _check_wheels_exist(build: Build) -> None:
    for location in build.packages.locations:
        if "://" not in location and not os.path.isfile(location):
            title = f"cannot read the wheel {redact(location)}"
            raise bad_input("file-unreadable", title, "There is no such file.", "Check the path.")


def _only(files: list[LockedFile]) -> Solution:
    return Solution(files, python_packages={}, glibc=None)


def _solve_conda(build: Build, target: Target, network: Network, preferred: Sequence[LockedFile]) -> Solution:
    packages = build.packages
    if not packages.conda:
        return _only([])
    solve = partial(solve_conda, packages.conda, platform=target.platform, glibc=target.glibc, network=network)
    if pins := [_conda_pin(file) for file in preferred if file.source is Source.CONDA]:
        try:
            return solve([*packages.conda_constraints, *pins])
        except TfenvError as problem:
            if problem.status is not Exit.NO_FIT and not network.offline:
                raise
            log.info("the earlier conda packages do not fit %s", build.label)
    return solve(packages.conda_constraints)


def _conda_pin(file: LockedFile) -> str:
    """Python's pin leaves out the build string, since it also serves other platforms."""
    if file.name == "python":
        return f"python =={file.version}"
    build_string = file.file.rpartition("-")[2].removesuffix(".conda").removesuffix(".tar.bz2")
    return f"{file.name} =={file.version} {build_string}"


def _solve_wheels(
    build: Build,
    target: Target,
    network: Network,
    preferred: Sequence[LockedFile],
    supplied: dict[str, str],
    compiling: bool,
) -> Solution:
    """`supplied` are the Python packages that conda brings, with their versions."""
    if not build.packages.wheels:
        return _only([])
    # A package that requires `tensorflow` must get a version that suits ours, but not a second copy over it.
    siblings = catalog.distributions() - {build.distribution}
    constraints = [f"{name}{_same_release(build)}" for name in sorted(siblings)]
    for name, version in supplied.items():
        if re.fullmatch(r"[0-9.]+", version) and name not in siblings:
            constraints.append(f"{name}=={version}")
    packages = replace(build.packages, constraints=(*build.packages.constraints, *constraints))
    has_extra = any("[" in requirement for requirement in packages.wheels)
    wheels = [file for file in preferred if file.source is Source.WHEEL]
    interpreter = Interpreter(target.platform, build.wheel_python, target.glibc)
    try:
        files = resolve_wheels(
            packages,
            interpreter,
            network,
            dependencies=build.kind is Kind.PYTHON or has_extra,
            preferred=wheels,
            build_python=partial(runtime_python, build.wheel_python, network),
            compiling=compiling,
        )
    except ReleaseNotListed as failure:
        if numbers(build.tensorflow) > numbers(catalog.newest_release()):
            raise _no_such_release(build, failure) from failure
        raise  # the release exists, so the mirror lacks it
    if build.kind is Kind.PYTHON:
        return _only([file for file in files if file.name not in siblings and file.name not in supplied])
    return _only([file for file in files if _serves_c_library(file, build)])


def _no_such_release(build: Build, failure: ReleaseNotListed) -> TfenvError:
    title = f"no index has TensorFlow {build.tensorflow}"
    cause = f"The indexes list {build.distribution}, but not that release. It is not out yet, or your mirror lags."
    fix = f"Choose --tensorflow {catalog.newest_release()}, the newest that this tfenv knows."
    return TfenvError(error("unknown-version", title, cause, fix, failure.finding.evidence), Exit.NO_FIT)


def _same_release(build: Build) -> str:
    if build.distribution in ("tensorflow-cpu", "tensorflow-intel"):
        return f"=={build.tensorflow}"
    return f"=={minor(build.tensorflow)}.*"


def _serves_c_library(wheel: LockedFile, build: Build) -> bool:
    if wheel.name == build.distribution:
        return build.source is Source.WHEEL
    return wheel.name.startswith(("nvidia-", "rocm-"))


def _hash_downloads(build: Build, network: Network, progress: Reporter) -> Solution:
    if build.packages.archive:
        return _only([lock_archive(build.packages.archive, build.tensorflow, network, progress.detail)])
    if build.packages.nuget:
        return _only(lock_nuget(build.packages.nuget, network, progress.detail))
    return _only([])
