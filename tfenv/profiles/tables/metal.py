"""The types of metal.toml."""

from dataclasses import dataclass

from tfenv.profiles.tables.common import Scoped


@dataclass(frozen=True, kw_only=True)
class MetalPair(Scoped):
    metal: str
    macos: str


@dataclass(frozen=True, kw_only=True)
class MetalTable:
    pairs: tuple[MetalPair, ...]
