"""Builds a runtime folder from a lock."""
