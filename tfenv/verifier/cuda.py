"""Checks a CUDA runtime's libraries and tools. With no driver TensorFlow tries none of them, so this does."""

import os
from collections.abc import Iterable
from pathlib import Path

from tfenv.profiles import catalog
from tfenv.resolver.plan import Build
from tfenv.runtime.manifest import Recipe
from tfenv.storage import layout
from tfenv.util.binaries import find_in, read_binary

_XLA_TOOLS = ("bin/ptxas*", "nvvm/libdevice/libdevice.10.bc")


def is_cuda_library(path: str) -> bool:
    return os.path.basename(path).startswith(catalog.cuda().wired)


def missing_files(root: Path, recipe: Recipe, build: Build) -> list[str]:
    """The libraries and tools that TensorFlow would not find inside the runtime."""
    if not build.cuda:
        return []
    tools = layout.xla_tools(root, build)
    missing = [name for name in build.cuda.libraries if not _resolves(name, root, recipe, build)]
    return missing + [pattern for pattern in _XLA_TOOLS if not any(tools.glob(pattern))]


def _resolves(name: str, root: Path, recipe: Recipe, build: Build) -> bool:
    """Follows TensorFlow's search for a library that it opens by name."""
    if recipe.dll_directories:
        return find_in((root / folder for folder in recipe.dll_directories), name) is not None
    if name in map(os.path.basename, recipe.preload):
        return True
    hits = [find_in(read_binary(binary).runpath, name) for binary in layout.tensorflow_binaries(root, build)]
    return bool(hits) and all(hit and _lies_in(root, hit) for hit in hits)


def _lies_in(root: Path, path: str | Path) -> bool:
    return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(root))


def libraries_to_load(root: Path, recipe: Recipe, build: Build) -> list[str]:
    """The runtime's CUDA libraries that can be loaded without a driver."""
    if not build.cuda:
        return []
    if recipe.dll_directories:
        paths = [root / folder / name for folder in recipe.dll_directories for name in build.cuda.libraries]
        return [str(path) for path in paths if path.exists()]
    paths = [root / path for path in (*recipe.preload, *recipe.guarded) if is_cuda_library(path)]
    return [str(path) for path in paths if "libcuda.so.1" not in read_binary(path).needed]


def foreign_libraries(root: Path, mapped: Iterable[str]) -> list[str]:
    """Of the libraries that a process had loaded, CUDA's that are not the runtime's own."""
    real = os.path.realpath(root)
    return [path for path in mapped if is_cuda_library(path) and not Path(path).is_relative_to(real)]
