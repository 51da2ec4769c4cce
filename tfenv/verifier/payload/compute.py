"""Loads a runtime by its recipe and computes known answers.

Reports one JSON line a stage, so that a crash shows where it happened.
"""

from __future__ import annotations

import ctypes
import json
import os
import runpy
import sys
from typing import Any

HERE = os.path.dirname(os.path.abspath(__file__))


def say(**facts: object) -> None:
    print("\ntfenv:" + json.dumps(facts), flush=True)


def mapped_files() -> list[str]:
    if not os.path.exists("/proc/self/maps"):
        return []
    with open("/proc/self/maps", "rb") as maps:
        return sorted(
            {os.fsdecode(line[line.index(b"/") :].rstrip(b"\n")) for line in maps if b".so" in line and b"/" in line}
        )


def prove_python(job: dict[str, Any]) -> None:
    import numpy
    import tensorflow as tf

    say(version=tf.__version__, stage="listing devices")
    found = tf.config.experimental.list_physical_devices()
    gpus = [
        device.name.replace("physical_device", "device") for device in found if device.device_type in ("GPU", "DML")
    ]
    say(gpus=gpus, stage="computing")
    config = tf.compat.v1.ConfigProto(allow_soft_placement=False)
    config.gpu_options.allow_growth = True
    answers = []
    for device in gpus if job["use_gpu"] and gpus else ["/device:CPU:0"]:
        # Inputs are fed, because constants would be folded on the CPU.
        with tf.Graph().as_default(), tf.device(device):
            matrix, image, x = (tf.compat.v1.placeholder(tf.float32, shape) for shape in ([2, 2], [1, 3, 3, 1], []))
            convolved = tf.nn.conv2d(image, tf.reshape(matrix, [2, 2, 1, 1]), [1, 1, 1, 1], "VALID")
            y = tf.square(x)
            gradient = tf.gradients([y, tf.square(tf.square(y))], [x])[0]
            feed = {matrix: [[1, 2], [3, 4]], image: numpy.arange(9).reshape(1, 3, 3, 1), x: 3}
            with tf.compat.v1.Session(config=config) as session:
                results = session.run(
                    {"matmul": tf.matmul(matrix, matrix), "convolution": convolved, "gradient": gradient}, feed
                )
        answers.append({name: numpy.ravel(value).tolist() for name, value in results.items()})
    say(answers=answers)


def main() -> None:
    job = json.load(sys.stdin)
    root, recipe = job["root"], job["recipe"]
    try:
        say(stage="loading libraries")
        if recipe["library"]:
            if sys.platform == "linux":
                ctypes.CDLL("libstdc++.so.6")  # .NET has loaded the system's before any of the runtime's
            follow = runpy.run_path(os.path.join(HERE, "..", "..", "runtime", "load_recipe.py"))
            follow["load_libraries"](root, recipe)
        for path in job["open"]:
            ctypes.CDLL(path)
        say(stage="loading TensorFlow")
        if recipe["library"]:
            runpy.run_path(os.path.join(HERE, "c_api.py"))["prove"](os.path.join(root, recipe["library"]), job, say)
        else:
            prove_python(job)
        say(mapped=mapped_files(), done=True)
    except Exception as problem:
        say(error=f"{type(problem).__name__}: {problem}")
    os._exit(0)  # TensorFlow's own shutdown is slow, and is not what is being tested


if __name__ == "__main__":
    main()
