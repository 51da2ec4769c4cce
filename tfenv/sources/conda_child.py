"""Runs rattler in a process of its own, which can be given its own proxy and certificates and can be killed.

Reads one JSON job from standard input and prints one JSON answer.
"""

import asyncio
import json
import os
import sys
from pathlib import Path
from typing import Any

import rattler
from rattler.exceptions import SolverError


def client(job: dict[str, Any]) -> rattler.Client:
    return rattler.Client.from_config(rattler.Config(), max_retries=job["retries"], timeout=job["timeout"])


async def solve(job: dict[str, Any]) -> object:
    source = rattler.SourceConfig(cache_action="force-cache-only" if job["offline"] else "cache-or-fetch")
    virtual = [
        rattler.GenericVirtualPackage(rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0"))
        for name, version in job["virtual"].items()
    ]
    records = await rattler.solve(
        [job["channel"]],
        job["specs"],
        gateway=rattler.Gateway(Path(job["cache"], "repodata"), source, client=client(job)),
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
    await rattler.install(
        records,
        job["prefix"],
        installed_packages=[],
        platform=rattler.Subdir(job["subdir"]),
        show_progress=False,
        client=client(job),
        alternative_target_prefix=job["written_prefix"],
        config=rattler.Config.from_toml(f"allow-hard-links = {str(job['link']).lower()}"),
        package_cache=rattler.PackageCache.from_layers([layer]),
    )
    return None


def main() -> None:
    job = json.load(sys.stdin)
    answer: dict[str, object]
    try:
        answer = {"result": asyncio.run({"solve": solve, "install": install}[job["do"]](job))}
    except Exception as problem:
        answer = {"error": str(problem) or repr(problem), "unsolvable": isinstance(problem, SolverError)}
    print(json.dumps(answer), flush=True)
    os._exit(0)  # rattler's threads can crash an orderly shutdown


if __name__ == "__main__":
    main()
