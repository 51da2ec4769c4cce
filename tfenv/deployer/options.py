"""How to deploy, as opposed to what; and how a deploy tells of its progress."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from tfenv.findings import Finding
from tfenv.runtime.request import FolderRequest, Request, check_env
from tfenv.sources.network import Network
from tfenv.storage.lockfile import Lock
from tfenv.util.progress import Reporter


class Progress(Reporter):
    """Does nothing. Override what you want to hear of: `planned`, `step` or `detail`."""

    def planned(self, lock: Lock, download_bytes: int, findings: tuple[Finding, ...]) -> None:
        """The exact files are known, and the large downloads have not begun."""


@dataclass(frozen=True, kw_only=True)
class DeployOptions:
    env: Mapping[str, str] = field(default_factory=dict)
    network: Network = field(default_factory=Network)
    verify: bool = True
    dry_run: bool = False
    upgrade: bool = False
    rebuild: bool = False
    slim: bool = False
    keep_previous: bool = True
    register_conda: bool = False
    target_arguments: Sequence[str] = ()  # repeated in the commands that a refusal suggests
    progress: Progress = field(default_factory=Progress)


def folder_request(request: Request | None, options: DeployOptions) -> FolderRequest:
    """The one value that the public API's two arguments add up to."""
    check_env(options.env)
    return FolderRequest(
        build=request or Request(),
        env=dict(options.env),
        slim=options.slim,
        target_arguments=tuple(options.target_arguments),
    )
