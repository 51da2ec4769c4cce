"""Reads users' project files into a request."""
