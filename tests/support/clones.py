"""Small repositories with dated commits."""

import json
from datetime import date

from tests.support.cli import need, run

TODAY = str(date.today())


def commit(folder, day, files):
    """Writes the files and commits them on that day. With no day, the folder gets no history."""
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
    if day:
        need("git")
        git = ["git", "-C", folder, "-c", "user.name=Test", "-c", "user.email=test@example.test"]
        dates = dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), f"{day}T00:00:01Z")
        run(*git, "init")
        run(*git, "add", "--", *files)
        run(*git, "commit", "--message", "Change", env=dates)
    return folder


def notebook(*sources, python="3.10.4"):
    cells = [{"cell_type": "code", "metadata": {}, "outputs": [], "source": source} for source in sources]
    metadata = {"language_info": {"name": "python", "version": python}}
    return json.dumps({"nbformat": 4, "nbformat_minor": 4, "metadata": metadata, "cells": cells})
