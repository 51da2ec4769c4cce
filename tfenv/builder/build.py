"""Builds one runtime in the folder where it will stay."""

import contextlib
import os
import re
import shutil
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from tfenv.builder.bytecode import Compiler
from tfenv.builder.c_library import build_c_library, native_binaries
from tfenv.builder.host_program import add_embedder
from tfenv.builder.python_home import (
    build_python_home,
    package_folder,
    python_executable,
    site_packages,
    tensorflow_binaries,
)
from tfenv.builder.slim import slim
from tfenv.builder.wiring import unsupplied
from tfenv.deployer.options import DeployOptions
from tfenv.findings import Finding, info
from tfenv.profiles.model import Kind, Profile
from tfenv.resolver.plan import Build
from tfenv.runtime.manifest import IN_USE, STATE, Recipe, Runtime, Verified
from tfenv.storage.copying import Staging
from tfenv.storage.folder import RUNTIME_LOCK
from tfenv.storage.inventory import Inventory, take_inventory, write_inventory
from tfenv.storage.lockfile import Lock, LockedRuntime
from tfenv.storage.store import Outcome, Store
from tfenv.util.files import sha256_of

_LIBRARY = re.compile(r"\.(so(\.[0-9]+)*|dll|pyd|dylib)$")


def layout(root: Path, build: Build) -> tuple[Path, list[Path]]:
    """Where a runtime's wheels lie, and TensorFlow's own libraries."""
    if build.kind is Kind.PYTHON:
        site = site_packages(root, build)
        return site, tensorflow_binaries(package_folder(site))
    return root, native_binaries(root / "lib")


@dataclass(frozen=True)
class Built:
    runtime: Runtime  # not yet verified
    findings: tuple[Finding, ...]
    inventory: Inventory  # every file was hashed just now
    keep: Callable[[], None] | None  # stores it in the cache; None if it came from there


def build_runtime(lock: Lock, locked: LockedRuntime, root: Path, options: DeployOptions, stage: Path) -> Built:
    """`stage` is an unused folder in the cache's scratch space, which must last until `keep` has run."""
    store, key, keep = Store(), [locked.digest, lock.slim], None
    root.mkdir(parents=True)
    announce = partial(options.progress.step, f"Installing {locked.build.label} from an earlier build in the cache")
    if restored := None if options.rebuild else store.restore(key, root, announce):
        outcome, inventory = restored
    else:
        options.progress.step(f"Installing {locked.build.label}")
        staging, build = Staging(stage), locked.build
        python = root / python_executable(build)
        compiler = Compiler(python, build, options.network, staging.hashes) if build.kind is Kind.PYTHON else None
        outcome = _assemble(locked, lock.slim, root, options, staging, compiler)
        options.progress.step("Recording every file's hash")
        inventory = take_inventory(root, staging.hashes)

        def keep() -> None:
            store.keep(key, root, outcome, inventory, staging.origins)
            if compiler:
                compiler.remember(inventory)
            shutil.rmtree(stage, ignore_errors=True)

    own_lock = root / RUNTIME_LOCK
    Lock(schema=1, arguments=lock.arguments, slim=lock.slim, runtimes=(locked,)).write(own_lock)
    (root / IN_USE).touch()
    write_inventory(root, inventory | {RUNTIME_LOCK: f"{own_lock.stat().st_size} {sha256_of(own_lock)}"})
    return Built(_describe(lock, locked, root, outcome.recipe, inventory), outcome.findings, inventory, keep)


def _assemble(
    locked: LockedRuntime,
    slimmed: bool,
    root: Path,
    options: DeployOptions,
    staging: Staging,
    compiler: Compiler | None,
) -> Outcome:
    build, findings = locked.build, []
    (root / STATE).mkdir()
    if compiler:
        recipe = build_python_home(locked, root, options, staging, compiler)
    else:
        recipe = build_c_library(locked, root, options, staging)
    if slimmed:
        dropped = slim(root, *layout(root, build))
        findings.append(info("slimmed", "--slim dropped what running a model never touches", evidence=dropped))
    if compiler:
        options.progress.step("Compiling bytecode")
        compiler.add(root)
        add_embedder(root, recipe, build.requires.platform, build.wheel_python)
    elif not (root / "include/tensorflow/c/c_api.h").exists():
        fix = "To compile C, Go or Rust against it, deploy with --source archive, or a wheel of 2.3 or later."
        title = f"this {build.source} package has no C headers"
        findings.append(info("no-c-headers", title, ".NET bindings do not need them.", fix))
    return Outcome(recipe, tuple(findings))


def _describe(lock: Lock, locked: LockedRuntime, root: Path, recipe: Recipe, inventory: Inventory) -> Runtime:
    build = locked.build
    libraries = build.requires.libraries
    if build.profile is Profile.ROCM:
        linked = unsupplied(layout(root, build)[1], recipe)
        libraries = (*linked, *(name for name in libraries if not any(other.startswith(name) for other in linked)))
    return Runtime(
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


def share_files(inventories: dict[Path, Inventory]) -> None:
    """Hard-links the files that runtimes of one deployment have in common, where the file system can."""
    first: dict[tuple[str, str], Path] = {}
    for root, inventory in inventories.items() if len(inventories) > 1 else ():
        for name, content in inventory.items():
            original = first.setdefault((name.rpartition("/")[2], content), root / name)
            if not original.is_relative_to(root) and not content.startswith(("->", "0 ")):
                draft = root / STATE / "link"
                with contextlib.suppress(OSError):
                    os.link(original, draft)
                    os.replace(draft, root / name)
