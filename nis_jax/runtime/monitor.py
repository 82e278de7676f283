"""What long work tells whoever is watching."""

from typing import NamedTuple


class Status(NamedTuple):
    step: int
    steps: int
    loss: float
    validation_ndcg: float | None
    pairs_per_second: float
    seconds_left: float


class Monitor:
    """Hears everything and says nothing. The command line overrides it."""

    def notice(self, message: str) -> None:
        pass

    def status(self, status: Status) -> None:
        pass

    def count(self, what: str, done: int, total: int) -> None:
        """Progress of work other than training."""
