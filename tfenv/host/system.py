"""The operating system: platform, C library, WSL, container. Cheap enough for a start-up check."""

import os
import re
import sys

from tfenv.host.cpu import cpu_flags
from tfenv.host.model import Host
from tfenv.host.platforms import Platform
from tfenv.util.files import list_folder, read_optional

_ARCHITECTURES = {"x86_64": "x64", "amd64": "x64", "aarch64": "arm64", "arm64": "arm64", "i386": "x86", "i686": "x86"}
WSL_LIBRARIES = "/usr/lib/wsl/lib"


def probe_system() -> Host:
    bits = 64 if sys.maxsize > 1 << 32 else 32
    if sys.platform == "win32":
        from tfenv.host.windows import windows_system

        return windows_system(bits)
    if sys.platform == "darwin":
        from tfenv.host.macos import macos_system

        return macos_system()
    machine = os.uname().machine
    architecture = _ARCHITECTURES.get(machine, "arm" if machine.startswith("arm") else machine)
    if bits == 32:  # a 32-bit userland on a 64-bit kernel has no 64-bit C library to load TensorFlow with
        architecture = {"x64": "x86", "arm64": "arm"}.get(architecture, architecture)
    glibc = _glibc()
    musl = glibc is None and any(name.startswith("ld-musl-") for name in list_folder("/lib"))
    return Host(
        platform=Platform(f"linux-musl-{architecture}" if musl else f"linux-{architecture}"),
        os=_pretty_name(),
        libc="glibc" if glibc else "musl" if musl else None,
        glibc=glibc,
        wsl=_wsl(),
        container=_container(),
        jetson=os.path.exists("/etc/nv_tegra_release") or "jetson" in _lower("/proc/device-tree/model"),
        cpu_flags=cpu_flags(architecture in ("x64", "x86")),
        process_bits=bits,
    )


def _lower(path: str) -> str:
    return (read_optional(path) or "").lower()


def _glibc() -> str | None:
    try:
        match = re.match(r"glibc (\d+\.\d+)", os.confstr("CS_GNU_LIBC_VERSION") or "")
    except (OSError, ValueError):
        return None
    return match[1] if match else None


def _pretty_name() -> str:
    match = re.search(r'^PRETTY_NAME="?([^"\n]*)', read_optional("/etc/os-release") or "", re.MULTILINE)
    return match[1] if match else "Linux"


def _wsl() -> int | None:
    kernel = _lower("/proc/sys/kernel/osrelease") + _lower("/proc/version")
    if "microsoft-standard" in kernel or "wsl2" in kernel:
        return 2
    if "-microsoft" in kernel:
        return 1
    # Only WSL2 can run a custom kernel, which may say neither.
    signs = ("/dev/dxg", "/proc/sys/fs/binfmt_misc/WSLInterop")
    return 2 if os.environ.get("WSL_DISTRO_NAME") or any(map(os.path.exists, signs)) else None


def _container() -> bool:
    return (
        any(map(os.path.exists, ("/.dockerenv", "/run/.containerenv")))
        or any(os.environ.get(name) for name in ("container", "KUBERNETES_SERVICE_HOST"))
        or re.search(r"docker|kubepods|containerd|libpod|lxc", _lower("/proc/1/cgroup")) is not None
    )
