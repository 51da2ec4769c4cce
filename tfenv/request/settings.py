"""The request as it was written, in flags or in a project's file, and the keys that it is written with."""

import enum
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from tfenv.request.model import ParsedRequest
from tfenv.request.target import TargetSpec
from tfenv.util.package_lines import split_line


class Shape(enum.Enum):
    """What a value must be, in the words of an error."""

    SWITCH = "true or false"
    TEXT = "text in quotes"
    LIST = "a list of texts in quotes"
    TEXT_OR_LIST = "text in quotes, or a list of those"
    TABLE = "a table"


@dataclass(frozen=True)
class Key:
    name: str
    shape: Shape
    example: str
    flag: str = ""  # the flag's name, where the key has another. It serves as a key too, and may hold one item
    is_path: bool = False

    @property
    def field(self) -> str:
        """The key's name in Settings."""
        return self.name.replace("-", "_")

    @property
    def spellings(self) -> set[str]:
        return {self.name, self.field, self.flag, self.flag.replace("-", "_")} - {""}

    @property
    def advice(self) -> str:
        return f"Write it like this:  {self.name} = {self.example}"


# In the order in which `tfenv init` writes them.
KEYS = (
    Key("tensorflow", Shape.TEXT, '"2.18"'),
    Key("python", Shape.TEXT, '"3.11"'),
    Key("gpu", Shape.SWITCH, "true"),
    Key("cpu", Shape.SWITCH, "true"),
    Key("profiles", Shape.LIST, '["cuda", "cpu"]', flag="profile"),
    Key("libtensorflow", Shape.SWITCH, "true"),
    Key("source", Shape.TEXT, '"wheel"'),
    Key("binding", Shape.TEXT, '"tensorflow.net==0.150.0"'),
    Key("project", Shape.TEXT, '"MyApp.csproj"', is_path=True),
    Key("model", Shape.TEXT, '"models/classifier.keras"', is_path=True),
    Key("allow-unlisted", Shape.SWITCH, "true"),
    Key("target", Shape.TEXT, '"server.json"', is_path=True),
    Key("platforms", Shape.LIST, '["linux-x64", "win-x64"]', flag="platform"),
    Key("driver", Shape.TEXT, '"535.104.05"'),
    Key("compute-capabilities", Shape.LIST, '["8.6"]', flag="compute-capability"),
    Key("gfx", Shape.TEXT, '"gfx1100"'),
    Key("rocm", Shape.TEXT, '"6.4.2"'),
    Key("packages", Shape.LIST, '["pandas", "tqdm>=4.66"]', flag="with"),
    Key("requirements", Shape.TEXT_OR_LIST, '["requirements.txt"]', flag="requirement", is_path=True),
    Key("constraints", Shape.LIST, '["numpy<2"]', flag="constrain"),
    Key("without", Shape.LIST, '["imagemagick"]'),
    Key("pre", Shape.SWITCH, "true"),
    Key("exclude-newer", Shape.TEXT, '"2021-09-01"'),
    Key("skip-imports", Shape.LIST, '["opencv-python"]', flag="skip-import"),
    Key("slim", Shape.SWITCH, "true"),
    Key("directory", Shape.TEXT, '"tf-runtime"', is_path=True),
    Key("env", Shape.TABLE, '{ TF_CPP_MIN_LOG_LEVEL = "2" }'),
)
BY_SPELLING = {spelling: key for key in KEYS for spelling in key.spellings}


@dataclass(frozen=True, kw_only=True)
class Settings:
    """One field for each request flag. Paths are relative to the working folder."""

    tensorflow: str | None = None
    python: str | None = None
    gpu: bool = False
    profiles: tuple[str, ...] = ()
    libtensorflow: bool = False
    source: str | None = None
    binding: str | None = None
    project: Path | None = None
    model: Path | None = None
    allow_unlisted: bool = False
    target: Path | None = None
    platforms: tuple[str, ...] = ()
    driver: str | None = None
    compute_capabilities: tuple[str, ...] = ()
    gfx: str | None = None
    rocm: str | None = None
    packages: tuple[str, ...] = ()
    requirements: tuple[Path, ...] = ()
    constraints: tuple[str, ...] = ()
    without: tuple[str, ...] = ()
    pre: bool = False
    exclude_newer: str | None = None
    skip_imports: tuple[str, ...] = ()
    slim: bool = False
    env: dict[str, str] = field(default_factory=dict)

    def given(self) -> dict[str, Any]:
        """The fields that were set."""
        defaults = Settings()
        values = {each.name: getattr(self, each.name) for each in fields(self)}
        return {name: value for name, value in values.items() if value != getattr(defaults, name)}

    @property
    def target_spec(self) -> TargetSpec:
        return TargetSpec(
            file=self.target,
            platforms=self.platforms,
            driver=self.driver,
            compute_capabilities=self.compute_capabilities,
            gfx=self.gfx,
            rocm=self.rocm,
        )

    def overlaid_with(self, flags: "Settings") -> "Settings":
        """A flag replaces its key and those that it rules out. Packages, files, limits and variables add up."""
        below = self
        if flags.gpu or flags.profiles:
            below = replace(below, gpu=False, profiles=())
        if flags.project:
            below = replace(below, binding=None)
        if flags.target or flags.platforms:
            below = replace(below, target=None, platforms=())
        unwanted = set(map(package_name, flags.without))
        wanted = tuple(line for line in self.packages if package_name(line) not in unwanted)
        still_unwanted = [name for name in self.without if package_name(name) not in map(package_name, flags.packages)]
        return replace(
            replace(below, **flags.given()),
            packages=_replacing_by_name(wanted, flags.packages),
            constraints=_replacing_by_name(self.constraints, flags.constraints),
            requirements=tuple(dict.fromkeys((*self.requirements, *flags.requirements))),
            without=tuple(dict.fromkeys((*still_unwanted, *flags.without))),
            skip_imports=tuple(dict.fromkeys((*self.skip_imports, *flags.skip_imports))),
            env=self.env | flags.env,
        )


def relocated(text: str, locate: Callable[[str], str | os.PathLike[str]]) -> str:
    """A package's line with its path, if it has one, passed through `locate`."""
    line = split_line(text)
    if not line.is_path:
        return text
    return str(line.at(locate(line.location)))


def package_name(text: str) -> str:
    """The normalised name in a package's line, or else its folder or address."""
    return split_line(text).key


def _replacing_by_name(lines: tuple[str, ...], new: tuple[str, ...]) -> tuple[str, ...]:
    replacing = [line for line in new if line not in lines]
    kept = [line for line in lines if line in new or not any(_replaces(other, line) for other in replacing)]
    return tuple(dict.fromkeys((*kept, *new)))


def _replaces(new: str, old: str) -> bool:
    """A line with a marker leaves the package's lines with other markers alone."""
    markers = [re.sub(r"[\s'\"]", "", split_line(line).marker) for line in (new, old)]
    return package_name(new) == package_name(old) and (not all(markers) or markers[0] == markers[1])


def settings_of(request: ParsedRequest) -> Settings:
    """The settings that ask for a request again. They name the files that its lines came from, if it does."""
    build = request.as_text().build
    files = request.files
    target = request.target
    same = ("tensorflow", "python", "gpu", "profiles", "libtensorflow", "source", "binding", "allow_unlisted", "pre")
    return Settings(
        **{name: getattr(build, name) for name in same},
        project=Path(files.project) if files.project else None,
        model=Path(request.model) if request.model else None,
        target=target.file,
        platforms=target.platforms,
        driver=target.driver,
        compute_capabilities=target.compute_capabilities,
        gfx=target.gfx,
        rocm=target.rocm,
        packages=tuple(line for line in build.packages if line not in files.packages),
        requirements=tuple(map(Path, files.paths)),
        constraints=tuple(line for line in build.constraints if line not in files.constraints),
        without=files.without,
        exclude_newer=request.exclude_newer,
        skip_imports=request.skip_imports,
        slim=request.slim,
        env=dict(request.env),
    )
