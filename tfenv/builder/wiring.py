"""Makes TensorFlow find the runtime's own GPU libraries, with no LD_LIBRARY_PATH.

TensorFlow opens them by bare name, which searches the RUNPATH of the library that asks. Several releases leave
folders off that path, so every library is linked into the first folder that is on it.
"""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from tfenv.profiles import catalog
from tfenv.profiles.model import Profile
from tfenv.resolver.plan import Build
from tfenv.runtime.manifest import Action, Recipe, Variable
from tfenv.util.binaries import dependency_order, find_in, read_binary

_SYSTEM = (
    "libc.",
    "libm.",
    "libdl.",
    "librt.",
    "libpthread.",
    "libutil.",
    "libstdc++.",
    "libgcc_s.",
    "ld-linux",
    "libz.",
)


def wire(recipe: Recipe, build: Build, root: Path, site: Path, binaries: list[Path]) -> Recipe:
    """`site` is where the wheels lie, and `binaries` are TensorFlow's own libraries."""
    variables = [Variable(name, Action.DEFAULT, value) for name, value in build.environment.items()]
    if build.cuda and build.requires.platform.startswith("win"):
        folders = [_relative(path, root) for path in sorted(site.glob("nvidia/*/bin"))]
        recipe = replace(recipe, dll_directories=(*recipe.dll_directories, *folders))
        variables += [Variable("PATH", Action.PREPEND, folder) for folder in folders]
    elif build.cuda:
        recipe = _link_cuda(recipe, root, site, binaries)
    if build.cuda and (tools := xla_tools(site)):
        # XLA prefers a ptxas on PATH and the host's libdevice to its own, and those may be of any CUDA.
        variables.append(Variable("PATH", Action.PREPEND, _relative(tools / "bin", root)))
        variables.append(Variable("XLA_FLAGS", Action.OPTION, f"--xla_gpu_cuda_data_dir={_relative(tools, root)}"))
    if build.profile in (Profile.CUDA, Profile.WSL2) and build.requires.platform.startswith("linux"):
        # An image built on Linux may well be started under WSL2.
        recipe = replace(recipe, host_libraries=tuple(catalog.table("wsl2")["host_libraries"]))
    if build.profile is Profile.ROCM:
        recipe, more = _rocm(recipe, root, site, binaries)
        variables += more
    return replace(recipe, environment=(*recipe.environment, *variables))


def xla_tools(site: Path) -> Path | None:
    folder = site / "nvidia" / "cuda_nvcc"
    return folder if folder.is_dir() else None


def _relative(path: Path, root: Path) -> str:
    return Path(os.path.relpath(path, root)).as_posix()


def _libraries(folders: Iterable[Path], prefixes: tuple[str, ...]) -> dict[str, Path]:
    """By the name that they are opened under."""
    found: dict[str, Path] = {}
    for path in (path for folder in folders for path in sorted(folder.glob("lib*.so*"))):
        if path.name.startswith(prefixes) and ".alt." not in path.name and not path.is_symlink():
            found.setdefault(read_binary(path).soname or path.name, path)
    return found


def _link_cuda(recipe: Recipe, root: Path, site: Path, binaries: list[Path]) -> Recipe:
    libraries = _libraries([*sorted(site.glob("nvidia/*/lib")), root / "lib"], tuple(catalog.table("cuda")["wired"]))
    order = dependency_order(libraries, sorted(libraries))
    askers = [binary for binary in binaries if not binary.is_symlink()]
    folders = [_search_folder(binary, root) for binary in askers]
    for folder in dict.fromkeys(filter(None, folders)):
        folder.mkdir(parents=True, exist_ok=True)
        for name, path in libraries.items():
            if not os.path.lexists(folder / name):
                (folder / name).symlink_to(os.path.relpath(path, folder))
    # Loaded through the links, each library finds the others beside it.
    home = next(filter(None, folders), None)
    paths = tuple(_relative(home / name if home else libraries[name], root) for name in order)
    if all(folders):
        return replace(recipe, guarded=paths)
    return replace(recipe, preload=(*recipe.preload, *paths))  # a library with no RUNPATH can only be handed them


def _search_folder(binary: Path, root: Path) -> Path | None:
    """The first folder of the runtime that the binary searches, preferring one that exists."""
    inside = [entry for entry in read_binary(binary).runpath if Path(os.path.normpath(entry)).is_relative_to(root)]
    # A path that climbs out of a missing folder cannot be made to exist by creating its end.
    creatable = [entry for entry in inside if ".." not in entry.relative_to(binary.parent).as_posix().lstrip("./")]
    chosen = next((entry for entry in inside if entry.is_dir()), next(iter(creatable), None))
    return chosen and Path(os.path.normpath(chosen))


def _rocm(recipe: Recipe, root: Path, site: Path, binaries: list[Path]) -> tuple[Recipe, list[Variable]]:
    data = catalog.table("rocm")
    libraries = _libraries([site / folder for folder in data["library_folders"]], ("lib",))
    if not libraries:
        return recipe, [Variable("ROCM_PATH", Action.DEFAULT, "/opt/rocm")]
    # ROCm's libraries find their kernels relative to their own path, so they are loaded where they lie.
    wanted = {name for binary in binaries for name in read_binary(binary).needed}
    roots = [name for name in libraries if name in wanted or name.startswith(tuple(data["libraries"]))]
    return replace(
        recipe, preload=(*recipe.preload, *(_relative(libraries[n], root) for n in dependency_order(libraries, roots)))
    ), []


def unsupplied(binaries: list[Path], recipe: Recipe) -> list[str]:
    """What the binaries link to that neither the runtime nor every Linux has."""
    own = {binary.name for binary in binaries} | {path.rpartition("/")[2] for path in recipe.preload}
    missing = (
        name
        for read in map(read_binary, binaries)
        for name in read.needed
        if not name.startswith(_SYSTEM)
        and name not in own
        and not find_in((p for p in read.runpath if "rocm" not in p.parts[2:3]), name)
    )
    return sorted(set(missing))


def unreachable(names: Iterable[str], binaries: list[Path], recipe: Recipe, root: Path) -> list[str]:
    """Of the libraries that TensorFlow will open by name, those that would not resolve inside the runtime."""
    if recipe.dll_directories:
        return [name for name in names if not find_in((root / folder for folder in recipe.dll_directories), name)]
    handed = {path.rpartition("/")[2] for path in recipe.preload}
    searches = [read_binary(binary).runpath for binary in binaries if not binary.is_symlink()]
    real = os.path.realpath(root)

    def resolves(name: str) -> bool:
        hits = [find_in(runpath, name) for runpath in searches]
        return bool(hits) and all(hit and Path(os.path.realpath(hit)).is_relative_to(real) for hit in hits)

    return [name for name in names if name not in handed and not resolves(name)]
