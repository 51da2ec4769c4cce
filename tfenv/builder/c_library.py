"""Builds a runtime of kind libtensorflow: lib/ and include/, as in Google's archives."""

import os
import re
import shutil
from dataclasses import replace
from pathlib import Path

from tfenv.builder.fetch import fetch_conda, fetch_wheels
from tfenv.builder.python_home import package_folder, python_library
from tfenv.builder.wiring import wire
from tfenv.deployer.options import DeployOptions
from tfenv.errors import transfer_failed
from tfenv.profiles import catalog
from tfenv.profiles.model import Source
from tfenv.resolver.plan import Build
from tfenv.runtime.manifest import Action, Recipe, Variable
from tfenv.sources.unpack import link_or_copy
from tfenv.storage.copying import Staging
from tfenv.storage.lockfile import LockedRuntime
from tfenv.util.binaries import dependency_order, find_in, read_binary
from tfenv.util.parallel import together

_PUBLIC_HEADERS = (
    "c_api.h",
    "c_api_experimental.h",
    "eager/c_api.h",
    "eager/c_api_experimental.h",
    "eager/dlpack.h",
    "kernels.h",
    "ops.h",
    "env.h",
)
# Some wheels keep TSL's and XLA's headers only under other folders than the ones they are included by.
_HEADER_ROOTS = ("", "tensorflow", "tensorflow/compiler", "external/local_tsl", "external/local_xla")
_VC_RUNTIME = ("vcruntime", "msvcp", "concrt", "vcomp")


def build_c_library(locked: LockedRuntime, root: Path, options: DeployOptions, staging: Staging) -> Recipe:
    """Only the files that it needs are copied out of the staged packages."""
    build, lib = locked.build, root / "lib"
    prefix, wheels = staging.folder / "conda", staging.folder / "wheels"
    windows = build.requires.platform.startswith("win")
    together(
        lambda: fetch_wheels(locked, locked.from_source(Source.WHEEL), wheels, options),
        lambda: fetch_conda(locked, prefix, options),
    )
    if build.source is Source.CONDA:
        staging.copy_tree(prefix, root)
    lib.mkdir(exist_ok=True)
    main = _main_library(locked, root, options, staging)
    _add_names(main, build)
    preload = _take_from_conda(prefix, main, build, staging) if build.source is not Source.CONDA else []
    for folder in [wheels / "nvidia", *wheels.glob("_rocm_sdk*")]:
        if folder.is_dir():
            staging.copy_tree(folder, root / folder.name)
    recipe = Recipe(
        library="lib/tensorflow.dll" if windows else f"lib/{main.name}",
        preload=tuple(f"lib/{name}" for name in preload),
        dll_directories=("lib",) if windows else (),
        environment=(Variable("PATH", Action.PREPEND, "lib"),) if windows else (),
    )
    if not windows:
        _write_pkg_config(lib, locked.tensorflow, preload)
    recipe = wire(recipe, build, root, root, native_binaries(lib))
    return _guard_framework(recipe, main)


def native_binaries(lib: Path) -> list[Path]:
    paths = [*sorted(lib.glob("libtensorflow*.so*")), *lib.glob("_pywrap_tensorflow*.so")]
    return [path for path in paths if not path.is_symlink()]


def _main_library(locked: LockedRuntime, root: Path, options: DeployOptions, staging: Staging) -> Path:
    """Brings TensorFlow's own files into lib/ and returns the one that exports the C API."""
    build, lib, detail = locked.build, root / "lib", options.progress.detail
    names = [
        "tensorflow.dll",
        "libtensorflow.dll",
        "libtensorflow.so",
        "libtensorflow.dylib",
        "libtensorflow.so.2",
        "libtensorflow.so.1",
    ]
    if build.source is Source.WHEEL:
        names = _take_from_wheel(package_folder(staging.folder / "wheels"), root, staging)
    elif build.source is Source.ARCHIVE:
        from tfenv.sources.archives import install_archive

        install_archive(locked.from_source(Source.ARCHIVE)[0], options.network, root, detail)
    elif build.source is Source.NUGET:
        from tfenv.sources.nuget import install_nuget

        install_nuget(locked.from_source(Source.NUGET), build.requires.platform, options.network, root, detail)
    main = next((lib / name for name in names if (lib / name).is_file()), None)
    if main is None:
        title = f"the {build.source} package holds no TensorFlow library for {build.requires.platform}"
        raise transfer_failed(
            "library-not-in-package",
            title,
            "It is not laid out as expected.",
            "Choose another --source or --tensorflow.",
        )
    return lib / Path(os.path.realpath(main)).name


def _take_from_wheel(package: Path, root: Path, staging: Staging) -> list[str]:
    options = [package / name for name in catalog.table("libtensorflow")["wheel"]["libraries"]]
    main = next(filter(Path.is_file, options), None)
    if main is None:
        return []
    wanted = [main, *package.glob("libtensorflow_framework.*"), *package.glob("THIRD_PARTY_NOTICES*")]
    sources = {root / ("lib" if path.suffix != ".txt" else "") / path.name: path for path in wanted}
    for imports in main.parent.glob(f"{main.stem}*.lib"):
        sources[root / "lib" / "tensorflow.lib"] = imports
    staging.copy({os.fspath(target): os.fspath(source) for target, source in sources.items()})
    _take_headers(package / "include", root / "include")
    return [main.name]


def _take_headers(source: Path, target: Path) -> None:
    """The C API's headers and what they include, out of 300 MB of C++ ones."""
    queue = [f"tensorflow/c/{name}" for name in _PUBLIC_HEADERS]
    while queue:
        name = queue.pop()
        found = find_in((source / folder for folder in _HEADER_ROOTS), name) if ".." not in name else None
        if found and not (target / name).exists():
            queue += re.findall(r'^\s*#\s*include\s+"(\w[^"]*)"', found.read_text("utf-8", "replace"), re.MULTILINE)
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(found, target / name)


def _add_names(main: Path, build: Build) -> None:
    """TensorFlow.NET imports `tensorflow` and TensorFlowSharp `libtensorflow`; linkers want the SONAME too."""
    lib, system = main.parent, build.requires.platform.partition("-")[0]
    ending = {"win": "dll", "osx": "dylib", "linux": "so"}[system]
    names = {f"{name}.{ending}": main for name in ("tensorflow", "libtensorflow")}
    for path in sorted(lib.glob("libtensorflow*")) if system != "win" else ():
        # Some NuGet packages ship only the unversioned names, which the libraries do not ask each other for.
        names.setdefault(read_binary(path).soname or path.name, path)
        if path.name.startswith("libtensorflow_framework"):
            names.setdefault(f"libtensorflow_framework.{ending}", path)
    for name, path in names.items():
        if "/" not in name and not os.path.lexists(lib / name):
            link_or_copy(path, lib / name) if system == "win" else (lib / name).symlink_to(path.name)


def _take_from_conda(prefix: Path, main: Path, build: Build, staging: Staging) -> list[str]:
    """Copies in what the library needs of the conda packages. Returns what must be loaded before it."""
    patterns = ("Library/bin/*.dll", "*.dll", "lib/lib*.so*", "lib/lib*.dylib")
    available = {path.name: path for pattern in patterns for path in prefix.glob(pattern) if path.is_file()}
    python = python_library(prefix, build)
    if build.requires.platform.startswith("win"):
        # The system has the Universal CRT, and a second copy beside it would keep its own environment.
        available = {
            name: path for name, path in available.items() if not name.lower().startswith(("api-ms-", "ucrtbase"))
        }
        roots = [name for name in available if name.lower().startswith((*_VC_RUNTIME, "cu", "nv", "zlibwapi"))]
    else:
        available = {name: path for name, path in available.items() if not name.startswith(("libstdc++", "libgcc_s"))}
        roots = [name for name in available if name.startswith(tuple(catalog.table("cuda")["wired"]))]
    available[main.name] = main
    wanted = dependency_order(available, [main.name, *roots, *([python.name] if python else [])])
    real = {name: Path(os.path.realpath(available[name])) for name in wanted if name != main.name}
    staging.copy({os.fspath(main.parent / path.name): os.fspath(path) for path in real.values()})
    for name, path in real.items():
        if not os.path.lexists(main.parent / name):
            (main.parent / name).symlink_to(path.name)
    # On Windows the library names Python's DLL among its imports; elsewhere it only expects the symbols.
    return [python.name] if python and not build.requires.platform.startswith("win") else []


def _guard_framework(recipe: Recipe, main: Path) -> Recipe:
    """The framework library must be this runtime's own, even where the main one has no RUNPATH to find it by."""
    read = read_binary(main)
    names = tuple(
        f"lib/{name}" for name in read.needed if name.startswith("libtensorflow") and (main.parent / name).exists()
    )
    if any(os.path.normpath(entry) == str(main.parent) for entry in read.runpath):
        return replace(recipe, guarded=(*recipe.guarded, *names))
    return replace(recipe, preload=(*recipe.preload, *names))


def _write_pkg_config(lib: Path, version: str, preload: list[str]) -> None:
    flags = ["-ltensorflow", *(["-ltensorflow_framework"] if any(lib.glob("libtensorflow_framework.*")) else [])]
    if preload and preload[0].endswith(".so.1.0"):
        flags += ["-Wl,--no-as-needed", *(f"-l:{name}" for name in preload)]
    (lib / "pkgconfig").mkdir(exist_ok=True)
    (lib / "pkgconfig" / "tensorflow.pc").write_text(
        "prefix=${pcfiledir}/../..\n\n"
        f"Name: TensorFlow\nDescription: The TensorFlow C library\nVersion: {version}\n"
        f"Cflags: -I${{prefix}}/include\nLibs: -L${{prefix}}/lib {' '.join(flags)}\n"
    )
