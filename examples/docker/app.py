"""Checks at start-up that there is a GPU, then computes. ALLOW_CPU=1 lets it run without one."""

import os
import sys

import tensorflow as tf

gpus = tf.config.list_physical_devices("GPU")
if not gpus and not os.environ.get("ALLOW_CPU"):
    sys.exit("TensorFlow sees no GPU. Start the container with --gpus all, or set ALLOW_CPU=1.")
result = tf.matmul([[1.0, 2.0]], [[3.0], [4.0]])
print(f"user {os.getuid()} computed {result.numpy().item():g} on {result.device}")
