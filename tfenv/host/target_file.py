"""Targets that are not this machine: a saved `tfenv detect --json`, or flags."""

import json
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from tfenv.errors import bad_input
from tfenv.host.model import Gpu, Target, Vendor
from tfenv.host.platforms import PLATFORMS, Platform
from tfenv.util.files import JsonFile, read_text
from tfenv.util.versions import is_dotted

_FIX = "Write a new one on the machine that it describes:  tfenv detect --json > target.json"
_LOWER_CASE = {"platform", "vendor", "gfx", "cpu_flags"}


def read_target(path: str | os.PathLike[str]) -> Target:
    file = JsonFile(Path(path), "target file", "target-damaged", _FIX)
    try:
        # A version typed without quotes stays as typed: 2.30 is not 2.3.
        data = _tidy("", json.loads(read_text(file.path, file.what), parse_float=str))
    except (ValueError, RecursionError) as problem:
        raise file.damaged(f"It is not valid JSON: {problem}.") from problem
    target = file.to_record(Target, data, "target-too-new")
    if target.wsl not in (None, 1, 2):
        raise file.damaged('"wsl" must be 1, 2 or null.')
    return target


def _tidy(key: str, value: Any) -> Any:
    if isinstance(value, dict):
        return {name.strip().lower(): _tidy(name.strip().lower(), item) for name, item in value.items()}
    if isinstance(value, list):
        return [_tidy(key, item) for item in value]
    if key == "wsl":
        return {"1": 1, "2": 2}.get(str(value).partition(".")[0], value or None)
    if key in ("driver", "rocm", "macos") and type(value) is int:
        return str(value)
    if isinstance(value, str):
        value = value.strip().lower() if key in _LOWER_CASE else value.strip()
        return _capability(value) if key == "compute_capability" else value
    return value


def _capability(text: str) -> str:
    """Takes sm_86 and 86 for 8.6."""
    match = re.fullmatch(r"(?:sm_?|compute_)?([0-9]{1,2})([0-9])", text.lower())
    return f"{match[1]}.{match[2]}" if match and int(match[1]) >= 2 else text


def with_flags(
    base: Target, driver: str | None, capabilities: Sequence[str], gfx: str | None, rocm: str | None
) -> Target:
    """`base` with the GPUs that the flags describe in place of its own."""
    levels = [_capability(part.strip()) for value in capabilities for part in value.split(",")]
    given = [("--driver", driver, "535.104.05"), ("--rocm", rocm, "6.4.2")]
    for flag, value, example in [*given, *(("--compute-capability", level, "8.6") for level in levels)]:
        if value is not None and not is_dotted(value):
            raise bad_input(
                "bad-target", f"{flag} {value!r} is not a version", fix=f"Write it like this:  {flag} {example}"
            )
    if gfx is not None and not re.fullmatch(r"gfx[0-9a-f]{3,4}", gfx.lower()):
        raise bad_input(
            "bad-target", f"--gfx {gfx!r} is not an AMD GPU target", fix="Write it like this:  --gfx gfx1100"
        )
    gpus: list[Gpu] = []
    known = base.cards(Vendor.NVIDIA)
    if levels:
        driver = driver or next((gpu.driver for gpu in known), None)
        gpus += [Gpu(vendor=Vendor.NVIDIA, compute_capability=level, driver=driver) for level in levels]
    elif driver:
        gpus += [
            replace(gpu, driver=driver, cuda_level=None, problem=None) for gpu in known or [Gpu(vendor=Vendor.NVIDIA)]
        ]
    if gfx or (rocm and not gpus and not base.cards(Vendor.AMD)):
        gpus.append(Gpu(vendor=Vendor.AMD, gfx=gfx and gfx.lower()))
    return replace(base, gpus=tuple(gpus) or base.gpus, rocm=rocm or base.rocm)


def for_platform(platform: str) -> Target:
    if platform.lower() not in PLATFORMS:
        cause = "Platforms are .NET runtime identifiers."
        raise bad_input("bad-target", f"unknown platform {platform!r}", cause, "Use one of: " + ", ".join(PLATFORMS))
    return Target(platform=Platform(platform.lower()))
