from collections.abc import Iterator

import click

from tfenv.cli.output import json_option, print_findings, print_json, print_rows
from tfenv.host.detect import detect
from tfenv.host.model import Gpu, Host, Install, State
from tfenv.util.records import dump


@click.command("detect")
@json_option
def command(as_json: bool) -> None:
    """Show the OS, CPU, GPUs, driver and toolkits of this machine.

    \b
    Example, to choose for this machine from another one:
      tfenv detect --json > target.json
    """
    host = detect()
    if as_json:
        print_json(dump(host), host.findings)
    else:
        print_rows(_rows(host))
        print_findings((finding for finding in host.findings if finding.severity != "info"), err=False)


def _rows(host: Host) -> Iterator[tuple[str, str]]:
    libc = f"glibc {host.glibc}" if host.glibc else host.libc
    traits = [
        host.platform,
        libc,
        host.wsl and f"WSL{host.wsl}",
        host.container and "in a container",
        host.jetson and "Jetson",
    ]
    yield "System", f"{host.os} ({', '.join(str(trait) for trait in traits if trait)})"
    yield "CPU flags", "unknown" if host.cpu_flags is None else " ".join(host.cpu_flags) or "none that matter"
    yield from [("GPU", _gpu(gpu)) for gpu in host.gpus or ()] or [("GPU", "none found")]
    driver = host.nvidia_driver
    if driver.state is State.FOUND:
        yield (
            "NVIDIA driver",
            f"{driver.version or 'version unknown'}; runs CUDA up to {driver.cuda_level} (not an installed toolkit)",
        )
    else:
        yield "NVIDIA driver", (f"{driver.version}, but " if driver.version else "") + str(driver.reason)
    for label, installs in (("CUDA toolkit", host.cuda_toolkits), ("cuDNN", host.cudnn)):
        yield from [(label, _install(install)) for install in installs] or [
            (label, "none found (a deployment brings its own)")
        ]
    yield from (("ROCm", _install(install)) for install in host.rocm_installs)
    if host.windows:
        yield (
            "VC++ runtime",
            _install(host.vc_runtime) if host.vc_runtime else "none found (a deployment brings its own)",
        )
        yield (
            "WSL",
            ", ".join(f"{entry.name} (WSL{entry.version})" for entry in host.wsl_distributions) or "no distribution",
        )


def _gpu(gpu: Gpu) -> str:
    facts = [
        gpu.compute_capability and f"compute capability {gpu.compute_capability}",
        gpu.gfx,
        gpu.memory_mb and f"{gpu.memory_mb / 1024:.0f} GB",
        gpu.hidden_by and f"hidden by {gpu.hidden_by}",
        gpu.problem and f"unusable: {gpu.problem}",
    ]
    return ", ".join([gpu.label, *(str(fact) for fact in facts if fact)])


def _install(install: Install) -> str:
    return f"{install.version or 'version unknown'} at {install.path} ({install.found_by})"
