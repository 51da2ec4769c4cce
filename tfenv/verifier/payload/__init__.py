"""Scripts that run in child processes, mostly on a deployed Python, which may be as old as 3.7."""
