"""A Python environment: its interpreter, its packages and the TensorFlow that an import would find."""

import contextlib
import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement

from tfenv.diagnosis.inspectors.build_info import BuildInfo, read_build_info
from tfenv.diagnosis.inspectors.natives import platform_of
from tfenv.diagnosis.inspectors.packages import Package, normal, read_packages
from tfenv.diagnosis.knowledge import release_of
from tfenv.host.model import Target
from tfenv.host.system import probe_timeout
from tfenv.profiles import catalog
from tfenv.util import process
from tfenv.util.files import read_optional
from tfenv.util.versions import minor

PACKAGE_FOLDERS = ("tensorflow/", "tensorflow_core/")  # the second holds the code of 1.15 to 2.1
_INTERPRETERS = ("bin/python", "bin/python3", "Scripts/python.exe", "python.exe")
_SITES = ("lib/python*/site-packages", "lib/python*/dist-packages", "Lib/site-packages")
_NIGHTLIES = ("tf-nightly", "tf-nightly-cpu", "tf-nightly-gpu", "intel-tensorflow")


@dataclass(frozen=True, kw_only=True)
class Environment:
    prefix: Path
    python: Path | None
    version: str | None
    platform: str  # of the interpreter, which may be a 32-bit one on a 64-bit machine
    sites: tuple[Path, ...]
    environ: Mapping[str, str]
    user_base: str | None = None
    managed: bool = False  # the system keeps it for its own packages, and installers refuse it
    failure: process.Outcome | None = None  # of starting the interpreter

    @cached_property
    def packages(self) -> dict[str, Package]:
        return read_packages(self.sites)

    @cached_property
    def family(self) -> list[Package]:
        """Every distribution of TensorFlow itself, empty shims too."""
        return [p for p in self.packages.values() if p.name in catalog.distributions() or p.name in _NIGHTLIES]

    @cached_property
    def owners(self) -> list[Package]:
        """Those that put files into the package folder, in the first site folder that has any."""
        real = [package for package in self.family if not self._is_shim(package)]
        return [package for package in real if package.site == real[0].site]

    @property
    def tensorflow(self) -> Package | None:
        """The last one installed, whose files are the ones on disk."""
        return next(iter(self.owners or self.family), None)

    @property
    def release(self) -> str | None:
        return release_of(self.tensorflow.version) if self.tensorflow else None

    @property
    def folder(self) -> Path | None:
        if not self.tensorflow:
            return None
        folders = [self.tensorflow.site / name for name in reversed(PACKAGE_FOLDERS)]
        return next((folder for folder in folders if (folder / "python").is_dir()), folders[-1])

    @cached_property
    def build(self) -> BuildInfo:
        return read_build_info(self.folder) if self.folder else BuildInfo()

    def needs(self, package: Package, extra: str = "") -> dict[str, Requirement]:
        """What the package requires on this Python."""
        windows, mac = self.platform.startswith("win"), self.platform.startswith("osx")
        machines = ("AMD64", "ARM64") if windows else ("x86_64", "arm64" if mac else "aarch64")
        markers = {
            "extra": extra,
            "sys_platform": "win32" if windows else "darwin" if mac else "linux",
            "platform_system": "Windows" if windows else "Darwin" if mac else "Linux",
            "platform_machine": machines[self.platform.endswith("arm64")],
        }
        if self.version:
            markers |= {"python_version": minor(self.version), "python_full_version": self.version}
        found = {}
        for requirement in package.requirements:
            with contextlib.suppress(ValueError):  # old wheels hold markers that no longer compare
                if not requirement.marker or requirement.marker.evaluate(markers):
                    found[normal(requirement.name)] = requirement
        return found

    def _is_shim(self, package: Package) -> bool:
        if not any(name in catalog.distributions() for name in self.needs(package)):
            return False
        return not any(name.startswith(PACKAGE_FOLDERS) for name in package.files or ())


def interpreter_in(prefix: Path) -> Path | None:
    return next((prefix / name for name in _INTERPRETERS if os.path.lexists(prefix / name)), None)


def sites_in(prefix: Path) -> tuple[Path, ...]:
    if prefix.name in ("site-packages", "dist-packages"):
        return (prefix,)
    # conda links lib/python3.1 to lib/python3.12.
    return tuple(path for pattern in _SITES for path in sorted(prefix.glob(pattern)) if not path.parent.is_symlink())


def read_environment(path: Path, host: Target, environ: Mapping[str, str]) -> Environment:
    """`path` is an interpreter or its folder. One that cannot run here is known by its layout alone."""
    python = interpreter_in(path) if path.is_dir() else path
    prefix = path if path.is_dir() else path.parent.parent if path.parent.name in ("bin", "Scripts") else path.parent
    sites = sites_in(prefix)
    built_for = platform_of(python) if python else None
    env = Environment(
        prefix=prefix,
        python=python,
        version=_version_on_disk(prefix, sites),
        platform=built_for if built_for in ("win-x86", "linux-x86") else host.platform,
        sites=sites,
        environ=environ,
    )
    if not python or (python.suffix == ".exe" and os.name != "nt"):
        return env
    script = Path(__file__).with_name("describe.py")
    outcome = process.run([python, "-B", script], timeout=probe_timeout(), env=environ)
    facts = reported(outcome)
    if "path" not in facts:
        return replace(env, failure=outcome)
    system = host.platform.rpartition("-")[0]
    emulated = host.platform == "osx-arm64" and facts["platform"].startswith("macosx") and "x86_64" in facts["platform"]
    return replace(
        env,
        prefix=Path(facts["prefix"]),
        python=Path(facts["executable"] or python),
        version=facts["version"],
        platform=f"{system}-x86" if facts["bits"] == 32 else "osx-x64" if emulated else host.platform,
        sites=tuple(Path(entry) for entry in facts["path"] if os.path.isdir(entry)),
        user_base=facts["user_base"],
        managed=facts["managed"],
    )


def reported(outcome: process.Outcome) -> dict[str, Any]:
    """What a script of ours said, among whatever else was printed."""
    facts: dict[str, Any] = {}
    for line in outcome.stdout.splitlines():
        if line.startswith("tfenv:"):
            with contextlib.suppress(ValueError, TypeError):
                facts |= json.loads(line[6:])
    return facts


def _version_on_disk(prefix: Path, sites: tuple[Path, ...]) -> str | None:
    stated = re.search(r"^version(?:_info)? *= *(\d+\.\d+(\.\d+)?)", read_optional(prefix / "pyvenv.cfg") or "", re.M)
    names = [*(site.parent.name for site in sites), *(path.stem for path in prefix.glob("python3?*.dll"))]
    named = next(filter(None, (re.fullmatch(r"python(\d)\.?(\d+)", name) for name in names)), None)
    return stated[1] if stated else named and f"{named[1]}.{named[2]}"
