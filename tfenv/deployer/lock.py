"""lock: resolves, and names every file."""

from tfenv.deployer.options import DeployOptions, folder_request
from tfenv.deployer.resolve import resolve_request
from tfenv.errors import disk_errors
from tfenv.host.model import Target
from tfenv.locker.locking import lock_plan
from tfenv.runtime.request import Request
from tfenv.storage.lockfile import Lock


def lock(request: Request | None = None, target: Target | None = None, options: DeployOptions | None = None) -> Lock:
    """Resolves, then names every file by its hash. Works for any platform."""
    options = options or DeployOptions()
    asked = folder_request(request, options)
    with disk_errors():
        plan = resolve_request(asked, target, ("tfenv", "lock"))
        return lock_plan(plan, asked, options.network, options.progress)
