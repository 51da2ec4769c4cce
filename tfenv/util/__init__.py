"""Files, child processes and binary headers: plumbing that knows nothing of TensorFlow."""
