"""deploy: resolve, lock, build, verify, switch."""

import contextlib
import os
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from tfenv import cache
from tfenv.deployer import folder as folders
from tfenv.deployer.inventory import read_inventory, total_size
from tfenv.deployer.lockfile import Lock, LockedRuntime
from tfenv.deployer.locking import check_env, lock_plan
from tfenv.deployer.options import DeployOptions
from tfenv.deployer.register import check_registrable, register
from tfenv.errors import Exit, TfenvError, bad_input, disk_errors, disk_full
from tfenv.findings import Finding, error, info, warning
from tfenv.host.model import Host, Target
from tfenv.host.system import probe_system
from tfenv.profiles.model import Profile
from tfenv.resolver.matcher import resolve
from tfenv.resolver.plan import Plan
from tfenv.resolver.request import Request
from tfenv.runtime.manifest import DEFAULT_DIR, LOCK, Manifest, Runtime, Verified, deployment_dir
from tfenv.runtime.selection import device_problem, machine_with_gpus
from tfenv.wording import command, listing, size


@dataclass(frozen=True)
class DeployResult:
    directory: Path
    runtimes: tuple[Runtime, ...]  # empty for a dry run
    lock: Lock
    changed: bool
    download_bytes: int
    findings: tuple[Finding, ...]

    @property
    def size_bytes(self) -> int:
        return total_size(*(read_inventory(self.directory / runtime.path) or {} for runtime in self.runtimes))


class Session:
    """One turn in a deployment folder: what was there, the machine, and what there is to tell."""

    def __init__(self, folder: Path, options: DeployOptions) -> None:
        self.folder, self.options = folder, options
        self.system = probe_system()
        self.machine: Callable[[], Host] = machine_with_gpus(self.system)
        self.before = folders.existing_manifest(folder)
        self.findings: list[Finding] = []
        self.damaged = False

    @contextlib.contextmanager
    def working(self) -> Iterator[None]:
        """Whatever happens, the runtimes that the manifest does not name are cleared away."""
        with folders.turn(self.folder, self.options.progress.step):
            self.before = folders.existing_manifest(self.folder)  # the last turn may have changed it
            folders.sweep(self.folder, self.before)
            try:
                yield
            except BaseException:
                with contextlib.suppress(OSError, TfenvError):
                    folders.sweep(self.folder, folders.existing_manifest(self.folder))
                raise

    def verified(self, runtime: Runtime) -> Runtime:
        from tfenv.deployer.verify import verify

        if not self.options.verify:
            return runtime
        self.options.progress.step(f"Verifying {runtime.label}")
        runtime, findings = verify(self.folder, runtime, self.system, self.machine)
        self.findings += findings
        return runtime

    def finish(self, runtimes: tuple[Runtime, ...], lock: Lock, download_bytes: int) -> DeployResult:
        before = self.before
        same = before is not None and [(r.path, r.env) for r in before.runtimes] == [(r.path, r.env) for r in runtimes]
        # What a repair replaced is no use to roll back to.
        previous = () if before is None else before.previous if same or self.damaged else before.runtimes
        manifest = folders.new_manifest(runtimes, previous if self.options.keep_previous else ())
        changed = before is None or before.runtimes != runtimes
        if changed:
            self.options.progress.step("Switching to the new deployment")
        folders.switch(self.folder, manifest, lock)
        try:
            self.findings += folders.sweep(self.folder, manifest)
        except OSError as problem:
            self.findings.append(
                warning(
                    "cleanup-failed",
                    "an old runtime could not be removed",
                    str(problem),
                    "The next deploy tries again.",
                )
            )
        if self.options.register_conda:
            self.findings.append(register(self.folder, manifest))
        return DeployResult(self.folder, runtimes, lock, changed, download_bytes, tuple(self.findings))


def deploy(
    directory: str | os.PathLike[str] | None = None,
    request: Request | Lock | None = None,
    target: Target | None = None,
    options: DeployOptions | None = None,
) -> DeployResult:
    """Builds and verifies the runtimes that a request or a lock asks for, then switches the folder to them.

    Raises TfenvError, and then any earlier deployment in the folder is as it was.
    """
    options, request = options or DeployOptions(), request or Request()
    with disk_errors():
        session = Session(deployment_dir(directory), options)
        check_env(options.env)
        plan = request if isinstance(request, Lock) else _plan(session, request, target)
        builds = [runtime.build for runtime in plan.runtimes] if isinstance(plan, Lock) else plan.runtimes
        for build in builds:
            check_deployable(build.requires.platform, session.system, session.folder)
        if options.register_conda:
            check_registrable(session.folder, (build.python for build in builds))
        with contextlib.nullcontext() if options.dry_run else session.working():
            if isinstance(plan, Lock):
                lock = replace(plan, env=plan.env | dict(options.env), slim=plan.slim or options.slim)
            else:
                assert isinstance(request, Request)
                session.findings += plan.findings
                lock = lock_plan(plan, request, options, None if options.upgrade else _earlier_lock(session))
            return _realise(session, lock)


def check_deployable(platform: str, system: Host, folder: Path) -> None:
    if system.platform.startswith("linux") and ":" in os.path.abspath(folder):
        cause = "Python and the system's loader split their search paths at colons."
        raise bad_input(
            "bad-folder",
            f"a deployment cannot lie in {folder}, whose path has a colon",
            cause,
            "Choose another folder.",
        )
    if platform != system.platform and not (platform == "win-x64" and system.platform.startswith("linux")):
        cause = (
            "Its libraries must be signed with Apple's codesign, which only a Mac has."
            if platform.startswith("osx")
            else "Its files must be linked and compiled by a machine of that kind."
        )
        fix = (
            f"Lock it here:  tfenv lock --platform {platform} -o tfenv.lock\nThen, on that machine:  tfenv deploy "
            "--lock tfenv.lock"
        )
        raise TfenvError(
            error("cannot-cross-deploy", f"{system.platform} cannot deploy for {platform}", cause, fix), Exit.NO_FIT
        )


def _plan(session: Session, request: Request, target: Target | None) -> Plan:
    prefix = ["tfenv", "deploy", *([] if session.folder == Path(DEFAULT_DIR) else [os.fspath(session.folder)])]
    cpu_only = list(request.profiles) == [Profile.CPU]
    target = target or (session.system if cpu_only else session.machine())
    plan = resolve(request, target, prefix=[*prefix, *session.options.target_arguments])
    earlier = None if session.options.upgrade else _earlier_lock(session)
    if not earlier or earlier.arguments != tuple(request.arguments()):
        return plan
    # The same command keeps its release, though a newer catalog or driver would now allow another.
    old = [runtime.build for runtime in earlier.runtimes]
    if len({build.tensorflow for build in old}) == 1 and old[0].tensorflow != plan.runtimes[0].tensorflow:
        with contextlib.suppress(TfenvError):
            kept = resolve(replace(request, tensorflow=f"=={old[0].tensorflow}"), target)
            if (
                [build.profile for build in kept.runtimes]
                == [build.profile for build in plan.runtimes]
                == [build.profile for build in old]
            ):
                note = info(
                    "upgrade-available",
                    f"TensorFlow {plan.runtimes[0].tensorflow} would also fit",
                    fix="To move to it, add --upgrade.",
                )
                return replace(kept, findings=(*plan.findings, note))
    return plan


def _earlier_lock(session: Session) -> Lock | None:
    if session.before:
        with contextlib.suppress(TfenvError):
            return folders.lock_of(session.folder, session.before.runtimes)
    with contextlib.suppress(TfenvError):
        return Lock.read(session.folder / LOCK)
    return None


def _realise(session: Session, lock: Lock) -> DeployResult:
    options = session.options
    reused = [_reusable(session, locked, lock.slim) for locked in lock.runtimes]
    to_build = [locked for locked, runtime in zip(lock.runtimes, reused, strict=True) if runtime is None]
    files = {file.sha256: file for locked in to_build for file in locked.files}
    download = sum(
        file.size or 0 for file in files.values() if file.published_hash and not cache.was_fetched(file.sha256)
    )
    if unpublished := [file.file.rpartition("/")[2] for file in files.values() if not file.published_hash]:
        cause = "The SHA-256 of the copy that was seen is recorded in the lock, and later deploys must match it."
        session.findings.append(info("no-published-hash", f"upstream gives no hash for {listing(unpublished)}", cause))
    if to_build and session.before and not session.damaged:
        session.findings.append(_replacing(session, session.before, lock))
    if to_build or options.dry_run:
        options.progress.planned(lock, download, tuple(session.findings))
    if options.dry_run:
        return DeployResult(session.folder, (), lock, bool(to_build), download, tuple(session.findings))
    built = iter(_build(session, lock, to_build, download))
    runtimes = []
    for old in reused:
        runtime = replace(old or next(built), env=lock.env)
        runtimes.append(session.verified(runtime) if old is None or _needs_proof(session, old, lock) else runtime)
        if old is None:
            folders.mark_sound(session.folder, runtime)
    return session.finish(tuple(runtimes), lock, download)


def _replacing(session: Session, before: Manifest, lock: Lock) -> Finding:
    title = f"this replaces {listing(runtime.label for runtime in before.runtimes)}"
    fix = f"To go back afterwards:  {command('tfenv', 'rollback', session.folder)}" * session.options.keep_previous
    old, new = before.runtimes[0], lock.runtimes[0].build
    if old.kind is not new.kind or old.binding not in (None, new.binding):
        cause = (
            f"That was deployed with {command(*old.arguments) or 'no flags'}; an app built for it may not run on this."
        )
        return warning("replacing", title, cause, fix)
    return info("replacing", title, fix=fix)


def _build(session: Session, lock: Lock, wanted: list[LockedRuntime], download: int) -> list[Runtime]:
    if not wanted:
        return []
    from tfenv.deployer.build import build_runtime, share_files

    built = []
    with cache.in_use():
        check_space(session.folder, sum(map(_unpacked_size, wanted)), download * 2)
        for locked in wanted:
            name = f"{locked.build.profile}-{locked.tensorflow}-{locked.digest[:8]}" + "-slim" * lock.slim
            runtime, findings = build_runtime(lock, locked, folders.claim_name(session.folder, name), session.options)
            session.findings += findings
            built.append(runtime)
    share_files([session.folder / runtime.path for runtime in built])
    return built


def _reusable(session: Session, locked: LockedRuntime, slim: bool) -> Runtime | None:
    """A runtime in the folder that was built from the same files and still has them."""
    before = session.before or Manifest(schema=1, runtimes=())
    for runtime in (*before.runtimes, *before.previous):
        if runtime.slim == slim and f"-{locked.digest[:8]}" in runtime.path:
            if session.options.dry_run:
                return None if session.options.rebuild else runtime
            faults = (
                ["--rebuild was given"] if session.options.rebuild else folders.changed_files(session.folder, runtime)
            )
            if not faults:
                return runtime
            if runtime in before.runtimes:
                session.damaged = True
                session.findings.append(
                    info(
                        "repairing",
                        f"{runtime.label} is being rebuilt",
                        f"The reason: {faults[0]}.",
                        evidence=faults[1:20],
                    )
                )
    return None


def _needs_proof(session: Session, runtime: Runtime, lock: Lock) -> bool:
    """Whether verifying a runtime that is already there could now prove more, or something else."""
    if runtime.requires.platform != session.system.platform:
        return False
    if runtime.env != lock.env or runtime.verified is Verified.NO:
        return True
    return runtime.verified is Verified.LOADED and not device_problem(runtime, session.machine(), session.folder)


def _unpacked_size(locked: LockedRuntime) -> int:
    """On the low side, so that a deploy that would fit is not refused. NVIDIA's libraries compress least."""
    return int(
        sum((file.size or 0) * (1.3 if file.name.startswith(("nvidia", "cud")) else 2.5) for file in locked.files)
    )


def check_space(folder: Path, in_folder: int, in_cache: int = 0) -> None:
    needs = {folder: in_folder}
    if in_cache:
        shared = cache.cache_dir().stat().st_dev == folder.stat().st_dev
        needs = {folder: in_folder + in_cache} if shared else needs | {cache.cache_dir(): in_cache}
    for place, needed in needs.items():
        if (free := shutil.disk_usage(place).free) < needed:
            raise disk_full(f"This needs at least {size(needed)} in {place}, and {size(free)} is free.")
