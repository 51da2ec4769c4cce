"""Reads facts from a project's scripts, notebooks, history and instructions. Nothing of the project is run."""
