"""Whether a TensorFlow library can be loaded at all: its format, what it links to, and their symbol versions."""

import re
from collections.abc import Iterator
from pathlib import Path

from tfenv.diagnosis import advice
from tfenv.diagnosis.inspectors.loader import Loader, Lookup
from tfenv.diagnosis.inspectors.machine import Machine
from tfenv.diagnosis.inspectors.natives import platform_of, runs_on
from tfenv.diagnosis.knowledge import library_family
from tfenv.findings import Finding, error, info
from tfenv.util.files import list_folder
from tfenv.util.versions import numbers, older
from tfenv.util.wording import listing


def judge_format(library: Path, platform: str, fix: str) -> Iterator[Finding]:
    built_for = platform_of(library)
    if built_for is None:
        cause = "It is cut short, a broken link, or a placeholder such as Git LFS and split NuGet packages leave."
        yield error("native-library-damaged", f"{library.name} is not a whole library", cause, fix, [str(library)])
    elif not runs_on(built_for, platform):
        cause = f"It was built for {built_for}, and the process is {platform}."
        yield error("wrong-architecture", f"{library.name} is for another platform", cause, fix, [str(library)])


def judge_links(library: Path, loader: Loader, machine: Machine, afresh: str) -> Iterator[Finding]:
    lookups = loader.closure(loader.binary(library).needed, (library,))
    absent = [lookup for lookup in lookups if not lookup.path]
    runtime = [lookup.name for lookup in absent if library_family(lookup.name) == "vc_runtime"]
    if runtime and (loader.native or (machine.probed and not machine.host.vc_runtime)):
        cause = f"{library.name} is there, but needs {listing(runtime)}. Windows reports the wrong file as missing."
        yield error("vc-runtime-missing", "the Visual C++ runtime is missing", cause, f"{advice.VC_RUNTIME}\n{afresh}")
    elif runtime and not machine.probed:
        cause = f"{library.name} needs {listing(runtime)}, and the target file does not say whether they are installed."
        yield info("vc-runtime-missing", "the machine will need the Visual C++ runtime", cause, advice.VC_RUNTIME)
    for lookup in absent:
        # Of another system, only the files that should come with TensorFlow can be known to be missing.
        own = (
            re.search(r"tensorflow|python\d", lookup.name, re.IGNORECASE) or library_family(lookup.name) == "libraries"
        )
        if lookup.name not in runtime and (loader.native or own):
            yield _missing(lookup, machine, afresh)
    yield from _symbol_versions(library, lookups, loader, machine, afresh)


def _missing(lookup: Lookup, machine: Machine, afresh: str) -> Finding:
    asker = lookup.asker or Path()
    stem = lookup.name.partition(".so")[0] + ".so"
    near = [asker.parent / name for name in list_folder(str(asker.parent)) if name.startswith(stem)]
    cause = f"{asker.name} links to it, so it cannot load. The error that you see names {asker.name} itself."
    if any(path.name == lookup.name and path.is_file() for path in near):
        cause += " The file lies beside it, but that folder is not searched."
        fix = advice.repair(advice.prepend(machine.host, "LD_LIBRARY_PATH", [asker.parent]), afresh)
    elif copies := [path for path in near if platform_of(path)]:
        cause += f" {copies[0].name} lies beside it, but the loader wants the versioned name."
        fix = advice.repair(advice.run(machine.host.windows, "cp", copies[0], asker.parent / lookup.name), afresh)
    else:
        fix = f"Put it beside {asker.name}, or install the package that holds it.\n{afresh}"
    return error("dependency-missing", f"{lookup.name} is missing", cause, fix, lookup.places())


def _symbol_versions(
    library: Path, lookups: list[Lookup], loader: Loader, machine: Machine, afresh: str
) -> Iterator[Finding]:
    if not machine.host.platform.startswith("linux"):
        return
    halves = [library, *(lookup.path for lookup in lookups if lookup.path and "tensorflow" in lookup.name)]
    needed = {version for path in halves for version in loader.binary(path).needs_versions}
    glibc = max((v[6:] for v in needed if v.startswith("GLIBC_2")), key=numbers, default=None)
    if glibc and machine.host.glibc and older(machine.host.glibc, glibc):
        cause = f"It needs glibc {glibc}, and the machine has {machine.host.glibc}."
        fix = f"Use a newer distribution or base image.\n{afresh}"
        yield error("glibc-too-old", f"this Linux is too old for {library.name}", cause, fix)
    used = next((lookup.path for lookup in lookups if lookup.name == "libstdc++.so.6"), None)
    offered = loader.binary(used).offers_versions if used else frozenset()
    if offered and (lacking := sorted(v for v in needed - offered if v.startswith(("GLIBCXX_", "CXXABI_")))):
        cause = f"It needs {listing(lacking)}, which {used} lacks. A process has only one libstdc++."
        fix = (
            "Update libstdc++ (in conda: conda install -c conda-forge libstdcxx-ng), or use a newer base "
            f"image.\n{afresh}"
        )
        yield error("libstdcxx-too-old", f"libstdc++ is too old for {library.name}", cause, fix)
