"""The Python itself, and which distributions of TensorFlow are in it."""

import os
from collections.abc import Iterator
from pathlib import Path

from tfenv.diagnosis import advice, knowledge
from tfenv.diagnosis.inspectors.packages import Package
from tfenv.diagnosis.inspectors.python_env import PACKAGE_FOLDERS
from tfenv.diagnosis.rules.install import Install
from tfenv.findings import Finding, error, info, warning
from tfenv.host.model import Vendor
from tfenv.profiles import catalog
from tfenv.util.versions import minor
from tfenv.util.wording import listing

_OWN_PYTHON = "Or let tfenv bring its own Python:  tfenv deploy"


def interpreter(install: Install) -> Iterator[Finding]:
    env = install.env
    if env.failure:
        cause = f"It {env.failure.ending}. A virtual environment breaks when its base Python is moved or removed."
        if "PYTHONHOME" in env.environ:
            cause += f" PYTHONHOME is set, to {env.environ['PYTHONHOME']}, and may name another Python."
        fix = f"Make the environment again.\n{_OWN_PYTHON}"
        make = error if install.asked_for else info
        yield make("python-broken", f"{env.python} does not start", cause, fix, env.failure.tail())


def presence(install: Install) -> Iterator[Finding]:
    env, make = install.env, error if install.asked_for else info
    platform, python = env.platform, env.version and minor(env.version)
    if platform.endswith("x86"):
        fix = f"Install a 64-bit Python.\n{_OWN_PYTHON}"
        cause = 'TensorFlow has only 64-bit wheels, so pip says "No matching distribution found".'
        yield make("process-32-bit", "this Python is 32-bit", cause, fix)
    elif platform == "osx-x64" and install.machine.host.platform == "osx-arm64":
        cause = "Intel builds of TensorFlow need AVX, which Rosetta lacks, and end with 2.16."
        yield make("rosetta", "this Python runs under Rosetta", cause, f"Install an arm64 Python.\n{_OWN_PYTHON}")
    elif env.tensorflow or env.failure:
        return
    elif python and not knowledge.releases_for_python(python, platform) and (fitting := _newest_pythons(platform)):
        cause = f"No release installs on it from wheels alone. The newest needs Python {knowledge.span(fitting)}."
        title = f"TensorFlow cannot be installed on Python {python}"
        yield make("python-unsupported", title, cause, f"Use Python {fitting[-1]}.\n{_OWN_PYTHON}")
    else:
        left = [str(site / "tensorflow") for site in env.sites if (site / "tensorflow").is_dir()]
        cause = "Only a folder of that name is left, with no record of an install." if left else ""
        fix = f"Install it there:  {install.pip('tensorflow')}\nOr deploy it with a Python of its own:  tfenv deploy"
        fix = "Deploy it with a Python of its own:  tfenv deploy" if env.managed else fix
        if not any(os.path.isfile(f"{folder}/__init__.py") for folder in left):
            yield make("tensorflow-missing", f"TensorFlow is not installed in {env.prefix}", cause, fix, left)


def _newest_pythons(platform: str) -> list[str]:
    wheels = knowledge.cpu_wheels(platform)
    return knowledge.pythons_for(wheels[0].version, platform) if wheels else []


def overlap(install: Install) -> Iterator[Finding]:
    owners = install.env.owners
    if len(owners) < 2:
        return
    with_gpu = [
        p for p in owners if p.name.endswith(("rocm", "directml")) or install.is_cuda_package(p.name, p.version)
    ]
    keep = (with_gpu or owners)[0]
    lost_gpu = bool(with_gpu) and not (install.env.build.is_cuda or install.env.build.is_rocm)
    cause = (
        "They own the same files, so the later install overwrote the earlier, and uninstalling one breaks the other."
    )
    cause += (
        f" The GPU code of {keep.name} is not what is on disk."
        if lost_gpu and install.env.build.is_cuda is False
        else ""
    )
    steps = (advice.pip(install.env, "uninstall", *(p.name for p in owners)), install.pip(_pinned(keep)))
    fix = advice.repair(advice.in_turn(install.machine.host.windows, *steps), install.afresh())
    make = error if lost_gpu or len({package.version for package in owners}) > 1 else warning
    yield make("distributions-overlap", f"{listing(map(str, owners))} are installed over each other", cause, fix)


def whole(install: Install) -> Iterator[Finding]:
    env, package = install.env, install.env.tensorflow
    if not package or len(env.owners) > 1:
        return
    if not env.owners:
        wanted = [name for name in env.needs(package) if name in catalog.distributions()]
        cause = f"On this platform it holds no code, and only pulls in {listing(wanted)}, which is not installed."
        fix = advice.repair(install.pip(_pinned(package)), install.afresh())
        yield error("tensorflow-files-missing", f"{package} is only a shell", cause, fix)
        return
    # Headers and bytecode are not needed, and people delete them to save space.
    code = [name for name in package.files or () if name.startswith(PACKAGE_FOLDERS) and "/include/" not in name]
    site = os.fspath(package.site)
    missing = [name for name in code if not name.endswith(".pyc") and not os.path.exists(f"{site}/{name}")]
    if any(name.endswith((".py", ".pyd", ".dll", ".dylib")) or ".so" in name for name in missing):
        cause = (
            f"{len(missing)} of its files are gone. That happens when two distributions, such as tensorflow and "
            "tensorflow-cpu, share the same files and one is uninstalled. pip still counts it as installed."
        )
        fix = advice.repair(install.pip("--force-reinstall", "--no-deps", _pinned(package)), install.afresh())
        yield error(
            "tensorflow-files-missing", f"{package} is incomplete", cause, fix, (f"missing: {n}" for n in missing[:50])
        )


def shadowing(install: Install) -> Iterator[Finding]:
    package = install.env.tensorflow
    if not package:
        return
    earlier = [Path.cwd(), *install.env.sites[: install.env.sites.index(package.site)]]
    for folder in earlier:
        for path in (folder / "tensorflow.py", folder / "tensorflow" / "__init__.py"):
            if folder != package.site and os.path.isfile(path):
                cause = f"Python looks in {folder} first, so `import tensorflow` gets that, not {package}."
                make = warning if folder == earlier[0] else error
                yield make(
                    "tensorflow-shadowed", f"{path} hides TensorFlow", cause, "Rename it, or run from elsewhere."
                )


def cpu_build(install: Install) -> Iterator[Finding]:
    """A build with no code for the GPU that the machine has."""
    host, package = install.machine.host, install.env.tensorflow
    if not package or install.is_cuda or install.is_rocm or install.has_plugin or len(install.env.owners) > 1:
        return
    if cards := host.cards(Vendor.NVIDIA):
        title = f"{package} is a CPU-only build, so {cards[0].label} is not used"
        if host.windows and not catalog.matches(install.release, "<2.11"):
            cause = "2.10 was the last release with CUDA on native Windows. Installing CUDA does not change that."
            fix = "Keep Windows:  tfenv deploy --gpu --tensorflow 2.10\nKeep this release: install it inside WSL2."
            yield warning("windows-gpu-ended", title, cause, fix)
        elif host.platform == "linux-arm64":
            fix = "For the GPU, use NVIDIA's own wheels for JetPack, or its NGC container."
            yield warning("cpu-build-on-gpu", title, "The official wheels for Arm have no CUDA.", fix)
        else:
            name = "tensorflow-gpu" if catalog.matches(install.release, "<2.1") else "tensorflow"
            extra = "[and-cuda]" if catalog.matches(install.release, ">=2.15") else ""
            remove = advice.pip(install.env, "uninstall", *(p.name for p in install.env.family))
            steps = advice.in_turn(host.windows, remove, install.pip(f"{name}{extra}=={install.release}"))
            yield warning(
                "cpu-build-on-gpu", title, "It has no CUDA code.", advice.repair(steps, install.afresh("--gpu"))
            )
    elif cards := host.cards(Vendor.APPLE) or (host.cards(Vendor.AMD) if host.rocm else ()):
        make = warning if host.rocm else info
        title = f"{package} does not use {cards[0].label}"
        yield make("cpu-build-on-gpu", title, "That takes another build or a plugin.", "tfenv deploy --gpu")


def _pinned(package: Package) -> str:
    return f"{package.name}=={package.version}"


PYTHON_RULES = (interpreter, presence)
RULES = (overlap, whole, shadowing)
