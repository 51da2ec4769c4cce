"""The NVIDIA driver and its GPUs, from what the NVML child process reports."""

import contextlib
import json
import logging
import os
import re
from dataclasses import dataclass, replace
from pathlib import Path

from tfenv.host.driver_faults import FAULTS, fault_code
from tfenv.host.model import Driver, Gpu, State, Target, Vendor
from tfenv.host.system import WSL_LIBRARIES, probe_timeout
from tfenv.host.visibility import apply_cuda_visibility
from tfenv.util import process
from tfenv.util.files import read_optional
from tfenv.util.records import load
from tfenv.util.versions import is_dotted

log = logging.getLogger(__name__)

_CHILD = Path(__file__).with_name("driver_child.py")


@dataclass(frozen=True)
class _Card:
    name: str | None = None
    uuid: str | None = None
    compute_capability: str | None = None
    memory_mb: int | None = None
    error: int | None = None  # NVML's number


@dataclass(frozen=True)
class _Report:
    """What nvml_child.py printed before it ended."""

    via: str | None = None
    version: str | None = None
    cuda_level: str | None = None
    error: int | None = None  # NVML's number
    no_libcuda: bool = False
    cards: tuple[_Card, ...] = ()


def probe_nvidia(system: Target) -> tuple[Driver, tuple[Gpu, ...]]:
    command = process.python_script(_CHILD, "-S")
    if system.wsl:  # only the Windows driver's libraries work, whatever a Linux package has put on the search path
        command += [f"{WSL_LIBRARIES}/libnvidia-ml.so.1", f"{WSL_LIBRARIES}/libcuda.so.1"]
    outcome = process.run_abandoning(command, timeout=probe_timeout())
    report = _parse_report(outcome.stdout)
    driver = _driver(report, outcome)
    log.info("NVIDIA driver: %s, with %d GPUs", driver.reason or driver.version, len(report.cards))
    gpus = [_gpu(card, driver, index) for index, card in enumerate(report.cards)]
    return driver, apply_cuda_visibility(gpus, os.environ.get("CUDA_VISIBLE_DEVICES"))


def _parse_report(output: str) -> _Report:
    facts: dict[str, object] = {}
    cards = []
    for line in output.splitlines():
        with contextlib.suppress(ValueError, TypeError):  # drivers print too
            facts.update(json.loads(line))
        if "gpu" in facts:
            cards.append(facts.pop("gpu"))
    return load(_Report, facts | {"cards": cards})


def _driver(report: _Report, outcome: process.Outcome) -> Driver:
    version = report.version or _kernel_module_version()
    if not is_dotted(version or ""):
        version = None
    driver = Driver(state=State.FOUND, version=version, cuda_level=report.cuda_level, via=report.via)
    if outcome.status is None:
        return _with_fault(driver, "driver-hung")
    if not outcome.ok:
        return _with_fault(driver, "driver-crashed", f": the probe {outcome.ending}")
    if report.error and fault_code(report.error) == "driver-missing":
        return replace(_with_fault(driver, "driver-missing"), state=State.ABSENT)
    if report.error:
        return _with_fault(driver, fault_code(report.error), f" (NVML error {report.error})")
    if report.no_libcuda:
        return _with_fault(driver, "libcuda-missing")
    return driver


def _with_fault(driver: Driver, code: str, detail: str = "") -> Driver:
    return replace(driver, state=State.UNKNOWN, code=code, reason=FAULTS[code].reason + detail)


def _gpu(card: _Card, driver: Driver, index: int) -> Gpu:
    gpu = Gpu(
        vendor=Vendor.NVIDIA,
        name=card.name or f"NVIDIA GPU {index}",
        compute_capability=card.compute_capability,
        driver=driver.version,
        cuda_level=driver.cuda_level,
        uuid=card.uuid,
        memory_mb=card.memory_mb,
        problem=driver.reason,
        fault=driver.code,
    )
    if card.error is None:
        return gpu
    code = fault_code(card.error)
    return replace(gpu, problem=FAULTS[code].reason, fault=code)


def _kernel_module_version() -> str | None:
    text = read_optional("/sys/module/nvidia/version") or read_optional("/proc/driver/nvidia/version") or ""
    match = re.search(r"\b\d{3,}\.\d+(\.\d+)?\b", text)
    return match[0] if match else None
