"""Loads TensorFlow as the job on standard input says, and computes the known answers.

Reports one JSON line a stage, so that a crash shows where it happened. engine.py reads them.
"""

from __future__ import annotations

import ctypes
import importlib
import json
import os
import runpy
import sys
from typing import Any

HERE = os.path.dirname(os.path.abspath(__file__))
CPU = "/device:CPU:0"


def report(**facts: object) -> None:
    print("\ntfenv:" + json.dumps(facts), flush=True)


def mapped_files() -> list[str]:
    if not os.path.exists("/proc/self/maps"):
        return []
    with open("/proc/self/maps", "rb") as maps:
        lines = [line for line in maps if b".so" in line and b"/" in line]
    return sorted({os.fsdecode(line[line.index(b"/") :].rstrip(b"\n")) for line in lines})


class PythonApi:
    """TensorFlow's Python package. c_api.py has the same three members for the C library."""

    def __init__(self) -> None:
        self.numpy = importlib.import_module("numpy")
        self.tf = importlib.import_module("tensorflow")
        self.version = self.tf.__version__

    def gpus(self) -> list[str]:
        devices = self.tf.config.experimental.list_physical_devices()
        names = [device.name for device in devices if device.device_type in ("GPU", "DML")]
        return [name.replace("physical_device", "device") for name in names]

    def compute(self, device: str) -> dict[str, list[float]]:
        tf = self.tf
        config = tf.compat.v1.ConfigProto(allow_soft_placement=False)
        config.gpu_options.allow_growth = True
        with tf.Graph().as_default(), tf.device(device):
            # Inputs are fed, because constants would be folded on the CPU.
            matrix = tf.compat.v1.placeholder(tf.float32, [2, 2])
            image = tf.compat.v1.placeholder(tf.float32, [1, 3, 3, 1])
            x = tf.compat.v1.placeholder(tf.float32, [])
            y = tf.square(x)
            outputs = {
                "matmul": tf.matmul(matrix, matrix),
                "convolution": tf.nn.conv2d(image, tf.reshape(matrix, [2, 2, 1, 1]), [1, 1, 1, 1], "VALID"),
                "gradient": tf.gradients([y, tf.square(tf.square(y))], [x])[0],
            }
            inputs = {matrix: [[1, 2], [3, 4]], image: self.numpy.arange(9).reshape(1, 3, 3, 1), x: 3}
            with tf.compat.v1.Session(config=config) as session:
                results = session.run(outputs, inputs)
        return {name: self.numpy.ravel(value).tolist() for name, value in results.items()}


def load_libraries(job: dict[str, Any]) -> None:
    if job["recipe"]["library"]:  # a Python runtime applies its recipe itself, as it starts
        if sys.platform == "linux":
            ctypes.CDLL("libstdc++.so.6")  # .NET has loaded the system's before any of the runtime's
        load_recipe = runpy.run_path(os.path.join(HERE, "..", "..", "runtime", "load_recipe.py"))
        load_recipe["load_libraries"](job["root"], job["recipe"])
    for path in job["libraries"]:
        ctypes.CDLL(path)


def load_tensorflow(job: dict[str, Any]) -> Any:
    library = job["recipe"]["library"]
    if not library:
        return PythonApi()
    api = runpy.run_path(os.path.join(HERE, "c_api.py"))["CApi"](os.path.join(job["root"], library))
    report(missing_symbols=[name for name in job["symbols"] if not hasattr(api.library, name)])
    return api


def verify(job: dict[str, Any]) -> None:
    report(stage="loading libraries")
    load_libraries(job)
    report(stage="loading TensorFlow")
    api = load_tensorflow(job)
    report(stage="listing devices", version=api.version)
    gpus = api.gpus()
    report(stage="computing", gpus=gpus)
    devices = [CPU]
    if job["use_gpu"] and gpus:
        devices = gpus
    report(answers=[api.compute(device) for device in devices])
    report(mapped=mapped_files(), done=True)


def main() -> None:
    try:
        verify(json.load(sys.stdin))
    except Exception as problem:
        report(error=f"{type(problem).__name__}: {problem}")
    os._exit(0)  # TensorFlow's own shutdown is slow, and is not what is being tested


if __name__ == "__main__":
    main()
