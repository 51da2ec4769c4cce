"""Rules judge what the inspectors read. Each module lists its own in a table at its end."""
