"""A catalog's items as the scorer reads them, worked out once and not for each request."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from jaxtyping import Bool, Float, Int, UInt16
from numpy.lib.stride_tricks import sliding_window_view

from nis_jax.core.catalog import Catalog
from nis_jax.features.inputs import MAX_CREATOR, MAX_TITLE, Items
from nis_jax.features.vocabulary import ItemTable
from nis_jax.model.model import Model

ITEMS_AT_ONCE = 8192
_WIDTH = MAX_CREATOR + MAX_TITLE
_IS_WITHIN = np.arange(_WIDTH) < np.arange(_WIDTH + 1)[:, None]
"""For each length, the places that a text of that length fills."""


@dataclass(frozen=True)
class Encoded:
    """The texts lie end to end, since most are a third as long as the longest."""

    characters: UInt16[np.ndarray, " characters"]
    numbers: Int[np.ndarray, "items 4"]
    """The length of the text, where the title starts in it, and the rows of the item's ID
    embedding and click counts."""
    start: Int[np.ndarray, " items"]
    features: Float[np.ndarray, "items columns"]

    @classmethod
    def of(cls, model: Model, catalog: Catalog) -> Self:
        characters, numbers, features = [], [], []
        for first in range(0, len(catalog) or 1, ITEMS_AT_ONCE):
            part = catalog.take(range(first, min(first + ITEMS_AT_ONCE, len(catalog))))
            items = model.vocabulary.items(part, model.config.features)
            rows = model.vocabulary.rows(part.item_id), model.counts.item_rows(part.item_id)
            characters.append(items.text[_IS_WITHIN[items.length]])
            numbers.append(np.stack([items.length, items.title_start, *rows], 1, dtype=np.int32))
            features.append(items.features)
        characters.append(np.zeros(_WIDTH, np.uint16))  # So that the last text has a whole window.
        joined = np.concatenate(numbers)
        start = np.cumsum(joined[:, 0], dtype=np.int64) - joined[:, 0]
        return cls(np.concatenate(characters), joined, start, np.concatenate(features))

    def changed(self, kept: Bool[np.ndarray, " items"], added: Self) -> Self:
        return type(self)(
            np.concatenate([self.characters, added.characters]),
            np.concatenate([self.numbers.compress(kept, axis=0), added.numbers]),
            np.concatenate([self.start[kept], len(self.characters) + added.start]),
            np.concatenate([self.features.compress(kept, axis=0), added.features]),
        )

    def count_rows(self, item: Int[np.ndarray, " n"]) -> Int[np.ndarray, " n"]:
        return self.numbers[item, 3].astype(np.int64)

    def table(self, model: Model, item: Int[np.ndarray, " n"]) -> ItemTable:
        """Of these items alone, in arrays of its own."""
        length, title_start, rows, _ = self.numbers.take(item, axis=0).T
        text = self._windows[self.start[item]]
        text *= _IS_WITHIN.take(length, axis=0)
        items = Items(text, title_start, length, self.features.take(item, axis=0), None)
        return ItemTable(model.vocabulary, model.config.features, items, rows)

    @cached_property
    def _windows(self) -> UInt16[np.ndarray, "characters width"]:
        return sliding_window_view(self.characters, _WIDTH)
