"""A .NET app: its packages, its process, and the native library that it will get."""

import filecmp
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from tfenv.diagnosis import advice, knowledge
from tfenv.diagnosis.inspectors.build_info import BuildInfo
from tfenv.diagnosis.inspectors.dotnet_app import App
from tfenv.diagnosis.inspectors.loader import Loader
from tfenv.diagnosis.inspectors.machine import Machine
from tfenv.diagnosis.inspectors.natives import exported
from tfenv.diagnosis.rules import cuda_search, linking
from tfenv.diagnosis.rules.cards import judge_cards
from tfenv.findings import Finding, error, info, warning
from tfenv.host.model import Vendor
from tfenv.profiles import catalog
from tfenv.profiles.model import Profile
from tfenv.runtime.manifest import Runtime
from tfenv.util.wording import listing

_REDIST = "SciSharp.TensorFlow.Redist"


@dataclass(frozen=True)
class Subject:
    app: App
    machine: Machine
    deployed: Runtime | None = None  # the runtime that tfenv's loader will give it
    asked_for: bool = True  # False for one of a solution's projects

    @cached_property
    def loader(self) -> Loader:
        loader = self.machine.loader(self.app.output and self.app.output / "app")
        # .NET has the system's libstdc++ loaded before any library can ask for its own.
        system = loader.find("libstdc++.so.6").path if self.app.platform.startswith("linux") else None
        return replace(loader, loaded={"libstdc++.so.6": system} if system else {})

    def library(self, module: str) -> Path | None:
        if self.app.deployment:
            load = self.deployed and self.deployed.load.library
            return self.app.deployment / self.deployed.path / load if self.deployed and load else None
        if copies := self.app.copies(module):
            return copies[0].path
        names = [f"{module}.dll"] if self.machine.host.windows else [f"{module}.so", f"lib{module}.so"]
        return next(filter(None, (self.loader.find(name).path for name in names)), None)

    @cached_property
    def modules(self) -> dict[str, frozenset[str]]:
        """A folder that holds a library and no binding is judged as if one asked for it."""
        return self.app.imports or ({"tensorflow": frozenset()} if self.app.natives else {})

    @cached_property
    def libraries(self) -> list[Path]:
        return list(dict.fromkeys(filter(None, map(self.library, self.modules))))

    def redists(self, device: str) -> list[str]:
        """The packages with a library for this platform."""
        rows = knowledge.old_facts("dotnet")["redists"]
        platform = self.machine.host.platform
        return [
            name for name in self.app.redists if rows[name]["device"] == device and platform in rows[name]["systems"]
        ]

    def dotnet(self, verb: str, *words: str) -> str:
        project = [self.app.project] if self.app.project else []
        return advice.run(self.machine.host.windows, "dotnet", verb, *project, "package", *words)

    def fitting_redist(self) -> str | None:
        """The command that references a redist which suits the binding."""
        gpu = self.redists("gpu")
        name = gpu[0] if gpu else _REDIST
        rows = [row for row in catalog.table("libtensorflow")["nuget"]["builds"] if row["id"] == name]
        known = [v for row in rows if self.machine.host.platform in row["platforms"] for v in row["versions"]]
        binding = self.app.binding
        for wanted in (binding.built_for(Profile.CPU), binding.accepts(Profile.CPU)) if binding else ():
            if fitting := [version for version in known if catalog.matches(version, wanted)]:
                return self.dotnet("add", name, "--version", fitting[-1])
        return self.dotnet("add", name) if known and not binding else None

    def fix(self, line: str | None = None) -> str:
        source = self.app.source
        flags = ["--project", str(source)] if source and self.app.binding else ["--libtensorflow"]
        if self.app.deployment:
            return advice.repair(advice.run(self.machine.host.windows, "tfenv", "deploy", self.app.deployment, *flags))
        deploy = advice.run(self.machine.host.windows, "tfenv", "deploy", *flags)
        return advice.repair(line, f"Or deploy afresh:  {deploy}") if line else f"Deploy one that fits:  {deploy}"


def process_bits(subject: Subject) -> Iterator[Finding]:
    app = subject.app
    target, identifiers = app.setting("PlatformTarget"), app.setting("RuntimeIdentifier")
    framework = app.setting("TargetFrameworkVersion") and {"exe", "winexe"} & set(app.setting("OutputType"))
    signs = {
        "PlatformTarget is x86": target and set(target) == {"x86"},
        "the runtime identifier is for x86": app.platform.endswith("x86")
        or any(r.endswith("x86") for r in identifiers),
        "Prefer32Bit is true": "true" in app.setting("Prefer32Bit") and "x64" not in target,
        "a .NET Framework program prefers 32-bit by default": framework
        and not app.setting("Prefer32Bit")
        and "x64" not in target,
    }
    for assembly in app.assemblies:
        is_program = assembly.path.suffix.lower() == ".exe" or assembly.path.with_suffix(".runtimeconfig.json").exists()
        signs[f"{assembly.path.name} is marked 32-bit"] = assembly.is_32_bit and is_program
    if reasons := [text for text, holds in signs.items() if holds]:
        cause = "TensorFlow is 64-bit only, so loading it throws BadImageFormatException."
        fix = "In the project file, set <PlatformTarget>x64</PlatformTarget> and <Prefer32Bit>false</Prefer32Bit>."
        yield error("process-32-bit", "the app runs as a 32-bit process", cause, fix, reasons)


def two_redists(subject: Subject) -> Iterator[Finding]:
    rows = knowledge.old_facts("dotnet")["redists"]
    named = [name for name in subject.app.redists if not rows[name].get("binding")]
    cpu = [name for name in named if rows[name]["device"] == "cpu" and not name.endswith("OSX")]
    gpu = [name for name in named if rows[name]["device"] == "gpu"]
    if cpu and (gpu or cpu[1:]) and not subject.app.deployment:
        keep = (gpu or cpu)[0]
        steps = [subject.dotnet("remove", name) for name in cpu if name != keep]
        cause = "Each redist holds a library of the same name, and only one is copied"
        cause += ": the CPU one wins, and the GPU is never used." if gpu else "."
        fix = advice.repair(
            advice.in_turn(subject.machine.host.windows, *steps), f"Keep only {keep}, delete bin and obj, and rebuild."
        )
        yield error("redists-conflict", f"{listing([*cpu, *gpu])} are referenced together", cause, fix)


def presence(subject: Subject) -> Iterator[Finding]:
    app = subject.app
    if app.deployment:
        return
    if app.embeds_python:
        cause = "Gradient runs TensorFlow through Python, and the project does not import a tfenv deployment."
        fix = "Deploy that Python, and pass it to GradientEngine.UseEnvironment:  tfenv deploy --binding gradient"
        yield info("gradient-python-missing", "which Python Gradient gets is decided at run time", cause, fix)
    for module in subject.modules:
        copies = app.copies(module)
        if copies and not copies[0].searched:
            cause = "Below runtimes/, .NET looks only where a NuGet package has put files, as listed in deps.json."
            fix = f"Copy the files of {copies[0].path.parent} beside the app.\n{subject.fix()}"
            yield error("native-library-unlisted", f"{copies[0].path.name} is where .NET does not look", cause, fix)
        supplied = subject.redists("cpu") or subject.redists("gpu")
        if subject.library(module) or (app.has_loose_library and not app.output):
            continue
        if supplied and (app.project or not app.output) and not app.natives:
            continue  # a referenced redist arrives with the next build
        cause = f"{app.binding_package or 'The app'} holds only managed code, and "
        others = [*app.redists, *(str(path.relative_to(app.output)) for path in app.natives if app.output)]
        cause += (
            f"nothing supplies {module} for {app.platform}." if others else "no redist package supplies the library."
        )
        # A class library leaves the choice to the program that references it.
        is_library = app.is_program is False or (app.is_program is None and not subject.asked_for)
        evidence = [
            *(f"not for this: {other}" for other in others),
            *([f"searched {app.output}"] if app.output else []),
        ]
        fix = subject.fix(subject.fitting_redist())
        yield (info if is_library else error)(
            "native-library-missing", "the app has no native TensorFlow library", cause, fix, evidence
        )


def release(subject: Subject) -> Iterator[Finding]:
    """By version numbers, which is all there is before a build."""
    app, binding = subject.app, subject.app.binding
    rows = knowledge.old_facts("dotnet")["redists"]
    given = {name: app.version_of(name) for name in app.redists if not rows[name].get("own_numbers")}
    if app.deployment:
        given = {"the deployed TensorFlow": subject.deployed.tensorflow if subject.deployed else None}
    profile = subject.deployed.profile if subject.deployed else Profile.CPU
    if binding and subject.deployed and subject.deployed.kind is not binding.kind:
        cause = f"It needs kind {binding.kind}, and the deployment is {subject.deployed.label}."
        yield error("binding-mismatch", f"the deployment does not suit {binding.label}", cause, subject.fix())
        return
    if app.imports and subject.deployed and not subject.deployed.load.library:
        cause = f"The app calls it through DllImport, and the deployment is {subject.deployed.label}."
        yield error("binding-mismatch", "the deployment has no C library", cause, subject.fix())
    for name, version in given.items():
        if binding and version and not catalog.matches(version, binding.accepts(profile)):
            calls = filter(None, map(knowledge.entry_point, binding.symbols))
            make = error if any(not catalog.matches(version, call.tensorflow) for call in calls) else warning
            title = f"{name} {version} does not suit {binding.label}"
            yield make("binding-mismatch", title, binding.explanation(profile), subject.fix(subject.fitting_redist()))


def loadable(subject: Subject) -> Iterator[Finding]:
    afresh = subject.fix().replace("Deploy", "Or deploy", 1)
    for library in subject.libraries if not subject.app.deployment else ():
        faults = list(
            linking.judge_format(library, subject.machine.host.platform, subject.fix(subject.fitting_redist()))
        )
        yield from faults or linking.judge_links(library, subject.loader, subject.machine, afresh)


def entry_points(subject: Subject) -> Iterator[Finding]:
    binding = subject.app.binding
    for module, names in subject.modules.items():
        library = subject.library(module)
        wanted = {name for name in names if not knowledge.is_unused_import(name)}
        found = exported(library, wanted) if library else None
        if not library or found is None:
            continue
        for half in library.parent.glob("libtensorflow_framework.so*"):
            found |= exported(half, wanted - found) or set()
        missing = wanted - found
        # TensorFlow.NET goes on declaring the string calls that it no longer makes, beside those that replaced them.
        if "TF_StringInit" in names or (binding and "TF_StringEncode" not in binding.symbols):
            missing -= {"TF_StringEncode", "TF_StringDecode", "TF_StringEncodedSize"}
        if missing:
            ordered = sorted(missing, key=lambda name: (not knowledge.entry_point(name), name))
            known = knowledge.entry_point(ordered[0])
            cause = "A call to it throws EntryPointNotFoundException. " + (known.text if known else "")
            title = f"{library.name} lacks {ordered[0]}" + (
                f" and {len(ordered) - 1} more calls" if ordered[1:] else ""
            )
            line = (
                subject.fitting_redist()
                if binding or not known
                else subject.dotnet("add", _REDIST, "--version", known.redist)
            )
            yield error("entry-point-missing", title, cause.strip(), subject.fix(line), [str(library), *ordered])


def stale_copies(subject: Subject) -> Iterator[Finding]:
    app = subject.app
    for module in subject.modules:
        paths, used = [copy.path for copy in app.copies(module)], subject.library(module)
        whole = [path for path in paths if os.path.isfile(path)]
        others = [path for path in whole if used and os.path.isfile(used) and not filecmp.cmp(path, used)]
        if others:
            cause = f"{used} is loaded. Which one wins changes with how the app is built and published."
            cause = "tfenv's loader takes the deployment's, so they only take space." if app.deployment else cause
            fix = (
                "Delete bin and obj, and rebuild. If they come back, remove the package or copy step that brings them."
            )
            make = info if app.deployment else warning
            yield make("stale-copy", "the output folder holds other copies of TensorFlow", cause, fix, map(str, others))


def gpu(subject: Subject) -> Iterator[Finding]:
    app, host = subject.app, subject.machine.host
    cards, redists = host.cards(Vendor.NVIDIA), subject.redists("gpu")
    if app.deployment or not cards:
        return
    if subject.redists("cpu") and not redists:
        title = f"{subject.redists('cpu')[0]} is a CPU-only build, so {cards[0].label} is not used"
        yield info("cpu-build-on-gpu", title, "It has no CUDA code.", f"{subject.fix()} --gpu")
    version = app.version_of(redists[0]) if redists else None
    if version:
        yield from judge_cards(subject.machine, version, BuildInfo())
    if version and subject.machine.can_run:
        asker = next(iter(subject.libraries), None)
        result = cuda_search.search(knowledge.old_cuda_build(version), subject.loader, asker, host, ())
        if absent := [*result.missing, *result.unreachable]:
            variable = "PATH" if host.windows else "LD_LIBRARY_PATH"
            line = advice.repair(advice.prepend(host, variable, (path.parent for path in result.elsewhere.values())))
            line = f"Install them, and put their folders on {variable}." if result.missing else line
            title = f"TensorFlow cannot find {listing(lookup.name for lookup in absent)}"
            cause, fix = cuda_search.needs_text(result, version, host), f"{line}\n{subject.fix()} --gpu"
            yield error("cuda-library-missing", title, cause, fix, absent[0].places())


PROJECT_RULES = (process_bits, two_redists, release)
LIBRARY_RULES = (presence, loadable, entry_points, stale_copies, gpu)
