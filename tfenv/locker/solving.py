"""Asks the solvers for one build's files, or takes their recent answer."""

import json
import os
import re
import time
from dataclasses import replace

from tfenv.deployer.options import DeployOptions
from tfenv.errors import Exit, TfenvError, bad_input
from tfenv.host.model import Target
from tfenv.host.requirements import system_problem
from tfenv.profiles import catalog
from tfenv.profiles.model import Kind, Source
from tfenv.resolver.plan import Build
from tfenv.sources import cache
from tfenv.sources.model import LockedFile
from tfenv.sources.network import conda_channel, python_index
from tfenv.storage.lockfile import LockedRuntime
from tfenv.util.parallel import together
from tfenv.util.records import dump, load
from tfenv.util.versions import minor, numbers
from tfenv.util.wording import moment, redact

_CHOICE_LASTS = 24 * 3600


def choose_files(build: Build, target: Target, options: DeployOptions, recent: bool) -> LockedRuntime:
    network = options.network
    sources = redact(json.dumps(dump([python_index(network), conda_channel(network), network.offline])))
    key = [dump(replace(build, reasons=())), target.glibc, sources]
    # Archives and NuGet packages have no published hash and come from sources that the key does not cover.
    recent = recent and build.source in (Source.WHEEL, Source.CONDA) and not build.packages.repositories
    record = cache.recall("choices", key) if recent else None
    if record and 0 <= time.time() - record["time"] < _CHOICE_LASTS:
        when = moment(record["time"])
        options.progress.step(f"Taking the packages chosen at {when} (--upgrade chooses afresh)")
        return load(LockedRuntime, record["runtime"])
    options.progress.step(f"Choosing the packages for {build.label}")
    locked = _lock_build(build, target, options)
    cache.remember("choices", key, {"time": time.time(), "runtime": dump(locked)})
    return locked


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
