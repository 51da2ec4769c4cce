"""Builds a runtime of kind python: a real Python home that can be moved."""

import os
import re
import shutil
import threading
from dataclasses import replace
from pathlib import Path

from tfenv.builder.bytecode import Compiler
from tfenv.builder.fetch import fetch_conda, fetch_wheels
from tfenv.builder.wiring import wire
from tfenv.deployer.options import DeployOptions
from tfenv.profiles.model import Source
from tfenv.resolver.plan import Build
from tfenv.runtime import load_recipe as follow
from tfenv.runtime.manifest import STATE, Action, Recipe, Variable
from tfenv.sources.conda import WRITTEN_PREFIX
from tfenv.sources.model import LockedFile
from tfenv.storage.copying import Staging
from tfenv.storage.lockfile import LockedRuntime
from tfenv.util.files import to_json
from tfenv.util.parallel import interruptible, together
from tfenv.util.records import dump

# sh reads the second line as a command, and Python as the start of a string.
_SCRIPT_HEADER = b"""#!/bin/sh
'''exec' "$(dirname -- "$(realpath -- "$0")")/python" "$0" "$@"
' '''
"""
_OLD_HEADER = re.compile(rb"#![^\n]*python[^\n]*\n|#!/bin/sh\n'''exec' [^\n]*python[^\n]*\n(?:' '''\n)?")
_SYSCONFIG_PATCH = f"""

# Added by tfenv: the paths above follow the runtime wherever it is.
import sys as _sys
build_time_vars = {{
    _k: _v.replace({WRITTEN_PREFIX!r}, _sys.base_prefix) if isinstance(_v, str) else _v
    for _k, _v in build_time_vars.items()
}}
"""


def site_packages(root: Path, build: Build) -> Path:
    windows = build.requires.platform.startswith("win")
    return root / ("Lib/site-packages" if windows else f"lib/python{build.wheel_python}/site-packages")


def package_folder(site: Path) -> Path:
    """Up to 2.1, `tensorflow` is a stub for `tensorflow_core`."""
    return site / "tensorflow_core" if (site / "tensorflow_core").is_dir() else site / "tensorflow"


def python_library(prefix: Path, build: Build) -> Path | None:
    version = build.wheel_python
    patterns = (
        f"python{version.replace('.', '')}.dll",
        f"lib/libpython{version}*.so.1.0",
        f"lib/libpython{version}*.dylib",
    )
    return next((path for pattern in patterns for path in sorted(prefix.glob(pattern))), None)


def python_executable(build: Build) -> str:
    return "python.exe" if build.requires.platform.startswith("win") else f"bin/python{build.python}"


def _install(locked: LockedRuntime, root: Path, options: DeployOptions, staging: Staging, compiler: Compiler) -> Path:
    """Puts Python in place, and the wheels in the folder that is returned.

    TensorFlow's wheel is fetched on its own, so that the rest is copied and compiled while it arrives.
    """
    wheels, python_runs = locked.from_source(Source.WHEEL), threading.Event()

    def compile_early(folder: Path, shipped: Path | None = None) -> None:
        if compiler.native:
            with interruptible(python_runs.set):
                python_runs.wait()
            compiler.add(folder, shipped)

    def python() -> None:
        fetch_conda(locked, staging.folder / "conda", options)
        staging.copy_tree(staging.folder / "conda", root)
        python_runs.set()
        library = site_packages(Path(), locked.build).parent
        compile_early(root / library, staging.folder / "conda" / library)

    def group(name: str, files: list[LockedFile]) -> None:
        target = root / STATE / name

        def take(folder: Path) -> dict[str, str]:
            if target.exists():
                shutil.rmtree(target)
            return staging.copy_tree(folder, target, lambda: compile_early(target))

        fetch_wheels(locked, files, staging.folder / name, options, take)

    own = [file for file in wheels if file.name == locked.build.distribution]
    together(lambda: group("own", own), python, lambda: group("wheels", [file for file in wheels if file not in own]))
    merge(root / STATE / "own", root / STATE / "wheels")
    return root / STATE / "wheels"


def build_python_home(
    locked: LockedRuntime, root: Path, options: DeployOptions, staging: Staging, compiler: Compiler
) -> Recipe:
    build, staged = locked.build, _install(locked, root, options, staging, compiler)
    windows, site = build.requires.platform.startswith("win"), site_packages(root, build)
    if windows:
        _windows_scripts(staged, root / "Scripts")
    else:
        _posix_scripts(staged, root / "bin")
        for data in site.parent.glob("_sysconfigdata*.py"):
            data.write_text(data.read_text(encoding="utf-8") + _SYSCONFIG_PATCH, encoding="utf-8")
    for record in staged.glob("*.dist-info/direct_url.json"):  # it holds the wheel's address
        record.unlink()
    merge(staged, site)
    library = python_library(root, build)
    folders = (".", "Library/bin", "Scripts") if windows else ("bin",)
    recipe = Recipe(
        python_home=".",
        python_executable=python_executable(build),
        python_library=library.relative_to(root).as_posix() if library else None,
        dll_directories=tuple(folder for folder in folders[:2] if windows and (root / folder).is_dir()),
        environment=(
            Variable("PYTHONHOME", Action.UNSET),
            Variable("PYTHONNOUSERSITE", Action.SET, "1"),
            *(Variable("PATH", Action.PREPEND, folder) for folder in reversed(folders)),
        ),
    )
    recipe = wire(recipe, build, root, site, tensorflow_binaries(package_folder(site)))
    _add_start_hook(root, site, recipe)
    return recipe


def tensorflow_binaries(package: Path) -> list[Path]:
    """The libraries that open CUDA or ROCm."""
    return [*sorted(package.glob("libtensorflow*.so*")), *sorted(package.glob("python/*_pywrap_tensorflow_*.so"))]


def merge(source: Path, target: Path) -> None:
    """Moves a tree over another."""
    if not (source.is_dir() and target.is_dir()):
        target.parent.mkdir(parents=True, exist_ok=True)
        os.replace(source, target)
        return
    for child in list(source.iterdir()):
        merge(child, target / child.name)
    source.rmdir()


def _posix_scripts(staged: Path, folder: Path) -> None:
    # This folder goes first on PATH, where conda's own openssl, clear and the like would displace the system's.
    for path in list(folder.iterdir()):
        if not path.name.startswith("python") and not _is_python_script(path):
            path.unlink()
    (folder / "python3.1").unlink(missing_ok=True)  # a link that conda keeps for its own older versions
    if (staged / "bin").is_dir():
        merge(staged / "bin", folder)
    for path in filter(_is_python_script, list(folder.iterdir())):
        if not path.is_symlink():
            text = path.read_bytes()
            path.write_bytes(_SCRIPT_HEADER + _OLD_HEADER.sub(b"", text, count=1))


def _is_python_script(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return _OLD_HEADER.match(file.read(8192)) is not None


def _windows_scripts(staged: Path, folder: Path) -> None:
    """uv's launchers hold the path of tfenv's own Python, so each entry point gets a batch file instead."""
    from importlib.metadata import distributions

    shutil.rmtree(staged / "bin", ignore_errors=True)
    folder.mkdir(exist_ok=True)
    for distribution in distributions(path=[os.fspath(staged)]):
        for entry in distribution.entry_points.select(group="console_scripts"):
            target = re.fullmatch(r"([\w.]+)\s*:\s*([\w.]+)(\s*\[.*\])?", entry.value)
            if target and re.fullmatch(r"\w[\w.-]*", entry.name):
                code = f"import sys, {target[1]} as m; sys.argv[0] = '{entry.name}'; sys.exit(m.{target[2]}())"
                (folder / f"{entry.name}.cmd").write_bytes(f'@"%~dp0..\\python.exe" -c "{code}" %*\r\n'.encode())


def _add_start_hook(root: Path, site: Path, recipe: Recipe) -> None:
    shutil.copyfile(follow.__file__, site / "_tfenv_follow.py")
    (site / "_tfenv.pth").write_text("import _tfenv_follow; _tfenv_follow.start_python()\n")
    own = replace(recipe, environment=tuple(v for v in recipe.environment if v.action is not Action.UNSET))
    (root / STATE / "recipe.json").write_text(to_json(dump(own)), encoding="ascii")
