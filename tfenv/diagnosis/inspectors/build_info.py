"""What an installed TensorFlow was built for, read from its files without importing it."""

import re
from dataclasses import dataclass
from pathlib import Path

from tfenv.util.files import read_optional


@dataclass(frozen=True)
class BuildInfo:
    """None means that the files do not say."""

    is_cuda: bool | None = None
    is_rocm: bool | None = None
    cuda: str | None = None
    cudnn: str | None = None
    kernels: tuple[str, ...] = ()  # the compute capabilities that it has machine code for


def read_build_info(folder: Path) -> BuildInfo:
    module = read_optional(folder / "python/platform/build_info.py") or ""
    return parse_build_info(module, read_optional(folder / "include/third_party/gpus/cuda/cuda_config.h") or "")


def parse_build_info(module: str, header: str) -> BuildInfo:
    """The module has held assignments, a dict and an OrderedDict in turn. From 2.22 the versions are in the header."""

    def flag(name: str) -> bool | None:
        match = re.search(rf"{name}\W{{1,6}}(True|False)", module)
        return match and match[1] == "True"

    def version(name: str) -> str | None:
        match = re.search(rf"{name}_version(?:_number)?\W{{1,6}}(\d{{1,2}}(?:\.\d{{1,3}}){{0,2}})['\"]", module)
        match = match or re.search(rf'TF_{name.upper()}_VERSION "(\d{{1,2}}(?:\.\d{{1,3}}){{0,2}})"', header)
        return match and match[1]

    listed = re.search(r"TF_CUDA_COMPUTE_CAPABILITIES ([\d, ]{1,200})", header)
    levels = re.findall(r"(?:sm|compute)_(\d{2,3})", module) or re.findall(r"\d{2,3}", listed[1] if listed else "")
    kernels = tuple(dict.fromkeys(f"{level[:-1]}.{level[-1]}" for level in levels))
    return BuildInfo(flag("is_cuda_build"), flag("is_rocm_build"), version("cuda"), version("cudnn"), kernels)
