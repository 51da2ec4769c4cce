"""One turn in a deployment folder, for a deploy from packages or from a bundle."""

import contextlib
import os
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from tfenv.deployer.options import DeployOptions
from tfenv.deployer.register import register
from tfenv.errors import Exit, TfenvError, bad_input, disk_full
from tfenv.findings import Finding, error, info, warning
from tfenv.host.model import Host
from tfenv.host.system import probe_system
from tfenv.runtime.manifest import LOCK, MANIFEST, Runtime
from tfenv.runtime.selection import machine_with_gpus
from tfenv.sources import cache
from tfenv.storage import folder as folders
from tfenv.storage.integrity import changed_files, untouched
from tfenv.storage.inventory import Inventory, read_inventory, total_size
from tfenv.storage.lockfile import Lock
from tfenv.util.files import read_optional
from tfenv.util.parallel import in_background
from tfenv.util.wording import size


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
        self.findings: list[Finding] = []
        self.damaged = False
        self._look()

    def _look(self) -> None:
        self._seen = self._manifest_text()
        self.before = folders.existing_manifest(self.folder)
        self.earlier_lock = None if self.options.upgrade else self._read_lock()
        self._untouched = {
            runtime.path: in_background(partial(untouched, self.folder, runtime))
            for runtime in (self.before.runtimes if self.before and not self.options.dry_run else ())
        }

    def _manifest_text(self) -> str | None:
        return read_optional(self.folder / MANIFEST)

    def _read_lock(self) -> Lock | None:
        if self.before:
            with contextlib.suppress(TfenvError):
                return folders.lock_of(self.folder, self.before.runtimes)
        with contextlib.suppress(TfenvError):
            return Lock.read(self.folder / LOCK)
        return None

    def changed_files(self, runtime: Runtime) -> list[str]:
        quick = self._untouched.get(runtime.path)
        return [] if quick and quick() else changed_files(self.folder, runtime)

    @contextlib.contextmanager
    def working(self) -> Iterator[None]:
        """Whatever happens, the runtimes that the manifest does not name are cleared away."""
        with folders.turn(self.folder, self.options.progress.step) as waited:
            if waited or self._seen != self._manifest_text():
                self._look()
            folders.sweep(self.folder, self.before)
            try:
                yield
            except BaseException:
                with contextlib.suppress(OSError, TfenvError):
                    folders.sweep(self.folder, folders.existing_manifest(self.folder))
                raise

    def verified(self, runtime: Runtime, hashed: Inventory | None = None) -> Runtime:
        """With `hashed`, the files as they were read just now, a recorded verification of the same may serve."""
        from tfenv.deployer.proofs import Proof
        from tfenv.verifier.verify import verified_before, verify

        if not self.options.verify:
            return runtime
        proof = (
            Proof(Path(os.path.abspath(self.folder / runtime.path)), runtime, hashed, self.system) if hashed else None
        )
        if when := proof and not self.options.rebuild and proof.recorded():
            runtime, findings = verified_before(self.folder, runtime, when)
        else:
            self.options.progress.step(f"Verifying {runtime.label}")
            runtime, findings = verify(self.folder, runtime, self.system, self.machine, proof)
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
        if (written := folders.switch(self.folder, manifest, lock)) and not changed:
            cause = "It was missing, edited or from another tfenv. Each deploy replaces the files in that folder."
            self.findings += [info("loader-rewritten", f"{path} was written again", cause) for path in written]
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


def check_space(folder: Path, in_folder: int, in_cache: int = 0) -> None:
    needs = {folder: in_folder}
    if in_cache:
        shared = cache.cache_dir().stat().st_dev == folder.stat().st_dev
        needs = {folder: in_folder + in_cache} if shared else needs | {cache.cache_dir(): in_cache}
    for place, needed in needs.items():
        if (free := shutil.disk_usage(place).free) < needed:
            raise disk_full(f"This needs at least {size(needed)} in {place}, and {size(free)} is free.")
