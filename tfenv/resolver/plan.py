"""What the resolver decides."""

from dataclasses import dataclass, field

from tfenv.findings import Finding
from tfenv.host.model import Target
from tfenv.host.requirements import Requirements
from tfenv.profiles.model import Cuda, Kind, Packages, Profile, Source
from tfenv.runtime.manifest import describe_runtime
from tfenv.util.files import PLAIN_NAME, VARIABLE_NAME
from tfenv.util.versions import DOTTED


@dataclass(frozen=True, kw_only=True)
class Build:
    """One runtime to deploy: everything but the exact files."""

    profile: Profile
    kind: Kind
    tensorflow: str = field(metadata=PLAIN_NAME)
    python: str | None = field(default=None, metadata=DOTTED)  # for kind python
    source: Source
    distribution: str
    wheel_python: str = field(metadata=DOTTED)  # the Python whose wheels are taken, for either kind
    requires: Requirements
    packages: Packages
    cuda: Cuda | None = None
    environment: dict[str, str] = field(default_factory=dict, metadata=VARIABLE_NAME)
    binding: str | None = None
    symbols: tuple[str, ...] = ()
    reasons: tuple[str, ...] = field(default=(), compare=False)

    @property
    def label(self) -> str:
        return describe_runtime(self.profile, self.kind, self.tensorflow, self.python)


@dataclass(frozen=True)
class Rejection:
    profile: Profile
    tensorflow: str | None  # None when the whole profile is out
    reason: Finding


@dataclass(frozen=True)
class Plan:
    target: Target
    runtimes: tuple[Build, ...]  # best first
    rejected: tuple[Rejection, ...] = ()
    findings: tuple[Finding, ...] = ()
