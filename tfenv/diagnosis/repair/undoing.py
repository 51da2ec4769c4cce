"""The commands that take a repair back, and their record in the environment."""

import contextlib
from collections.abc import Sequence
from datetime import datetime, timezone
from itertools import count
from pathlib import Path

from tfenv.diagnosis.inspectors.python_env import Environment
from tfenv.diagnosis.package_advice import exact_steps
from tfenv.diagnosis.repair.model import Repair
from tfenv.findings import Command, Links
from tfenv.locker.changes import Change
from tfenv.util.drafts import write_atomic
from tfenv.util.files import to_json
from tfenv.util.records import dump

RECORDS = "tfenv-undo"  # a folder in the environment


def undo_steps(changes: Sequence[Change], links: Sequence[Links], env: Environment) -> list[Command]:
    """`env` is as it was before the changes. A reinstall is not taken back, since that would restore damage."""
    back = [Change(change.name, change.new, change.old) for change in changes if change.old != change.new]
    return [*map(_unlink, links), *exact_steps(back, env)]


def _unlink(links: Links) -> Command:
    """-lname takes a pattern, so the links are told by the two folders above their targets."""
    tests = [word for source in links.sources for word in ("-o", "-lname", f"*/{source.parent.name}/{source.name}/*")]
    return Command.of("find", "-H", links.destination, "-maxdepth", "1", "(", *tests[1:], ")", "-delete", windows=False)


def changes_since(before: Environment, now: Environment) -> list[Change]:
    """What an installer did, which is not always what it was asked."""
    old = {name: package.version for name, package in before.packages.items()}
    new = {name: package.version for name, package in now.packages.items()}
    return [
        Change(name, old.get(name), new.get(name)) for name in sorted({*old, *new}) if old.get(name) != new.get(name)
    ]


def write_record(repair: Repair, env: Environment) -> Path:
    """Written before anything is changed, so that it is there whatever interrupts."""
    paths = (env.prefix / RECORDS / f"{number}.json" for number in count(1))
    path = next(path for path in paths if not path.exists())
    record = {
        "schema": 1,
        "time": datetime.now(timezone.utc).isoformat(timespec="seconds"),
        "changes": repair.changes,
        "actions": repair.actions,
        "undo": repair.undo,
        "packages_before": sorted(package.pinned for package in env.packages.values()),
    }
    write_atomic(path, to_json(dump(record)))
    return path


def remove_record(path: Path) -> None:
    path.unlink()
    with contextlib.suppress(OSError):  # it holds earlier ones
        path.parent.rmdir()
