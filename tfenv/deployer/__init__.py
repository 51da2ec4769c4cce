"""From a plan to a verified folder: lock, build, wire, verify, switch."""
