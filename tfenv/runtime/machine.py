"""The machine that a runtime is selected for."""

from dataclasses import dataclass
from functools import cached_property

from tfenv.host.model import Host
from tfenv.host.system import probe_system


@dataclass(frozen=True)
class Machine:
    system: Host
    is_local: bool = True  # False where a target describes it, so that its own files cannot be seen
    has_gpu_facts: bool = True  # whether `system` already lists the GPUs

    @classmethod
    def local(cls) -> "Machine":
        """This machine. Its drivers are asked only if a GPU runtime comes up, and only once."""
        return cls(probe_system(), has_gpu_facts=False)

    @cached_property
    def with_gpus(self) -> Host:
        if self.has_gpu_facts:
            return self.system
        from tfenv.host.detect import with_gpus  # a tenth of a start-up check, which a CPU runtime is spared

        return with_gpus(self.system)
