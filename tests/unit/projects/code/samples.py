"""Small projects for the tests of the code readers."""

import json
import textwrap

from tfenv.projects.code.repository import read_code


def write(root, files):
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else textwrap.dedent(content).lstrip("\n").encode())
    return root


def notebook(*cells, **metadata):
    """The bytes of a notebook in format 4. A cell is its code, or a whole table."""
    cells = [
        cell if isinstance(cell, dict) else {"cell_type": "code", "source": cell.splitlines(True), "outputs": []}
        for cell in cells
    ]
    return json.dumps({"cells": cells, "metadata": metadata, "nbformat": 4}, indent=1, ensure_ascii=False).encode()


def code_of(root, files):
    return read_code(write(root, files))


def needs(root, files):
    """By name, how much a project needs it. A text stands for a project of one script."""
    files = {"main.py": files} if isinstance(files, str) else files
    return {use.name: use.need.name.lower() for use in code_of(root, files).uses}
