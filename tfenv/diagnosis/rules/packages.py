"""The packages that must match TensorFlow: NumPy, protobuf, h5py, Keras and the plugins."""

from collections.abc import Iterator
from dataclasses import dataclass

from packaging.requirements import Requirement
from packaging.specifiers import Specifier

from tfenv.diagnosis import advice
from tfenv.diagnosis.inspectors.packages import Package
from tfenv.diagnosis.knowledge import old_facts as facts
from tfenv.diagnosis.knowledge import release_of
from tfenv.diagnosis.rules.install import Install
from tfenv.findings import Finding, error, warning
from tfenv.profiles import catalog
from tfenv.util.versions import minor, numbers, older


@dataclass(frozen=True)
class _Misfit:
    name: str
    requirement: str
    installed: Package | None
    fatal: bool
    why: str


def versions(install: Install) -> Iterator[Finding]:
    misfits = list(_misfits(install))
    # One command for all of them, so that mending one cannot undo another.
    fix = advice.repair(install.pip(*(misfit.requirement for misfit in misfits)), install.afresh())
    for misfit in misfits:
        row, make = facts("packages")[misfit.name], error if misfit.fatal else warning
        if misfit.installed:
            title = f"{row['title']} {misfit.installed.version} does not suit {install.label}"
            yield make(row["code"], title, f"It needs {misfit.requirement}. {misfit.why}".strip(), fix)
        else:
            yield error(
                "package-missing", f"{row['title']} is not installed", f"{install.label} cannot start without it.", fix
            )


def _misfits(install: Install) -> Iterator[_Misfit]:
    env, package = install.env, install.env.tensorflow
    # conda builds TensorFlow against its own versions, and the metadata does not follow.
    if not package or package.from_conda:
        return
    declared = env.needs(package)
    rows = catalog.rows_for(catalog.table("pins")["pins"], install.release)
    pins = [Requirement(text) for row in rows for text in row.get("constraints", ())]
    # Where deploying overrides what a release declares, other versions are known to work.
    for overridden in (Requirement(text).name for row in rows for text in row.get("overrides", ())):
        declared.pop(overridden, None)
    for name, row in facts("packages").items():
        installed = env.packages.get(name)
        harmful = [pin for pin in pins if pin.name == name and str(pin) in facts("effects")]
        limits = [
            *(declared[name].specifier if name in declared else ()),
            *(s for pin in harmful for s in pin.specifier),
        ]
        if name in ("tf-keras", "tensorflow-text") and not older(
            install.release, "2.15" if name == "tf-keras" else "2"
        ):
            limits += [Specifier(f"=={minor(install.release)}.*")]
        requirement = name + ",".join(map(str, _tightest(limits)))
        version = installed and release_of(installed.version)
        if not installed and name in declared and row.get("needed"):
            yield _Misfit(name, requirement, None, True, "")
        elif version and (broken := [limit for limit in limits if not limit.contains(version, prereleases=True)]):
            effects = [facts("effects")[str(pin)] for pin in harmful if not pin.specifier.contains(version)]
            effects.sort(key=lambda effect: not effect.get("fatal"))
            too_old = row.get("needed") and any(limit.operator == ">=" for limit in broken)
            fatal = bool(effects and effects[0].get("fatal")) or bool(too_old) or _other_keras(name, version, install)
            yield _Misfit(name, requirement, installed, fatal, effects[0]["text"] if effects else "")


def _other_keras(name: str, version: str, install: Install) -> bool:
    """Keras 3 came with 2.16, and neither side loads the other generation."""
    return name == "keras" and older(version, "3") != older(install.release, "2.16")


def _tightest(limits: list[Specifier]) -> list[Specifier]:
    caps = sorted((limit for limit in limits if limit.operator == "<"), key=lambda limit: numbers(limit.version))
    return [*caps[:1], *sorted({limit for limit in limits if limit.operator != "<"}, key=str)]


def legacy_keras(install: Install) -> Iterator[Finding]:
    wanted = install.env.environ.get("TF_USE_LEGACY_KERAS", "").lower() in ("1", "true")
    if wanted and not older(install.release, "2.16") and "tf-keras" not in install.env.packages:
        fix = advice.repair(install.pip(f"tf-keras=={minor(install.release)}.*"))
        cause = "TF_USE_LEGACY_KERAS asks for Keras 2, which is the tf-keras package."
        yield error("keras-mismatch", "tf.keras cannot load: tf-keras is not installed", cause, fix)


def metal(install: Install) -> Iterator[Finding]:
    plugin = install.env.packages.get("tensorflow-metal")
    if not plugin:
        return
    pairs = catalog.table("metal")["pairs"]
    fits = facts("metal").get(plugin.version) or next(
        (p["tensorflow"] for p in pairs if p["metal"] == plugin.version), ""
    )
    if not catalog.matches(install.release, fits):
        right = catalog.rows_for(pairs, install.release)
        wanted = [f"tensorflow-metal=={(right or pairs)[0]['metal']}"]
        wanted += [] if right else [f"tensorflow{pairs[0]['tensorflow']}"]
        cause = f"It fits tensorflow{fits}, and pip does not check. With another release, the import fails."
        fix = advice.repair(install.pip(*wanted), advice.afresh("--profile", "metal"))
        yield error("metal-mismatch", f"{plugin} does not load into {install.label}", cause, fix)


def directml(install: Install) -> Iterator[Finding]:
    plugin, build = install.env.packages.get("tensorflow-directml-plugin"), catalog.table("directml")["builds"][0]
    others = [
        p.name for p in install.env.family if p.name in ("tensorflow", "tensorflow-gpu") and p in install.env.owners
    ]
    if plugin and (minor(install.release) != minor(build["version"]) or others):
        steps = [advice.pip(install.env, "uninstall", *(p.name for p in install.env.family))]
        steps.append(install.pip(f"{build['distribution']}=={build['version']}", "numpy<2"))
        fix = advice.repair(
            advice.in_turn(install.machine.host.windows, *steps), advice.afresh("--profile", "directml")
        )
        cause = f"It loads only into {build['distribution']} {build['version']}."
        yield error("directml-mismatch", f"the DirectML plugin does not suit {install.env.tensorflow}", cause, fix)


RULES = (versions, legacy_keras, metal, directml)
