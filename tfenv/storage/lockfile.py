"""tfenv.lock: every file by name and SHA-256, with no address, so that it survives a change of mirror."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from tfenv.profiles.model import Kind, Source
from tfenv.resolver.plan import Build
from tfenv.runtime.manifest import VARIABLE_NAME
from tfenv.sources.model import LockedFile
from tfenv.util.files import damaged, digest_of, read_json, to_json, to_record, write_atomic
from tfenv.util.records import dump
from tfenv.util.versions import DOTTED

_DEPLOYABLE = ("linux-x64", "linux-arm64", "win-x64", "osx-x64", "osx-arm64")


@dataclass(frozen=True, kw_only=True)
class LockedRuntime:
    build: Build
    glibc: str | None = field(default=None, metadata=DOTTED)  # the highest floor among the files
    files: tuple[LockedFile, ...]

    def from_source(self, source: Source) -> list[LockedFile]:
        return [file for file in self.files if file.source is source]

    @property
    def tensorflow(self) -> str:
        """The version that was found, which for AMD's listings and unlisted releases only the lock knows."""
        wheels = [file for file in self.from_source(Source.WHEEL) if file.name == self.build.distribution]
        found = wheels[0].version.partition("+")[0].split(".")[:3] if wheels else []
        return self.build.tensorflow if self.build.tensorflow.startswith(".".join(found)) else ".".join(found)

    @property
    def digest(self) -> str:
        """Names what a runtime is built from, whatever reasons led to it."""
        build = {key: value for key, value in dump(self.build).items() if key != "reasons"}
        return digest_of([build, [file.sha256 for file in self.files]])


@dataclass(frozen=True, kw_only=True)
class Lock:
    schema: int
    arguments: tuple[str, ...] = ()  # the flags that chose the builds
    env: dict[str, str] = field(default_factory=dict, metadata=VARIABLE_NAME)
    slim: bool = False
    runtimes: tuple[LockedRuntime, ...]

    def write(self, path: str | os.PathLike[str]) -> None:
        write_atomic(Path(path), to_json(dump(self)))

    @staticmethod
    def read(path: str | os.PathLike[str]) -> "Lock":
        file, fix = Path(path), "Restore it from a copy, or write a new one with `tfenv lock`."
        lock = to_record(Lock, read_json(file, "lock file", fix), file, "lock file", fix)
        if not lock.runtimes or not all(map(_complete, lock.runtimes)):
            raise damaged(file, "lock file", "It lacks a runtime, or the files of one.", fix)
        return lock


def _complete(runtime: LockedRuntime) -> bool:
    build = runtime.build
    has_python = any(file.name == "python" for file in runtime.from_source(Source.CONDA)) and build.python
    return build.requires.platform in _DEPLOYABLE and bool(
        runtime.from_source(build.source) and (has_python or build.kind is not Kind.PYTHON)
    )
