"""Where things lie inside a runtime's folder."""

from pathlib import Path

from tfenv.profiles.model import Kind
from tfenv.resolver.plan import Build
from tfenv.runtime.manifest import STATE

HOST_PROGRAM = f"{STATE}/embedder"  # runs Python through libpython; see builder/host_program.py


def site_packages(root: Path, build: Build) -> Path:
    if build.requires.platform.is_windows:
        return root / "Lib/site-packages"
    return root / f"lib/python{build.wheel_python}/site-packages"


def wheels_folder(root: Path, build: Build) -> Path:
    """Where the wheels' packages lie, NVIDIA's and AMD's among them."""
    if build.kind is Kind.PYTHON:
        return site_packages(root, build)
    return root


def package_folder(site: Path) -> Path:
    """TensorFlow's own package. Up to 2.1, `tensorflow` is a stub for `tensorflow_core`."""
    if (site / "tensorflow_core").is_dir():
        return site / "tensorflow_core"
    return site / "tensorflow"


def python_executable(build: Build) -> str:
    if build.requires.platform.is_windows:
        return "python.exe"
    return f"bin/python{build.python}"


def python_library(prefix: Path, build: Build) -> Path | None:
    version = build.wheel_python
    patterns = (
        f"python{version.replace('.', '')}.dll",
        f"lib/libpython{version}*.so.1.0",
        f"lib/libpython{version}*.dylib",
    )
    for pattern in patterns:
        if found := sorted(prefix.glob(pattern)):
            return found[0]
    return None


def tensorflow_binaries(root: Path, build: Build) -> list[Path]:
    """TensorFlow's own libraries, which are the ones that open CUDA or ROCm."""
    if build.kind is Kind.PYTHON:
        folder = package_folder(site_packages(root, build))
        patterns = ("libtensorflow*.so*", "python/*_pywrap_tensorflow_*.so")
    else:
        folder = root / "lib"
        patterns = ("libtensorflow*.so*", "_pywrap_tensorflow*.so")
    return [path for pattern in patterns for path in sorted(folder.glob(pattern)) if not path.is_symlink()]


def xla_tools(root: Path, build: Build) -> Path:
    """The folder of ptxas and libdevice, in a CUDA runtime."""
    return wheels_folder(root, build) / "nvidia" / "cuda_nvcc"
