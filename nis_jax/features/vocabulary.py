"""The look-ups that turn text and items into arrays. All are fitted on the training split."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from jaxtyping import Float, Int

from nis_jax import text
from nis_jax.catalog import INTENT_OF_TYPE, Catalog
from nis_jax.features.inputs import (
    MAX_CREATOR,
    MAX_PREFIX,
    MAX_TITLE,
    NO_ITEM,
    SHARED_ROW,
    Inputs,
    Items,
)

TYPE_IDS = {kind: index for index, kind in enumerate(INTENT_OF_TYPE, start=1)}
POPULARITY_QUANTILES = 1000


@dataclass(frozen=True)
class Vocabulary:
    alphabet: str
    """The characters with an embedding of their own."""
    item_ids: list[str]
    """The items with an embedding of their own, from row 1 on."""
    popularity_quantiles: list[float]

    @property
    def item_rows(self) -> int:
        return 1 + len(self.item_ids)

    def rows(self, item_ids: Sequence[str]) -> Int[np.ndarray, " items"]:
        row_of = self._row_of
        return np.array([row_of.get(item_id, SHARED_ROW) for item_id in item_ids], np.int32)

    def prefixes(self, prefixes: Sequence[str]) -> Int[np.ndarray, "lists characters"]:
        return text.character_ids(list(map(text.plain, prefixes)), MAX_PREFIX, self.alphabet)

    def items(self, catalog: Catalog) -> Items:
        titles = [text.plain(title)[:MAX_TITLE].rstrip() for title in catalog.title]
        creators = [text.plain(name)[: MAX_CREATOR - 1].rstrip() for name in catalog.creator]
        joined = [f"{name} {title}".lstrip() for name, title in zip(creators, titles, strict=True)]
        length = np.array(list(map(len, joined)), np.int32)
        return Items(
            text=text.character_ids(joined, MAX_CREATOR + MAX_TITLE, self.alphabet),
            title_start=length - np.array(list(map(len, titles)), np.int32),
            length=length,
            type=np.array([TYPE_IDS.get(kind, 0) for kind in catalog.type], np.int32),
            popularity=self._popularity(np.array(catalog.popularity, np.float64)),
        )

    def _popularity(self, popularity: Float[np.ndarray, " items"]) -> Float[np.ndarray, "items 3"]:
        """Whether it is known, its percentile, and a log of that which spreads out the head.

        Percentiles make the features the same whatever scale the catalog uses.
        """
        quantiles = self._quantiles
        known = ~np.isnan(popularity) & (len(quantiles) > 0)
        below = sum(np.searchsorted(quantiles, popularity, side) for side in ("left", "right")) / 2
        percentile = (below + 0.5) / (len(quantiles) + 1)
        features = np.stack([known, 4 * percentile - 2, -np.log1p(-percentile) - 1], axis=-1)
        return (features * known[:, None]).astype(np.float32)

    @cached_property
    def _row_of(self) -> dict[str, int]:
        return {item_id: row for row, item_id in enumerate(self.item_ids, start=1)}

    @cached_property
    def _quantiles(self) -> Float[np.ndarray, " quantiles"]:
        return np.array(self.popularity_quantiles)


@dataclass(frozen=True)
class ItemTable:
    """A catalog as arrays."""

    vocabulary: Vocabulary
    items: Items
    rows: Int[np.ndarray, " items"]

    @classmethod
    def of(cls, catalog: Catalog, vocabulary: Vocabulary) -> Self:
        return cls(vocabulary, vocabulary.items(catalog), vocabulary.rows(catalog.item_id))

    def inputs(
        self,
        prefix: Int[np.ndarray, "*lists characters"],
        candidates: Int[np.ndarray, "*lists candidates"],
        counts: Float[np.ndarray, "*lists candidates counts"],
    ) -> Inputs:
        rows = np.where(candidates == NO_ITEM, SHARED_ROW, self.rows[candidates])
        return Inputs(prefix, candidates, rows, counts, self.items)
