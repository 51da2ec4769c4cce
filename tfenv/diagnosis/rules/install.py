"""What the rules for a Python install are given."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from tfenv.diagnosis import advice
from tfenv.diagnosis.inspectors.loader import Loader
from tfenv.diagnosis.inspectors.machine import Machine
from tfenv.diagnosis.inspectors.python_env import Environment
from tfenv.util.versions import minor, older


@dataclass(frozen=True)
class Install:
    env: Environment
    machine: Machine
    asked_for: bool = True  # False for a Python that only happens to be on PATH
    preloaded: Mapping[str, Path] = field(default_factory=dict)

    @property
    def release(self) -> str:
        return self.env.release or "0"

    @property
    def label(self) -> str:
        return f"TensorFlow {self.release}"

    @cached_property
    def loader(self) -> Loader:
        program = self.env.python and self.env.python.resolve()
        return Loader(self.machine.host.platform, self.env.environ, self.machine.can_run, program, self.preloaded)

    def pip(self, *requirements: str) -> str:
        return advice.pip(self.env, "install", *requirements)

    def afresh(self, *flags: str) -> str:
        return advice.afresh(*flags, *([] if older(self.release, "1.15") else ["--tensorflow", minor(self.release)]))

    def is_cuda_package(self, name: str, release: str) -> bool:
        """Whether the official wheel of this name has CUDA code on this platform."""
        if self.env.platform not in ("linux-x64", "win-x64"):
            return False
        if self.env.platform == "win-x64" and not older(release, "2.11"):
            return False
        return name == "tensorflow-gpu" or (name in ("tensorflow", "tf-nightly") and not older(release, "2.1"))

    @property
    def is_cuda(self) -> bool:
        package, stated = self.env.tensorflow, self.env.build.is_cuda
        by_name = bool(package and self.is_cuda_package(package.name, self.release))
        # With --target, files for another system say nothing about the wheel that the target would get.
        return by_name if stated is None or not self.machine.can_run else stated

    @property
    def is_rocm(self) -> bool:
        return bool(self.env.build.is_rocm or (self.env.tensorflow and self.env.tensorflow.name == "tensorflow-rocm"))

    @property
    def has_plugin(self) -> bool:
        return bool(
            {"tensorflow-metal", "tensorflow-directml-plugin", "tensorflow-directml"} & self.env.packages.keys()
        )
