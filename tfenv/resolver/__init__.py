"""From a request and a target to a plan. It reads no disk, network or environment. Start at matcher.py."""
