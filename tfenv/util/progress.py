"""How long work tells of its progress."""


class Reporter:
    """Does nothing. Override what you want to hear of."""

    def step(self, text: str) -> None:
        """A phase begins."""

    def detail(self, text: str) -> None:
        """Something happened within the phase. It may be called from any thread."""
