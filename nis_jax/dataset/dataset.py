"""A prepared dataset, wherever its lists are kept. NumPy only."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Int

from nis_jax.catalog import Catalog
from nis_jax.features.lists import Blocks, Lists
from nis_jax.features.vocabulary import POPULARITY_QUANTILES, Vocabulary

SPLITS = ("train", "validation", "test")


@dataclass(frozen=True)
class Statistics:
    """Counted on the training split alone."""

    alphabet: str
    shown: Int[np.ndarray, " items"]
    clicks: Int[np.ndarray, " items"]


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


@dataclass(frozen=True)
class Dataset:
    splits: dict[str, Blocks]
    """Each in a fixed random order, so that any run of its lists is a fair sample."""
    catalog: Catalog
    statistics: Statistics
    summary: Summary

    def vocabulary(self, item_min_count: int) -> Vocabulary:
        shown, catalog = self.statistics.shown, self.catalog
        popularity = np.array(catalog.popularity, np.float64)[shown > 0]
        popularity = popularity[~np.isnan(popularity)]
        levels = (np.arange(POPULARITY_QUANTILES) + 0.5) / POPULARITY_QUANTILES
        quantiles = np.quantile(popularity, levels, method="lower") if len(popularity) else []
        return Vocabulary(
            alphabet=self.statistics.alphabet,
            item_ids=[catalog.item_id[i] for i in np.flatnonzero(shown >= item_min_count)],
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
