"""What a project's files say, gathered in one value that each step corrects, and the note that tells the user of it."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field, fields, replace
from pathlib import Path

from tfenv.findings import Finding, info
from tfenv.projects.python.lines import Line
from tfenv.projects.requirements_files import ParsedRequirements, Requirements
from tfenv.util.wording import listing


@dataclass
class Reading:
    """What one file of a project declares, or several together."""

    files: list[Path] = field(default_factory=list)
    packages: list[Line] = field(default_factory=list)
    constraints: list[Line] = field(default_factory=list)
    locked: list[Line] = field(default_factory=list)  # the versions in the project's lock
    needs: dict[str, list[str]] = field(default_factory=dict)  # by the lock, for each NAME or NAME[EXTRA]
    overrides: list[Line] = field(default_factory=list)
    ties: list[Line] = field(default_factory=list)  # packages with an index, whether or not they are asked for
    options: Requirements = field(default_factory=Requirements)  # indexes and the like, with no lines
    python: str = ""  # a specifier
    cuda: list[Line] = field(default_factory=list)  # the lines that ask for CUDA
    extras: dict[str, list[Line]] = field(default_factory=dict)
    is_package: bool = False
    name: str = ""  # the package's
    has_own_sources: bool = False  # its package's requirements do not say where those come from
    workspace: Path | None = None  # the folder that holds its lock, if that is another
    from_conda: bool = False  # its TensorFlow is conda's build, which has other requirements than the wheel
    is_export: bool = False  # it lists all that an environment held
    conda_names: dict[str, str] = field(default_factory=dict)  # conda's name for each package that was listed for it
    is_moved: bool = False  # it gets another release than the one that it names
    exclude_newer: str = ""  # the day that it gives uv
    left_out: dict[str, list[str]] = field(default_factory=dict)  # by reason
    changes: list[str] = field(default_factory=list)  # sentences
    findings: list[Finding] = field(default_factory=list)

    @classmethod
    def of(cls, path: Path, listed: ParsedRequirements) -> "Reading":
        """The reading of a requirements file."""
        return cls(
            files=[path, *listed.options.files],
            packages=list(map(Line.of, listed.packages)),
            constraints=list(map(Line.of, listed.constraints)),
            options=listed.options,
        )

    @property
    def names_tensorflow(self) -> bool:
        return any(line.is_tensorflow for line in self.packages)

    def leave_out(self, reason: str, items: Iterable[object]) -> None:
        for item in items:
            self.left_out.setdefault(reason, []).append(str(item))

    def change(self, old: object, new: object, reason: str) -> None:
        self.changes.append(f"{old} becomes {new}: {reason}.")

    def add(self, other: "Reading") -> None:
        """Adds all of another reading. Where there can be only one value, this reading keeps its own."""
        _merge(self, other, but=("options", "left_out"))
        _merge(self.options, other.options)
        for reason, items in other.left_out.items():
            self.leave_out(reason, items)

    def requirements(self, first: Requirements) -> Requirements:
        """All that the project asks for, as text, after the lines of the user's own requirements files."""
        listed = replace(first)
        packages = _texts(self.packages)
        constraints = _texts([*self.constraints, *self.locked])
        overrides = _texts(self.overrides)
        _merge(listed, replace(self.options, packages=packages, constraints=constraints, overrides=overrides))
        return listed

    def summary(self, root: Path) -> Finding:
        """The note that names the files that were read, and all that was changed or left out."""
        names = dict.fromkeys(Path(os.path.relpath(file, root)).as_posix() for file in self.files)
        lines = [*dict.fromkeys(self.changes), *self.describe_left_out()]
        return info("project-read", f"read {listing(names)}", "\n".join(lines))

    def describe_left_out(self) -> list[str]:
        return [f"Left out {listing(dict.fromkeys(items))}: {reason}." for reason, items in self.left_out.items()]


def _texts(lines: Iterable[Line]) -> list[str]:
    return list(dict.fromkeys(str(line.parts) for line in lines))


def _merge(into: Reading | Requirements, other: Reading | Requirements, but: Iterable[str] = ()) -> None:
    for name in {each.name for each in fields(into)} - set(but):
        ours = getattr(into, name)
        theirs = getattr(other, name)
        if isinstance(ours, list | tuple):
            setattr(into, name, ours + theirs)
        elif isinstance(ours, dict):
            setattr(into, name, theirs | ours)
        else:
            setattr(into, name, ours or theirs)
