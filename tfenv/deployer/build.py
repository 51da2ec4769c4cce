"""Builds one runtime in the folder where it will stay."""

import contextlib
import os
import re
from dataclasses import replace
from pathlib import Path

from tfenv.deployer.bytecode import add_bytecode
from tfenv.deployer.c_library import build_c_library, native_binaries
from tfenv.deployer.embedder import add_embedder
from tfenv.deployer.folder import RUNTIME_LOCK
from tfenv.deployer.inventory import Hashes, Inventory, read_inventory, take_inventory, walk
from tfenv.deployer.lockfile import Lock, LockedRuntime
from tfenv.deployer.options import DeployOptions
from tfenv.deployer.python_home import build_python_home, package_folder, site_packages, tensorflow_binaries
from tfenv.deployer.slim import slim
from tfenv.deployer.wiring import unsupplied
from tfenv.findings import Finding, info
from tfenv.profiles.model import Kind, Profile
from tfenv.resolver.plan import Build
from tfenv.runtime.manifest import IN_USE, STATE, Recipe, Runtime, Verified

_LIBRARY = re.compile(r"\.(so(\.[0-9]+)*|dll|pyd|dylib)$")


def layout(root: Path, build: Build) -> tuple[Path, list[Path]]:
    """Where a runtime's wheels lie, and TensorFlow's own libraries."""
    if build.kind is Kind.PYTHON:
        site = site_packages(root, build)
        return site, tensorflow_binaries(package_folder(site))
    return root, native_binaries(root / "lib")


def build_runtime(
    lock: Lock, locked: LockedRuntime, root: Path, options: DeployOptions
) -> tuple[Runtime, list[Finding]]:
    build, findings = locked.build, []
    hashes: Hashes = {}
    (root / STATE).mkdir(parents=True)
    options.progress.step(f"Installing {build.label}")
    recipe = (build_python_home if build.kind is Kind.PYTHON else build_c_library)(locked, root, options, hashes)
    site, binaries = layout(root, build)
    if lock.slim:
        findings.append(
            info("slimmed", "--slim dropped what running a model never touches", evidence=slim(root, site, binaries))
        )
    if build.python and recipe.python_executable:
        options.progress.step("Compiling bytecode")
        add_bytecode(root, build, recipe.python_executable, options.network, hashes)
        add_embedder(root, recipe, build.requires.platform, build.python)
    elif not (root / "include/tensorflow/c/c_api.h").exists():
        fix = "To compile C, Go or Rust against it, deploy with --source archive, or a wheel of 2.3 or later."
        findings.append(
            info(
                "no-c-headers", f"this {build.source} package has no C headers", ".NET bindings do not need them.", fix
            )
        )
    Lock(schema=1, arguments=lock.arguments, slim=lock.slim, runtimes=(locked,)).write(root / RUNTIME_LOCK)
    (root / IN_USE).touch()
    options.progress.step("Recording every file's hash")
    _close_to_others(root)
    inventory = take_inventory(root, hashes)
    libraries = build.requires.libraries
    if build.profile is Profile.ROCM:
        linked = unsupplied(binaries, recipe)
        libraries = (*linked, *(name for name in libraries if not any(other.startswith(name) for other in linked)))
    runtime = Runtime(
        profile=build.profile,
        kind=build.kind,
        tensorflow=locked.tensorflow,
        python=build.python,
        source=build.source,
        binding=build.binding,
        slim=lock.slim,
        arguments=_without_profile(lock.arguments),
        path=f"runtimes/{root.name}",
        verified=Verified.NO,
        verification="It was not verified (--no-verify).",
        requires=replace(build.requires, glibc=locked.glibc, libraries=libraries),
        load=recipe,
        files=_watched(root, inventory, recipe),
    )
    return runtime, findings


def _close_to_others(root: Path) -> None:
    """Packages built on Windows mark their files as writable by everyone."""
    for _, entry in walk(root) if os.name != "nt" else ():
        if not entry.is_symlink() and (mode := entry.stat().st_mode) & 0o002:
            os.chmod(entry.path, mode & ~0o022)


def _without_profile(arguments: tuple[str, ...]) -> tuple[str, ...]:
    pairs = zip(("", *arguments), arguments, strict=False)
    return tuple(word for before, word in pairs if "--profile" not in (before, word) and word not in ("--cpu", "--gpu"))


def _watched(root: Path, inventory: Inventory, recipe: Recipe) -> dict[str, int]:
    """Every library, under each of its names, and the tools without which a GPU runtime fails late."""
    names = [
        name
        for name in inventory
        if _LIBRARY.search(name)
        or name == recipe.python_executable
        or name.endswith(("/ptxas", "/ptxas.exe", "libdevice.10.bc"))
    ]
    return {name: os.stat(root / name).st_size for name in names if os.path.isfile(root / name)}


def share_files(roots: list[Path]) -> None:
    """Hard-links the files that runtimes of one deployment have in common, where the file system can."""
    first: dict[tuple[str, str], Path] = {}
    for root in roots if roots[1:] else ():
        for name, content in (read_inventory(root) or {}).items():
            original = first.setdefault((name.rpartition("/")[2], content), root / name)
            if not original.is_relative_to(root) and not content.startswith(("->", "0 ")):
                draft = root / STATE / "link"
                with contextlib.suppress(OSError):
                    os.link(original, draft)
                    os.replace(draft, root / name)
