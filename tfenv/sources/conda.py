"""CPython, old CUDA and the VC++ runtime, from conda-forge through rattler."""

import json
import os
import re
import shutil
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tfenv.errors import Exit, TfenvError
from tfenv.findings import error
from tfenv.profiles.model import Source
from tfenv.sources import cache
from tfenv.sources.model import Detail, LockedFile, download_failed, hash_mismatch, only_downloads
from tfenv.sources.network import CONNECTIONS, Network, child_environment, conda_channel, retries, timeout
from tfenv.util import process
from tfenv.util.records import dump
from tfenv.util.redaction import redact
from tfenv.util.versions import numbers

# Packages have their install path written into them. Every runtime gets this one, which does not exist, so that a
# moved runtime is no different from one that stayed.
WRITTEN_PREFIX = "/opt/tfenv-runtime"
_SUBDIRS = {
    "linux-x64": "linux-64",
    "linux-arm64": "linux-aarch64",
    "win-x64": "win-64",
    "osx-x64": "osx-64",
    "osx-arm64": "osx-arm64",
}


@dataclass(frozen=True)
class Solution:
    files: list[LockedFile]
    python_packages: dict[str, str]  # name: version, of those that land in site-packages
    glibc: str | None


def solve_conda(
    specs: Sequence[str], constraints: Sequence[str], platform: str, glibc: str | None, network: Network
) -> Solution:
    virtual = {
        "linux": {"__unix": "0", "__linux": "4.18", "__glibc": glibc or "2.17"},
        "osx": {"__unix": "0", "__osx": "12.0"},
        "win": {"__win": "10"},
    }[platform.partition("-")[0]]
    # The toolkits ask for a driver, which is not needed to unpack them.
    job = {"do": "solve", "specs": list(specs), "constraints": list(constraints), "virtual": virtual | {"__cuda": "99"}}
    records = sorted(_ask(job, platform, network), key=lambda record: record["name"])
    if unhashed := [record["fn"] for record in records if not record.get("sha256")]:
        raise download_failed(unhashed[0], ["The channel lists it without a SHA-256."], network, "--channel")
    files = [
        LockedFile(
            source=Source.CONDA,
            name=record["name"],
            version=record["version"],
            file=f"{record['subdir']}/{record['fn']}",
            sha256=record["sha256"],
            size=record.get("size"),
            noarch_python=record.get("noarch") == "python",
        )
        for record in records
    ]
    needs = {record["name"]: " ; ".join(record.get("depends", ())) for record in records}
    in_python = {f.name: f.version for f in files if re.search(r"(^|; )python( |$)", needs[f.name])}
    return Solution(
        files, in_python, max(re.findall(r"__glibc >=([\d.]+)", " ".join(needs.values())), key=numbers, default=None)
    )


def install_conda(
    files: Sequence[LockedFile],
    platform: str,
    network: Network,
    prefix: Path,
    detail: Detail | None = None,
    *,
    link: bool = False,
) -> None:
    """Cached packages are checked file by file, and fetched again if they have changed."""
    written = WRITTEN_PREFIX if not platform.startswith("win") else "C:/tfenv-runtime"
    job = {
        "do": "install",
        "files": dump(files),
        "prefix": os.fspath(prefix.absolute()),
        "written_prefix": written,
        "link": link,
    }
    _ask(job, platform, network, detail)
    # These records hold the channel's address, with any credentials, and would invite conda to change the runtime.
    shutil.rmtree(prefix / "conda-meta", ignore_errors=True)
    (prefix / "CACHEDIR.TAG").unlink(missing_ok=True)  # backup programs would skip the runtime


def _ask(job: dict[str, Any], platform: str, network: Network, detail: Detail | None = None) -> Any:
    channel = conda_channel(network)
    job |= {
        "channel": channel,
        "subdir": _SUBDIRS[platform],
        "cache": os.fspath(cache.part("conda")),
        "offline": network.offline and not channel.startswith("file:"),
        "retries": 0 if network.offline else retries(),
        "timeout": timeout(),
        "connections": CONNECTIONS,
    }
    env = child_environment()
    if network.offline:  # rattler's installer has no offline switch; a proxy at port 0 lets nothing out
        env = {k: v for k, v in env.items() if not k.lower().endswith("_proxy")} | {"ALL_PROXY": "http://127.0.0.1:0"}
    child = process.python_script(Path(__file__).with_name("conda_child.py"))
    for attempt in range(job["retries"] + 1):
        outcome = process.run_streaming(child, env=env, stdin=json.dumps(job), on_line=only_downloads(detail))
        crash = {"error": "\n".join([*outcome.tail(), f"rattler {outcome.ending}"])}
        answer: Any = json.loads(outcome.stdout) if outcome.ok else crash
        # rattler retries a refusal, but not a transfer that breaks off. What did arrive stays cached.
        if not re.search(r"timed out|response body|end of file", answer.get("error", "")) or attempt == job["retries"]:
            break
        time.sleep(min(0.5 * 2**attempt, 30))
    if "error" not in answer:
        return answer["result"]
    lines = [line for line in answer["error"].splitlines() if line.strip()][:12]
    if answer.get("unsolvable") and not network.offline:
        title = f"conda-forge cannot supply {', '.join(job['specs'])} for {platform}"
        fix = (
            "If your mirror holds only part of conda-forge, name another with --channel. Or choose another "
            "--tensorflow or --python."
        )
        raise TfenvError(error("conda-unsolvable", title, redact(lines[0]), fix, map(redact, lines[1:])), Exit.NO_FIT)
    named = re.search(r"[\w.+!-]+\.(conda|tar\.bz2)\b", answer["error"])
    if named and re.search(r"hash mismatch|checksum", answer["error"], re.IGNORECASE):
        raise hash_mismatch(named[0], lines)
    raise download_failed(named[0] if named else "packages from conda-forge", lines, network, "--channel")
