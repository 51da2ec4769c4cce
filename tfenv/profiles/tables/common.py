"""Rows that several tables share."""

from dataclasses import dataclass

from tfenv.host.platforms import Platform


@dataclass(frozen=True, kw_only=True)
class Scoped:
    """A row that holds for some releases on some platforms. An empty field means all of them."""

    tensorflow: str = ""
    platforms: tuple[Platform, ...] = ()

    def holds_on(self, platform: str) -> bool:
        return not self.platforms or platform in self.platforms


@dataclass(frozen=True, kw_only=True)
class DistributionRule(Scoped):
    distribution: str
