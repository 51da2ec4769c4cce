"""Display adapters of every vendor, whether or not a compute driver answers for them."""

import os
import re
import shutil
import sys

from tfenv.host.macos import sysctl
from tfenv.host.model import PCI_VENDORS, Gpu, Target, Vendor
from tfenv.host.platforms import OSX_ARM64
from tfenv.host.system import probe_timeout
from tfenv.host.windows import display_adapters
from tfenv.util import process
from tfenv.util.files import list_folder, read_optional

_PCI = "/sys/bus/pci/devices"


def find_adapters(system: Target) -> list[Gpu]:
    if sys.platform == "win32":
        return parse_adapters(display_adapters())
    if system.platform == OSX_ARM64:
        return [Gpu(vendor=Vendor.APPLE, name=sysctl("machdep.cpu.brand_string") or "Apple silicon")]
    if system.wsl:
        return _through_windows()
    return _on_pci_bus()


def parse_adapters(lines: list[str]) -> list[Gpu]:
    """Each line is a Windows hardware id, a bar and a name. Software and remote adapters have no known vendor."""
    gpus = []
    for line in lines:
        identifier, _, name = line.partition("|")
        match = re.search(r"VEN_([0-9A-F]{4})", identifier.upper())
        if match and (vendor := PCI_VENDORS.get(int(match[1], 16))):
            gpus.append(Gpu(vendor=vendor, name=name.strip()))
    return gpus


def _through_windows() -> list[Gpu]:
    """WSL2 shows every GPU as one Microsoft device, so Windows is asked what they are."""
    shell = shutil.which("powershell.exe")
    if not shell or not os.path.exists("/dev/dxg"):
        return []
    query = "Get-CimInstance Win32_VideoController | ForEach-Object { $_.PNPDeviceID + '|' + $_.Name }"
    outcome = process.run([shell, "-NoProfile", "-NonInteractive", "-Command", query], timeout=probe_timeout())
    return parse_adapters(outcome.stdout.splitlines())


def _on_pci_bus() -> list[Gpu]:
    gpus = []
    for address in list_folder(_PCI):
        if (read_optional(f"{_PCI}/{address}/class") or "").startswith("0x03"):
            code = (read_optional(f"{_PCI}/{address}/vendor") or "").strip()
            if re.fullmatch(r"0x[0-9a-f]{4}", code) and (vendor := PCI_VENDORS.get(int(code, 16))):
                gpus.append(Gpu(vendor=vendor, name=f"{vendor.upper()} GPU at PCI {address}"))
    return gpus
