"""deploy: resolve, lock, build, verify, switch."""

import contextlib
import os
from dataclasses import replace
from pathlib import Path

from tfenv.deployer.options import DeployOptions
from tfenv.deployer.register import check_registrable
from tfenv.deployer.session import DeployResult, Session, check_deployable, check_space
from tfenv.errors import TfenvError, disk_errors
from tfenv.findings import Finding, info, warning
from tfenv.host.model import Target
from tfenv.profiles.model import Profile
from tfenv.resolver.plan import Plan
from tfenv.runtime.manifest import DEFAULT_DIR, Manifest, Runtime, Verified, deployment_dir
from tfenv.runtime.request import Request
from tfenv.runtime.selection import device_problem
from tfenv.sources import cache
from tfenv.storage import folder as folders
from tfenv.storage.integrity import mark_sound
from tfenv.storage.lockfile import Lock, LockedRuntime
from tfenv.util.parallel import in_background, together
from tfenv.util.wording import command, listing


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
        if isinstance(request, Request) and target is None and list(request.profiles) != [Profile.CPU]:
            session.machine = in_background(session.machine)
        # Loading the resolver takes as long as the scan and the probe that are now under way.
        from tfenv.locker.locking import check_env, lock_plan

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
                lock = lock_plan(plan, request, options, session.earlier_lock, recent=not options.upgrade)
            return _realise(session, lock)


def _plan(session: Session, request: Request, target: Target | None) -> Plan:
    from tfenv.resolver.matcher import resolve

    prefix = ["tfenv", "deploy", *([] if session.folder == Path(DEFAULT_DIR) else [os.fspath(session.folder)])]
    cpu_only = list(request.profiles) == [Profile.CPU]
    target = target or (session.system if cpu_only else session.machine())
    plan = resolve(request, target, prefix=[*prefix, *session.options.target_arguments])
    earlier = session.earlier_lock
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
    built = iter(_build(session, lock, to_build, download) if to_build else ())
    runtimes = [_kept(session, old, lock) if old else next(built) for old in reused]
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
    """Builds and verifies. The cache is filled while the verification runs."""
    from tfenv.builder.build import Built, build_runtime, share_files

    folder = session.folder
    builds: list[Built] = []
    runtimes: list[Runtime] = []

    def verify_all() -> None:
        for built in builds:
            runtimes.append(session.verified(replace(built.runtime, env=lock.env), built.inventory))
            mark_sound(folder, built.runtime)

    def keep_all() -> None:
        for keep in filter(None, (built.keep for built in builds)):
            keep()

    with cache.in_use(), cache.scratch() as stage:
        check_space(folder, sum(map(_unpacked_size, wanted)), download * 2)
        for number, locked in enumerate(wanted):
            name = f"{locked.build.profile}-{locked.tensorflow}-{locked.digest[:8]}" + "-slim" * lock.slim
            builds.append(
                build_runtime(lock, locked, folders.claim_name(folder, name), session.options, stage / str(number))
            )
            session.findings += builds[-1].findings
            for file in locked.files:
                cache.note_fetched(file.sha256)
        share_files({folder / built.runtime.path: built.inventory for built in builds})
        together(verify_all, keep_all)
    return runtimes


def _kept(session: Session, old: Runtime, lock: Lock) -> Runtime:
    runtime = replace(old, env=lock.env)
    return session.verified(runtime) if _needs_proof(session, old, lock) else runtime


def _reusable(session: Session, locked: LockedRuntime, slim: bool) -> Runtime | None:
    """A runtime in the folder that was built from the same files and still has them."""
    before = session.before or Manifest(schema=1, runtimes=())
    for runtime in (*before.runtimes, *before.previous):
        if runtime.slim == slim and f"-{locked.digest[:8]}" in runtime.path:
            if session.options.dry_run:
                return None if session.options.rebuild else runtime
            faults = ["--rebuild was given"] if session.options.rebuild else session.changed_files(runtime)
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
