"""A prepared dataset, wherever its lists are kept. NumPy only."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from jaxtyping import Bool, Int

from nis_jax.core.catalog import Catalog
from nis_jax.core.history import Plays
from nis_jax.core.lists import Blocks, Lists
from nis_jax.features.counts import ClickCounts
from nis_jax.features.schema import Schema
from nis_jax.features.taste import Embeddings
from nis_jax.features.vocabulary import ItemTable, Vocabulary

SPLITS = ("train", "validation", "test")
TRAIN, VALIDATION, TEST = range(len(SPLITS))
KEPT_COUNTS = ("before_validation", "before_test", "everything")
SESSION = np.dtype([("session", "u8"), ("split", "i1"), ("start", "i8"), ("end", "i8")])


@dataclass(frozen=True)
class Statistics:
    alphabet: str
    """The training split's most frequent characters."""
    shown: Int[np.ndarray, "splits items"]
    """How many lists of each split hold each item."""
    clicks: Int[np.ndarray, "splits items"]
    schema: Schema
    """Every feature that the dataset has, fitted to the training split."""
    scales: dict[str, list[float]]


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
    reading: dict[str, Any] = field(default_factory=dict, compare=False)
    """How its files were read."""


@dataclass(frozen=True)
class Dataset:
    splits: dict[str, Blocks]
    """Each in a fixed random order, so that any run of its lists is a fair sample.

    In the training split, it is bundles of lists with one prefix that are in random order.
    """
    retrieved_again: Blocks
    """Some of the training split again, with the search engine's candidates."""
    catalog: Catalog
    listed: Bool[np.ndarray, " items"]
    """The items that may be saved and served: the catalog's, which come first, or else all."""
    statistics: Statistics
    summary: Summary
    counts: Callable[[str], ClickCounts]
    """Gives one of `KEPT_COUNTS`."""
    sessions: Callable[[], np.ndarray]
    """Gives a `SESSION` record for each session, in order of its hash."""
    embeddings: Embeddings = field(default_factory=Embeddings)
    plays: Callable[[], Plays] = Plays
    """Gives the histories of the people in the validation and test splits."""

    def item_table(self, vocabulary: Vocabulary, schema: Schema) -> ItemTable:
        return ItemTable.of(self.catalog, vocabulary, schema, self.embeddings.vectors)

    def training(self, all_splits: bool = False, again: bool = False) -> Blocks:
        logged = self.splits.values() if all_splits else [self.splits["train"]]
        return Chained([*logged, *[self.retrieved_again] * again])

    def vocabulary(
        self, min_shown: int = 1, min_clicks: int = 0, all_splits: bool = False
    ) -> Vocabulary:
        """An item gets an embedding of its own if it reaches both minimums."""
        used = slice(None if all_splits else 1)
        shown, clicks = self.statistics.shown[used].sum(0), self.statistics.clicks[used].sum(0)
        known = (shown >= min_shown) & (clicks >= min_clicks) & self.listed
        embedded = np.flatnonzero(known & (not self.summary.invented))
        item_ids = [self.catalog.item_id[item] for item in embedded]
        return Vocabulary(self.statistics.alphabet, item_ids, self.statistics.scales)

    @cached_property
    def served(self) -> Catalog:
        """The listed items alone."""
        return self.catalog.take(np.flatnonzero(self.listed).tolist())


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
