"""What the user asks for."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import unquote


@dataclass(frozen=True, kw_only=True)
class Request:
    """The fields match the command line's flags. With none set, tfenv picks the best build for the machine."""

    gpu: bool = False
    profiles: Sequence[str] = ()
    tensorflow: str | None = None
    python: str | None = None
    libtensorflow: bool = False
    source: str | None = None
    binding: str | None = None
    packages: Sequence[str] = ()  # --with, and the lines of -r files
    constraints: Sequence[str] = ()
    allow_unlisted: bool = False

    def arguments(self) -> list[str]:
        """The flags that choose the build, as they would be typed."""
        flags = ["--gpu"] if self.gpu else []
        if self.profiles:
            flags += ["--cpu"] if list(self.profiles) == ["cpu"] else ["--profile", ",".join(self.profiles)]
        flags += ["--libtensorflow"] if self.libtensorflow else []
        for name in ("binding", "tensorflow", "python", "source"):
            flags += [f"--{name}", value] if (value := getattr(self, name)) else []
        return flags + (["--allow-unlisted"] if self.allow_unlisted else [])


def wheel_file_name(location: str) -> str:
    return unquote(re.split(r"[\\/]", re.split(r"[?#]", location)[0] if "://" in location else location)[-1])
