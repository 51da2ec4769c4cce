"""Verifies what the user runs on top of TensorFlow: their packages and their model."""

from pathlib import Path

from tfenv.profiles.model import Kind
from tfenv.runtime.manifest import Runtime
from tfenv.storage import layout
from tfenv.storage.lockfile import LockedRuntime
from tfenv.verifier.engine import Job
from tfenv.verifier.imports import Importer
from tfenv.verifier.installed import asked_for, installed_in
from tfenv.verifier.misfit import Misfits
from tfenv.verifier.model import ModelCheck, not_at_hand
from tfenv.verifier.packages import verify_packages
from tfenv.verifier.shown import Shown
from tfenv.verifier.stack import Stack


def verify_stack(folder: Path, runtime: Runtime, locked: LockedRuntime, stack: Stack, job: Job) -> Shown:
    """Raises TfenvError for what does not fit."""
    asked = stack.request.build
    shown = Shown()
    modules: list[str] = []
    if runtime.kind is Kind.PYTHON and (asked.packages or asked.model_packages or asked.skip_imports):
        installed = installed_in(layout.site_packages(job.root, locked.build))
        misfits = Misfits(folder, runtime, stack.request, installed)
        imported = verify_packages(asked_for(locked, installed), Importer(job, installed), misfits, shown)
        modules = [module for package in imported if package.is_for_tensorflow for module in package.modules()]
    if stack.model:
        ModelCheck(folder, runtime, stack.request, stack.model, shown).run(job, modules)
    elif name := stack.request.for_storage().build.model:
        shown.could_not(f"that {name} loads", "It was not at hand.", not_at_hand(folder, name))
    return shown
