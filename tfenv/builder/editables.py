"""Ties a runtime to its editable projects by relative paths, so that they can be moved together."""

import os
from pathlib import Path

from tfenv.builder.records import read_records
from tfenv.findings import Finding, info, warning
from tfenv.runtime.machine import Machine
from tfenv.sources.source_packages import line_for
from tfenv.storage import layout
from tfenv.storage.editables import link_from, write_editables
from tfenv.storage.lockfile import LockedRuntime
from tfenv.util.drafts import write_atomic
from tfenv.util.package_lines import Origin


def link_editables(root: Path, locked: LockedRuntime) -> list[Finding]:
    files = [file for file in locked.files if file.origin is Origin.EDITABLE]
    if not files:
        return []
    folders = {file.name: line_for(file, locked.build.packages.own_lines).path for file in files}
    write_editables(root, folders)
    site = layout.site_packages(root, locked.build)
    records = read_records(site)
    findings = []
    for name, folder in folders.items():
        paths = [site / path for path in records[name].hashes if "/" not in path]
        for path in paths:
            if path.suffix == ".pth":
                _make_relative(path)
        findings.append(_describe(name, is_movable=not any(_mentions(path, folder) for path in paths)))
        if locked.platform != Machine.local().system.platform:
            findings.append(_for_another_platform(name, link_from(root.parents[1], folder), locked))
    return findings


def _make_relative(path: Path) -> None:
    lines = []
    for line in path.read_text(encoding="utf-8", errors="surrogateescape").splitlines():
        if os.path.isabs(line):
            line = link_from(path.parent, line)
        lines.append(line)
    write_atomic(path, "\n".join(lines) + "\n")


def _mentions(path: Path, folder: str) -> bool:
    absolute = os.fsencode(os.path.abspath(folder))
    return path.suffix in (".py", ".pth") and any(quote + absolute in path.read_bytes() for quote in (b"'", b'"'))


def _for_another_platform(name: str, link: str, locked: LockedRuntime) -> Finding:
    title = f"the code of {name} is not in this deployment for {locked.platform}"
    cause = f"It is editable, so it is looked for at {link}, seen from the deployment, and nothing of it is compiled."
    fix = "Copy the project with the deployment. For one that stands alone, ask for the folder without -e."
    return warning("editable-not-packed", title, cause, fix)


def _describe(name: str, is_movable: bool) -> Finding:
    title = f"{name} is editable: the runtime runs it from its own folder"
    if is_movable:
        cause = "Edits take effect at once. Move or copy that folder and the deployment together."
        return info("editable", title, cause)
    cause = "Its build backend has written that folder's absolute path into the runtime."
    return warning("editable", title, cause, "After a move, deploy with --rebuild.")
