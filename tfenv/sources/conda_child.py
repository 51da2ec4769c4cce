"""Runs rattler in a process of its own, which can be given its own proxy and certificates and can be killed.

Reads one JSON job from standard input and prints one JSON answer.
"""

import asyncio
import json
import os
import sys
import threading
import time
from pathlib import Path
from typing import Any, NoReturn

import rattler
from rattler.exceptions import SolverError


def answer(**content: object) -> NoReturn:
    print(json.dumps(content), flush=True)
    os._exit(0)  # rattler's threads can crash an orderly shutdown


def client(job: dict[str, Any], timeout: int | None) -> rattler.Client:
    return rattler.Client.from_config(rattler.Config(), max_retries=job["retries"], timeout=timeout)


class Watch(rattler.InstallerReporter):
    """Notices a stalled download. rattler's own time limit is for the whole transfer, and would end a slow one."""

    def __init__(self, files: list[dict[str, Any]]) -> None:
        self.files = {file["name"]: file for file in files}
        self.operations: dict[int, dict[str, Any]] = {}
        self.active: set[int] = set()
        self.heard = time.monotonic()

    def on_populate_cache_start(self, operation: int, package_name: str) -> int:
        self.operations[operation] = self.files[package_name]
        return operation

    def on_download_start(self, cache_entry: int) -> int:
        self.active.add(cache_entry)
        self.heard = time.monotonic()
        file = self.operations[cache_entry]
        if (file["size"] or 0) > 10e6:
            print(f"Downloading {file['name']} ({file['size'] >> 20}MiB)", file=sys.stderr, flush=True)
        return cache_entry

    def on_download_progress(self, download_idx: int, progress: int, total: int | None) -> None:
        self.heard = time.monotonic()
        if total is not None and progress >= total:  # what follows is unpacking, which can be silent for long
            self.active.discard(download_idx)

    def on_download_completed(self, download_idx: int) -> None:
        self.active.discard(download_idx)

    def guard(self, patience: int) -> None:
        while True:
            time.sleep(0.2)
            if (waiting := list(self.active)) and time.monotonic() - self.heard > patience:
                answer(error=f"{self.operations[waiting[0]]['file']}: timed out, nothing came for {patience} s")


async def solve(job: dict[str, Any]) -> object:
    source = rattler.SourceConfig(cache_action="force-cache-only" if job["offline"] else "cache-or-fetch")
    virtual = [
        rattler.GenericVirtualPackage(rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0"))
        for name, version in job["virtual"].items()
    ]
    records = await rattler.solve(
        [job["channel"]],
        job["specs"],
        gateway=rattler.Gateway(
            Path(job["cache"], "repodata"), source, None, job["connections"], client(job, 10 * job["timeout"])
        ),
        platforms=[job["subdir"], "noarch"],
        virtual_packages=virtual,
        constraints=job["constraints"],
    )
    return [json.loads(record.to_json()) for record in records]


async def install(job: dict[str, Any]) -> object:
    base = rattler.Channel(job["channel"]).base_url.rstrip("/")
    records = []
    for file in job["files"]:
        subdir, _, name = file["file"].partition("/")
        record = rattler.PackageRecord(
            file["name"],
            file["version"],
            rattler.BuildString(name.removesuffix(".conda").removesuffix(".tar.bz2").rpartition("-")[2]),
            0,
            subdir,
            noarch="python" if file["noarch_python"] else None,
            sha256=bytes.fromhex(file["sha256"]),
            size=file["size"],
        )
        records.append(rattler.RepoDataRecord(record, name, f"{base}/{file['file']}", base))
    layer = rattler.PackageCacheLayer(Path(job["cache"], "packages")).with_validation_mode(
        rattler.ValidationMode.full()
    )
    watch = Watch(job["files"])  # type: ignore[abstract]  # the other callbacks keep their empty defaults
    threading.Thread(target=watch.guard, args=(job["timeout"],), daemon=True).start()
    await rattler.install(
        records,
        job["prefix"],
        installed_packages=[],
        platform=rattler.Subdir(job["subdir"]),
        show_progress=False,
        client=client(job, None),
        reporter=watch,
        alternative_target_prefix=job["written_prefix"],
        config=rattler.Config.from_toml(
            f"allow-hard-links = {str(job['link']).lower()}\nconcurrency.downloads = {job['connections']}"
        ),
        package_cache=rattler.PackageCache.from_layers([layer]),
    )
    return None


def main() -> None:
    job = json.load(sys.stdin)
    try:
        answer(result=asyncio.run({"solve": solve, "install": install}[job["do"]](job)))
    except Exception as problem:
        answer(error=str(problem) or repr(problem), unsolvable=isinstance(problem, SolverError))


if __name__ == "__main__":
    main()
