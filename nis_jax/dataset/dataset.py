"""A prepared dataset, wherever its lists are kept. NumPy only."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from jaxtyping import Int

from nis_jax.catalog import Catalog
from nis_jax.features.counts import ClickCounts
from nis_jax.features.lists import Blocks, Lists
from nis_jax.features.vocabulary import POPULARITY_QUANTILES, Vocabulary

SPLITS = ("train", "validation", "test")
SESSION = np.dtype([("session", "u8"), ("split", "i1"), ("start", "i8"), ("end", "i8")])


@dataclass(frozen=True)
class Statistics:
    alphabet: str
    """The training split's most frequent characters."""
    shown: Int[np.ndarray, "splits items"]
    """How many lists of each split hold each item."""
    clicks: Int[np.ndarray, "splits items"]


@dataclass(frozen=True)
class Summary:
    fingerprint: str
    """Equal for datasets with equal content."""
    has_logged_order: bool
    has_time: bool
    retrieved: bool
    """Whether the candidates come from retrieval, because the log had none."""
    report: list[str]
    simulated: bool = False
    """Whether training made the log itself, from a catalog."""
    invented: bool = False
    """Whether its clicks must not be remembered, as counts or in item embeddings."""
    origin: dict[str, Any] | None = field(default=None, compare=False)
    """Where the logs were, to read another of their columns later."""


@dataclass(frozen=True)
class Dataset:
    splits: dict[str, Blocks]
    """Each in a fixed random order, so that any run of its lists is a fair sample."""
    engine: Blocks
    """Some of the training split again, with the search engine's candidates."""
    catalog: Catalog
    statistics: Statistics
    summary: Summary
    counts: Callable[[str], ClickCounts]
    """Gives the click counts `before_test`, or over `everything`."""
    sessions: Callable[[], np.ndarray]
    """Gives a `SESSION` record for each session, in order of its hash."""

    def training(self, all_splits: bool = False, engine: bool = False) -> Blocks:
        logged = self.splits.values() if all_splits else [self.splits["train"]]
        return Chained([*logged, *[self.engine] * engine])

    def vocabulary(
        self, min_shown: int = 1, min_clicks: int = 0, all_splits: bool = False
    ) -> Vocabulary:
        """An item gets an embedding of its own if it reaches both minimums."""
        used = slice(None if all_splits else 1)
        shown, clicks = self.statistics.shown[used].sum(0), self.statistics.clicks[used].sum(0)
        known = (shown >= min_shown) & (clicks >= min_clicks)
        embedded = np.flatnonzero(known & (not self.summary.invented))
        catalog = self.catalog
        popularity = np.array(catalog.popularity, np.float64)[shown > 0]
        popularity = popularity[~np.isnan(popularity)]
        levels = (np.arange(POPULARITY_QUANTILES) + 0.5) / POPULARITY_QUANTILES
        quantiles = np.quantile(popularity, levels, method="lower") if len(popularity) else []
        return Vocabulary(
            alphabet=self.statistics.alphabet,
            item_ids=[catalog.item_id[i] for i in embedded],
            popularity_quantiles=list(map(float, quantiles)),
        )


@dataclass(frozen=True)
class InMemory:
    """Some of `lists`, as blocks."""

    lists: Lists
    order: Int[np.ndarray, " chosen"]
    block_size: int = 4096

    @property
    def sizes(self) -> list[int]:
        starts = range(0, len(self.order), self.block_size)
        return [min(self.block_size, len(self.order) - start) for start in starts]

    def block(self, index: int) -> Lists:
        return self.lists.take(self.order[index * self.block_size :][: self.block_size])


@dataclass(frozen=True)
class Chained:
    parts: Sequence[Blocks]

    @property
    def sizes(self) -> list[int]:
        return [size for part in self.parts for size in part.sizes]

    def block(self, index: int) -> Lists:
        part, place = self._places[index]
        return part.block(place)

    @cached_property
    def _places(self) -> list[tuple[Blocks, int]]:
        return [(part, place) for part in self.parts for place in range(len(part.sizes))]
