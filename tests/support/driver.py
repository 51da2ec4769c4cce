"""The stand-in NVIDIA driver of driver.c."""

import subprocess
from dataclasses import dataclass
from pathlib import Path

SOURCE = Path(__file__).with_name("driver.c")
LIST_GPUS = "import tensorflow as tf; print('GPUS', len(tf.config.experimental.list_physical_devices('GPU')))"


@dataclass(frozen=True)
class Driver:
    folder: Path

    def env(self, gpus="8.6", driver="580.65.06", fault="", only=None):
        """Variables that give a process this driver. `only` is "cuda" or "nvml", for half of it."""
        return {
            "LD_LIBRARY_PATH": ":".join(str(self.folder / half) for half in ([only] if only else ["cuda", "nvml"])),
            "STANDIN_GPUS": gpus,
            "STANDIN_DRIVER": driver,
            "STANDIN_FAULT": fault,
        }


def build_driver(folder):
    for half, name, flags in (("cuda", "libcuda.so.1", []), ("nvml", "libnvidia-ml.so.1", ["-DNVML"])):
        (folder / half).mkdir(parents=True, exist_ok=True)
        subprocess.run(
            ["gcc", "-shared", "-fPIC", f"-Wl,-soname,{name}", *flags, SOURCE, "-o", folder / half / name], check=True
        )
    return Driver(folder)


def build_windows_driver(folder):
    for name, flags in (("nvcuda.dll", []), ("nvml.dll", ["-DNVML"])):
        subprocess.run(
            ["x86_64-w64-mingw32-gcc", "-shared", "-static", *flags, SOURCE, "-o", folder / name], check=True
        )
