"""tfenv.lock: every file by name and SHA-256, with no address, so that it survives a change of mirror."""

import os
from dataclasses import dataclass, field, replace
from pathlib import Path

from tfenv.host.platforms import DEPLOYABLE
from tfenv.profiles.model import Kind, Source
from tfenv.resolver.plan import Build
from tfenv.runtime.request import FolderRequest
from tfenv.runtime.stored_request import recover_build
from tfenv.sources.model import LockedFile
from tfenv.storage.identity import runtime_digest
from tfenv.util.files import VARIABLE_NAME, JsonFile, to_json, write_atomic
from tfenv.util.records import dump
from tfenv.util.versions import DOTTED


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
        for file in self.from_source(Source.WHEEL):
            if file.name == self.build.distribution:
                found = ".".join(file.version.partition("+")[0].split(".")[:3])
                if not self.build.tensorflow.startswith(found):
                    return found
        return self.build.tensorflow

    @property
    def digest(self) -> str:
        """Names what a runtime is built from, whatever reasons led to it."""
        return runtime_digest(self.build, (file.sha256 for file in self.files))


@dataclass(frozen=True, kw_only=True)
class Lock:
    schema: int
    # Format 1 keeps these three parts of the request under keys of their own.
    arguments: tuple[str, ...] = ()  # the flags that chose the builds
    env: dict[str, str] = field(default_factory=dict, metadata=VARIABLE_NAME)
    slim: bool = False
    request: FolderRequest | None = None  # None as first released
    runtimes: tuple[LockedRuntime, ...]

    @staticmethod
    def of(request: FolderRequest, runtimes: tuple[LockedRuntime, ...]) -> "Lock":
        return Lock(
            schema=1,
            arguments=tuple(request.build.arguments()),
            env=request.env,
            slim=request.slim,
            request=request.for_storage(),
            runtimes=runtimes,
        )

    def folder_request(self) -> FolderRequest:
        """All that was asked for when the lock was written."""
        if self.request:
            return replace(self.request, env=self.env, slim=self.slim)
        build = self.runtimes[0].build
        recovered = recover_build(self.arguments, build.distribution, build.packages.wheels, build.packages.wheel_files)
        return FolderRequest(build=recovered, env=self.env, slim=self.slim)

    def write(self, path: str | os.PathLike[str]) -> None:
        write_atomic(Path(path), to_json(dump(self)))

    @staticmethod
    def read(path: str | os.PathLike[str]) -> "Lock":
        fix = "Restore it from a copy, or write a new one with `tfenv lock`."
        file = JsonFile(Path(path), "lock file", "lock-damaged", fix)
        lock = file.to_record(Lock, file.read(), "lock-too-new")
        if not lock.runtimes or not all(map(_is_complete, lock.runtimes)):
            raise file.damaged("It lacks a runtime, or the files of one.")
        return lock


def _is_complete(runtime: LockedRuntime) -> bool:
    build = runtime.build
    if build.requires.platform not in DEPLOYABLE or not runtime.from_source(build.source):
        return False
    if build.kind is Kind.PYTHON:
        return bool(build.python) and any(file.name == "python" for file in runtime.from_source(Source.CONDA))
    return True
