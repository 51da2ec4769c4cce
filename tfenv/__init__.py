"""Deploy a TensorFlow that loads and sees the GPU, and start it from .NET.

Names are imported on first use, so that a start-up check does not pay for the installer.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.1.0"

if TYPE_CHECKING:
    from tfenv.deployer.deploy import deploy as deploy
    from tfenv.deployer.options import DeployOptions as DeployOptions
    from tfenv.deployer.session import DeployResult as DeployResult
    from tfenv.diagnosis.report import DoctorReport as DoctorReport
    from tfenv.diagnosis.report import doctor as doctor
    from tfenv.errors import TfenvError as TfenvError
    from tfenv.findings import Finding as Finding
    from tfenv.findings import Severity as Severity
    from tfenv.host.detect import detect as detect
    from tfenv.host.model import Gpu as Gpu
    from tfenv.host.model import Host as Host
    from tfenv.host.model import Target as Target
    from tfenv.host.target_file import read_target as read_target
    from tfenv.locker.locking import lock as lock
    from tfenv.resolver.matcher import resolve as resolve
    from tfenv.resolver.plan import Plan as Plan
    from tfenv.runtime.check import CheckResult as CheckResult
    from tfenv.runtime.check import check as check
    from tfenv.runtime.manifest import Runtime as Runtime
    from tfenv.runtime.request import Request as Request
    from tfenv.sources.network import Network as Network
    from tfenv.storage.bundle import pack as pack
    from tfenv.storage.bundle import unpack as unpack
    from tfenv.storage.folder import rollback as rollback
    from tfenv.storage.lockfile import Lock as Lock

_HOMES = {
    "CheckResult": "runtime.check",
    "DeployOptions": "deployer.options",
    "DeployResult": "deployer.session",
    "DoctorReport": "diagnosis.report",
    "Finding": "findings",
    "Gpu": "host.model",
    "Host": "host.model",
    "Lock": "storage.lockfile",
    "Network": "sources.network",
    "Plan": "resolver.plan",
    "Request": "runtime.request",
    "Runtime": "runtime.manifest",
    "Severity": "findings",
    "Target": "host.model",
    "TfenvError": "errors",
    "check": "runtime.check",
    "deploy": "deployer.deploy",
    "detect": "host.detect",
    "doctor": "diagnosis.report",
    "lock": "locker.locking",
    "pack": "storage.bundle",
    "read_target": "host.target_file",
    "resolve": "resolver.matcher",
    "rollback": "storage.folder",
    "unpack": "storage.bundle",
}

if not TYPE_CHECKING:
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'tfenv' has no attribute {name!r}")
        return getattr(import_module(f"tfenv.{_HOMES[name]}"), name)
