"""The machine that is judged: this one, or the one that a target describes."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path

from tfenv.diagnosis.inspectors.loader import Loader, Lookup
from tfenv.host.detect import detect
from tfenv.host.model import Gpu, Host, Target, Vendor
from tfenv.host.system import probe_system


@dataclass(frozen=True)
class Machine:
    host: Host
    here: bool  # whether it is this one
    probed: bool  # whether the keys that only `detect` fills are known
    can_run: bool  # whether its programs run on this one
    environ: Mapping[str, str] = field(default_factory=dict)

    def loader(self, program: Path | None = None) -> Loader:
        return Loader(self.host.platform, self.environ, self.can_run, program)

    def usable(self, vendor: Vendor | None) -> list[Gpu]:
        return [gpu for gpu in self.host.cards(vendor) if gpu.usable]

    @cached_property
    def libcuda(self) -> Lookup | None:
        """The driver's library as a program would find it."""
        linux = self.here and self.host.platform.startswith("linux")
        return self.loader().find("libcuda.so.1") if linux else None

    def has(self, path: str) -> bool:
        return self.here and Path(path).exists()


def read_machine(target: Target | None) -> Machine:
    if target is None:
        return Machine(detect(), True, True, True, dict(os.environ))
    can_run = probe_system().platform == target.platform
    if isinstance(target, Host):
        return Machine(target, False, True, can_run, dict(os.environ))
    host = Host(**{key.name: getattr(target, key.name) for key in fields(Target)})
    return Machine(host, False, False, can_run, dict(os.environ))
