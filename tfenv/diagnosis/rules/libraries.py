"""A Python install's native libraries: TensorFlow's own, CUDA's, and XLA's tools."""

import os
import re
import shlex
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from tfenv.diagnosis import advice
from tfenv.diagnosis.inspectors.packages import Package
from tfenv.diagnosis.knowledge import old_facts as facts
from tfenv.diagnosis.knowledge import release_of
from tfenv.diagnosis.rules import cuda_search, linking
from tfenv.diagnosis.rules.install import Install
from tfenv.findings import Finding, error, info, warning
from tfenv.host.model import Vendor
from tfenv.profiles import catalog
from tfenv.util.versions import minor, numbers, older
from tfenv.util.wording import listing

_LIBDEVICE = "nvvm/libdevice/libdevice.10.bc"


def own_library(install: Install) -> Iterator[Finding]:
    env, machine = install.env, install.machine
    if not env.folder or not env.tensorflow or not machine.can_run:
        return
    fix = advice.repair(
        install.pip("--force-reinstall", "--no-deps", f"{env.tensorflow.name}=={env.tensorflow.version}")
    )
    files = [env.folder / name for name in catalog.table("libtensorflow")["wheel"]["libraries"]]
    for library in [path for path in files if os.path.isfile(path)][:1]:
        if faults := list(linking.judge_format(library, env.platform, fix)):
            yield from faults
        else:
            yield from linking.judge_links(library, install.loader, machine, install.afresh())


@dataclass(frozen=True)
class Cuda:
    """A CUDA build, and what the rules below share."""

    install: Install

    @property
    def has_card(self) -> bool:
        return bool(self.install.machine.host.cards(Vendor.NVIDIA))

    @cached_property
    def wheels(self) -> list[Package]:
        return [p for p in self.install.env.packages.values() if re.fullmatch(r"nvidia-.+-cu\d+", p.name)]

    @cached_property
    def wheel_folders(self) -> list[Path]:
        pattern = "nvidia/*/bin" if self.install.machine.host.windows else "nvidia/*/lib"
        return [folder for site in self.install.env.sites for folder in sorted(site.glob(pattern))]

    @cached_property
    def asker(self) -> Path | None:
        """The library that opens CUDA's, and whose RUNPATH therefore counts."""
        folder = self.install.env.folder
        return next(iter(sorted(folder.glob("libtensorflow_framework.so*"))), None) if folder else None

    @cached_property
    def search(self) -> cuda_search.Search | None:
        install = self.install
        row = cuda_search.build_row(install.release, install.env.build)
        own = [*self.wheel_folders, install.env.prefix / "lib", install.env.prefix / "Library" / "bin"]
        return (row and cuda_search.search(row, install.loader, self.asker, install.machine.host, own)) or None

    @cached_property
    def tools(self) -> dict[str, Path | None]:
        """Where XLA finds ptxas and libdevice."""
        env = self.install.env
        flag = re.search(r"""--xla_gpu_cuda_data_dir=("[^"]*"|'[^']*'|\S+)""", env.environ.get("XLA_FLAGS", ""))
        roots = [Path(flag[1].strip("\"'"))] if flag else []
        roots += [Path(env.environ[name]) for name in ("CUDA_DIR", "CUDA_HOME", "CUDA_PATH") if env.environ.get(name)]
        roots += [Path(f"/usr/local/cuda-{self.search.build['cuda']}")] if self.search else []
        roots.append(Path("/usr/local/cuda"))
        if env.folder and not older(self.install.release, facts("xla")["wheel_from"]):
            roots += [env.folder.parent / "nvidia" / "cuda_nvcc", env.folder / "python" / "platform" / "cuda"]
        path = os.pathsep.join([env.environ.get("PATH", ""), *(str(root / "bin") for root in roots)])
        ptxas = shutil.which("ptxas", path=path)
        libdevice = next((root / _LIBDEVICE for root in roots if os.path.isfile(root / _LIBDEVICE)), None)
        return {"ptxas": Path(ptxas) if ptxas else None, "libdevice": libdevice}

    def version(self, path: Path) -> str | None:
        return cuda_search.version_of(path, self.install.machine.host, self.wheels)

    def details(self) -> list[str]:
        found = cuda_search.describe(self.search, self.install.machine.host, self.wheels) if self.search else ()
        return [*found, *(f"{name}: {path or 'not found'}" for name, path in self.tools.items())]

    def install_command(self) -> str | None:
        install, host = self.install, self.install.machine.host
        if not self.search or host.windows:
            return None
        if not older(install.release, "2.15"):
            release = "2.15.1" if install.release == "2.15.0" else install.release  # its extra cannot be installed
            return install.pip(f"tensorflow[and-cuda]=={release}")
        stack = catalog.table("cuda")["stacks"][self.search.build["stacks"][-1]]
        if "conda" not in stack:
            return install.pip(*stack["wheels"])
        if not (install.env.prefix / "conda-meta").is_dir():
            return None
        specs = [spec.replace(" ", "=").removesuffix(".*") for spec in stack["conda"]]
        return advice.run(False, "conda", "install", "-p", install.env.prefix, "-c", "conda-forge", *specs)


def reach(cuda: Cuda) -> Iterator[Finding]:
    install, host, result = cuda.install, cuda.install.machine.host, cuda.search
    if not result:
        return
    if result.missing:
        line = cuda.install_command()
        by_hand = f"Install CUDA {result.build['cuda']} and cuDNN {result.build['cudnn']}, and put their folders on "
        by_hand += "PATH." if host.windows else "LD_LIBRARY_PATH."
        fix = f"{advice.repair(line) if line else by_hand}\n{install.afresh('--gpu')}"
        title = f"TensorFlow cannot find {listing(lookup.name for lookup in result.missing)}"
        cause = cuda_search.needs_text(result, install.release, host)
        yield (error if cuda.has_card else info)("cuda-library-missing", title, cause, fix, result.missing[0].places())
    if result.unreachable and (cuda.has_card or not result.missing):
        names = [lookup.name for lookup in result.unreachable]
        cause = "The files are installed, in a folder that TensorFlow does not search, so it runs on the CPU."
        evidence = [*(f"it is at {result.elsewhere[name]}" for name in names), *result.unreachable[0].places()]
        make = error if cuda.has_card else warning
        yield make(
            "cuda-library-unreachable",
            f"TensorFlow cannot find {listing(names)}",
            cause,
            _reach_fix(cuda, result),
            evidence,
        )


def _reach_fix(cuda: Cuda, result: cuda_search.Search) -> str:
    install, host = cuda.install, cuda.install.machine.host
    folders = list(dict.fromkeys(result.elsewhere[lookup.name].parent for lookup in result.unreachable))
    variable = advice.prepend(host, "PATH" if host.windows else "LD_LIBRARY_PATH", folders)
    if host.windows:
        more = "If it stays, call os.add_dll_directory on that folder before importing TensorFlow."
        return advice.repair(variable, more, install.afresh("--gpu"))
    runpath = install.loader.binary(cuda.asker).runpath if cuda.asker else ()
    searched = [Path(os.path.normpath(entry)) for entry in runpath if entry.is_dir()]
    # Loaded through a link, a library looks for the others relative to the link. From another wheel's folder that
    # works as before; from TensorFlow's own, all of them must be linked. CUDA 13's folder repeats some names.
    if wheel := next((folder for folder in searched if folder in cuda.wheel_folders), None):
        home, sources = wheel, [shlex.quote(str(folder)) for folder in folders]
    elif install.env.folder and install.env.folder in searched:
        own = [folder for folder in cuda.wheel_folders if not re.fullmatch(r"cu\d+", folder.parent.name)]
        home, sources = install.env.folder, [shlex.quote(str(folder)) for folder in own]
    else:
        sources = []
    if not sources or not set(folders) <= set(cuda.wheel_folders):
        return advice.repair(variable, install.afresh("--gpu"))
    link = f"ln -sf {' '.join(source + '/*.so*' for source in sources)} {shlex.quote(str(home))}"
    return advice.repair(link, f"Or, for this shell only:  {variable}", install.afresh("--gpu"))


def shadows(cuda: Cuda) -> Iterator[Finding]:
    host, result = cuda.install.machine.host, cuda.search
    for lookup in result.lookups if result else ():
        own = result and result.elsewhere.get(lookup.name)
        if lookup.path and own and own.parent in cuda.wheel_folders and not os.path.samefile(lookup.path, own):
            why, used, meant = lookup.hits[0][1], cuda.version(lookup.path), cuda.version(own)
            cause = f"It comes first through {why}, and mixing two CUDA installs often fails."
            fix = advice.repair(advice.prepend(host, "PATH" if host.windows else "LD_LIBRARY_PATH", [own.parent]))
            evidence = [f"loaded: {lookup.path} ({used or 'version unknown'})", f"shadowed: {own} ({meant})"]
            make = warning if cuda.has_card or why == "LD_LIBRARY_PATH" else info
            yield make(
                "cuda-library-shadowed", f"another {lookup.name} hides the environment's own", cause, fix, evidence
            )


def cudnn(cuda: Cuda) -> Iterator[Finding]:
    install, result = cuda.install, cuda.search
    path = next((found.path for found in result.lookups if "cudnn" in found.name), None) if result else None
    version = path and cuda.version(path)
    if not result or not path or not version:
        return
    major = numbers(version)[0]
    wheel = next((p.name for p in cuda.wheels if "cudnn" in p.name and p.version == version), None)
    wanted = install.env.needs(install.env.owners[0], "and-cuda").get(wheel or "") if install.env.owners else None
    floors = [limit.version for limit in (wanted.specifier if wanted else ()) if limit.operator in (">=", "==")]
    # The catalog names the cuDNN that tfenv deploys, which before 2.14 may be a little newer than the build needs.
    known = "8.6" if catalog.matches(install.release, ">=2.12,<2.14") else result.build["cudnn"]
    floor, drops = minor(floors[0]) if floors else known, facts("cuda")["cudnn_drops"]
    old_cards = [
        g.label for g in install.machine.usable(Vendor.NVIDIA) if older(g.compute_capability or "99", drops["below"])
    ]
    if older(minor(version), floor) and not install.env.owners[0].from_conda:
        line = (
            advice.repair(install.pip(str(wanted).partition(";")[0])) if wanted else f"Put cuDNN {floor} in its place."
        )
        cause = f"{install.label} needs {floor} or a later {major}.x, and fails at the first convolution."
        make = error if cuda.has_card else warning
        yield make(
            "cudnn-mismatch", f"cuDNN {version} is too old", cause, f"{line}\n{install.afresh('--gpu')}", [str(path)]
        )
    elif old_cards and not older(version, drops["since"]):
        fix = advice.repair(install.pip(f"{wheel or 'nvidia-cudnn-cu12'}<{drops['since']}"), install.afresh("--gpu"))
        cause = f"cuDNN {drops['since']} dropped the cards below compute capability {drops['below']}."
        yield error("cudnn-drops-card", f"cuDNN {version} cannot use {listing(old_cards)}", cause, fix, [str(path)])


def zlib(cuda: Cuda) -> Iterator[Finding]:
    """On Windows, cuDNN loads its convolutions late, and from 8.3 they need a DLL that it does not ship."""
    loader = cuda.install.loader
    part = loader.find("cudnn_cnn_infer64_8.dll").path if cuda.install.machine.host.windows else None
    if part and "zlibwapi.dll" in map(str.lower, loader.binary(part).needed):
        lookup = loader.find("zlibwapi.dll", (part,))
        if not lookup.path:
            fix = f"Put a 64-bit zlibwapi.dll in {part.parent}.\n{cuda.install.afresh('--gpu')}"
            cause = "TensorFlow lists the GPU, and dies at the first convolution."
            yield error("zlibwapi-missing", "cuDNN cannot find zlibwapi.dll", cause, fix, lookup.places())


def changed_wheels(cuda: Cuda) -> Iterator[Finding]:
    env = cuda.install.env
    wanted = env.needs(env.tensorflow, "and-cuda") if env.tensorflow else {}
    changed = [
        p
        for p in cuda.wheels
        if p.name in wanted and release_of(p.version) and p.version not in wanted[p.name].specifier
    ]
    evidence = [f"{p} is installed; TensorFlow asks for {wanted[p.name].specifier}" for p in changed]
    for part in facts("cuda")["clashing_wheels"]:
        if len(both := [p for p in cuda.wheels if p.name.startswith(f"nvidia-{part}-cu")]) > 1:
            changed += [package for package in both if package.name in wanted and package not in changed]
            evidence.append(f"{listing(map(str, both))} share their files")
    if changed:
        others = (p for p in env.packages.values() if p not in env.family and not p.name.startswith("nvidia-"))
        askers = [str(p) for p in others if any(name.startswith("nvidia-cu") for name in env.needs(p))]
        cause = f"{listing(askers) or 'Another package'} asked for its own. Two frameworks seldom agree on these."
        line = cuda.install.pip(
            "--force-reinstall", "--no-deps", *(f"{p.name}{wanted[p.name].specifier}" for p in changed)
        )
        fix = f"Restore them, which may break the other:  {line}\nOr keep them apart:  tfenv deploy --gpu"
        yield warning(
            "nvidia-wheels-changed", "NVIDIA's packages are not those that TensorFlow asks for", cause, fix, evidence
        )


def xla_tools(cuda: Cuda) -> Iterator[Finding]:
    install, host = cuda.install, cuda.install.machine.host
    if (
        not cuda.has_card
        or not cuda.search
        or cuda.search.missing
        or older(install.release, facts("xla")["needed_from"])
    ):
        return
    home = (install.env.folder or Path()).parent / "nvidia" / "cuda_nvcc"
    steps = (
        []
        if (home / _LIBDEVICE).exists()
        else [install.pip(f"nvidia-cuda-nvcc-cu{numbers(cuda.search.build['cuda'])[0]}")]
    )
    steps.append(advice.assign(host, "XLA_FLAGS", f"--xla_gpu_cuda_data_dir={home}"))
    fix = advice.repair(advice.in_turn(host.windows, *steps), install.afresh("--gpu"))
    for name, code in (("libdevice", "libdevice-missing"), ("ptxas", "ptxas-missing")):
        if not cuda.tools[name]:
            cause = "Training compiles through XLA, which needs it. It comes with CUDA's compiler, nvcc."
            yield warning(code, f"XLA cannot find {name}", cause, fix)
    ptxas = os.path.realpath(cuda.tools["ptxas"] or "")
    toolkit = next((t.version for t in host.cuda_toolkits if Path(ptxas).parent == Path(t.path, "bin")), None)
    if cuda.tools["ptxas"] and toolkit and numbers(toolkit)[:1] != numbers(cuda.search.build["cuda"])[:1]:
        cause = f"XLA finds {ptxas} first, and the build is for CUDA {cuda.search.build['cuda']}."
        line = advice.in_turn(host.windows, *steps, advice.prepend(host, "PATH", [home / "bin"]))
        make = warning if older(toolkit, cuda.search.build["cuda"]) else info
        yield make("ptxas-mismatch", f"ptxas is from CUDA {minor(toolkit)}", cause, advice.repair(line))


CUDA_RULES = (reach, cudnn, zlib, shadows, changed_wheels, xla_tools)
