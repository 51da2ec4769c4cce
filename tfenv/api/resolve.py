"""resolve: the builds for a request, or for flags on top of a project. It needs no network and changes nothing."""

from collections.abc import Sequence
from dataclasses import replace

from tfenv.api.inputs import read_inputs, read_request, read_with_flags
from tfenv.deployer.attempts import with_inference_of
from tfenv.deployer.options import DeployOptions
from tfenv.deployer.order import LockFile
from tfenv.deployer.targets import described_targets
from tfenv.findings import option, warning
from tfenv.host.model import Target
from tfenv.profiles import names
from tfenv.projects.advice import refusals_in
from tfenv.projects.discovery import Project
from tfenv.projects.project_file import read_settings
from tfenv.request.code import missing_names
from tfenv.request.model import ParsedRequest
from tfenv.request.settings import Settings
from tfenv.request.target import TargetSpec
from tfenv.resolver.locking.earlier import Earlier
from tfenv.resolver.locking.freshness import changes_since
from tfenv.resolver.locking.pairs import catalog_badness
from tfenv.resolver.locking.planner import Planner
from tfenv.resolver.plan import Plan
from tfenv.runtime.request import Request
from tfenv.runtime.selection import Machine
from tfenv.sources.network import Network
from tfenv.util.versions import minor
from tfenv.util.wording import counted

_PREFIX = ("tfenv", "deploy")


def resolve(request: Request | None = None, target: Target | None = None, *, prefix: Sequence[str] = _PREFIX) -> Plan:
    """The best build for the target, which defaults to this machine.

    Raises TfenvError where nothing fits. The commands in its fix start with `prefix`.
    """
    return Planner(read_request(request, DeployOptions()), prefix).for_machine(target or Machine.local().with_gpus)


def resolve_settings(project: Project | None, flags: Settings) -> list[Plan]:
    """One plan for each platform that is named, or else for this machine."""
    if project is None:
        request = read_inputs(flags, Network()).request
        return [_with_missing_names(plan, request) for plan in _plans(request)]
    settings = read_settings(project)
    request = read_with_flags(settings, flags, Network())[1].request
    lock = LockFile.read(project.lock_path, DeployOptions()).lock
    request = with_inference_of(lock, request) or request
    planner = Planner(request, _PREFIX)
    targets = described_targets(settings.overlaid_with(flags).target_spec)
    if request.target == TargetSpec():
        here = Machine.local().as_seen_with(request.env)
        targets = [here, *(target for target in targets if target.platform != here.platform)]
    with refusals_in(project):
        plans = planner.for_targets(targets, ())
    kept = planner.aligned(plans, Earlier.of(lock.runtimes if lock else ()))
    if lock and changes_since(lock, request):  # which may rule out the lock's release
        kept = min(kept, planner.aligned(plans, Earlier()), key=_badness)
    return [_with_missing_names(plan, request) for plan in kept]


def _with_missing_names(plan: Plan, request: ParsedRequest) -> Plan:
    """The plan with a list of the names that the project's code uses and that, by the index, its release lacks."""
    release = plan.runtimes[0].tensorflow
    missing = missing_names(request.code.uses if request.code else (), release)
    if not missing:
        return plan
    title = f"TensorFlow {minor(release)} lacks {counted(len(missing), 'name')} that the code uses"
    cause = "\n".join(use.describe(names.moved_to(use.name, release)) for use in missing)
    fix = f"If that code is run, change it, or choose another {option('--tensorflow')}."
    return replace(plan, findings=(*plan.findings, warning("names-missing", title, cause, fix)))


def _badness(plans: list[Plan]) -> tuple[bool, int]:
    return max((catalog_badness(plan.runtimes[0]) for plan in plans), default=(False, 0))


def _plans(request: ParsedRequest) -> list[Plan]:
    targets = described_targets(request.target) or [Machine.local().as_seen_with(request.env)]
    if len(targets) == 1:
        return [Planner(request, _PREFIX).for_machine(targets[0])]
    planner = Planner(request, ("tfenv", "lock"))
    return planner.aligned(planner.for_targets(targets, ()), Earlier())
