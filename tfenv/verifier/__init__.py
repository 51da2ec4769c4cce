"""Runs TensorFlow in a child process, for deploy, check --full and doctor."""
