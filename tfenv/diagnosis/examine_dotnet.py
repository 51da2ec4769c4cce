"""The checklist for a .NET project or output folder."""

from collections.abc import Iterator

from tfenv.diagnosis.checklist import Check, apply
from tfenv.diagnosis.examine import ELSEWHERE, QUICK, RUN
from tfenv.diagnosis.examine_deployment import selection_for
from tfenv.diagnosis.inspectors.dotnet_app import App
from tfenv.diagnosis.inspectors.machine import Machine
from tfenv.diagnosis.inspectors.natives import exported
from tfenv.diagnosis.rules import dotnet
from tfenv.findings import has_error, info
from tfenv.host.model import Vendor


def examine_app(app: App, machine: Machine, quick: bool, asked_for: bool) -> Iterator[Check]:
    where = app.project or app.output or app.source
    if not app.uses_tensorflow:
        fix = "Give the project or output folder of the program that does."
        note = info(
            "binding-not-found", f"{where} does not use TensorFlow", "No binding or native library is in it.", fix
        )
        yield Check(".NET app", str(where), (note,))
        return
    deployed = None
    if app.deployment:
        selection, runtimes = selection_for(app.deployment, machine)
        deployed = selection.runtime or runtimes[0]
    subject = dotnet.Subject(app, machine, deployed, asked_for)
    packages = [app.binding.label if app.binding else app.binding_package]
    packages += [f"{name} {app.version_of(name) or ''}".strip() for name in app.redists if name != app.binding_package]
    summary = f"{where} ({', '.join(filter(None, packages)) or 'no known binding'})"
    yield Check(".NET app", summary, apply(dotnet.PROJECT_RULES, subject), (f"output: {app.output or 'not built'}",))
    findings = apply(dotnet.LIBRARY_RULES, subject)
    summary = ", ".join(map(str, subject.libraries)) or ("none" if app.output else "the project is not built yet")
    details = [f'DllImport("{module}"): {len(names)} entry points' for module, names in app.imports.items()]
    for library in subject.libraries if not app.deployment else ():
        links = subject.loader.closure(subject.loader.binary(library).needed, (library,))
        details += [f"{link.name}: {link.path or 'not found'}" for link in links]
    yield Check("Native library", summary, findings, tuple(details), skipped=not subject.libraries)
    if app.deployment or not subject.libraries:
        return
    if quick or not machine.can_run:
        yield QUICK if quick else ELSEWHERE
    elif has_error(findings):
        yield Check(RUN, "left out until the library is mended", skipped=True)
    elif exported(subject.libraries[0], ["TFE_NewContext"]) == set():
        yield Check(RUN, "the library has no eager API to compute with", skipped=True)
    else:
        from tfenv.diagnosis.inspectors.trial import try_library
        from tfenv.diagnosis.rules.trial import describe, judge_trial

        use_gpu = machine.here and bool(subject.redists("gpu") and machine.usable(Vendor.NVIDIA))
        trial = try_library(subject.libraries[0], use_gpu)
        yield Check(RUN, describe(trial), tuple(judge_trial(trial, None, subject.fix())), tuple(trial.outcome.tail(20)))
