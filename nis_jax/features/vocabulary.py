"""The look-ups that turn lists and items into arrays. All are fitted on the training split."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np
from jaxtyping import Float, Int

from nis_jax.core import text
from nis_jax.core.catalog import NO_ITEM, Catalog
from nis_jax.core.lists import Features, Lists
from nis_jax.core.times import DAY_MS
from nis_jax.features.compute import item_features
from nis_jax.features.inputs import (
    MAX_CREATOR,
    MAX_PREFIX,
    MAX_TITLE,
    SHARED_ROW,
    AnyArray,
    Inputs,
    Items,
    pad_rows,
    spread,
)
from nis_jax.features.schema import Level, Schema, columns_of
from nis_jax.features.taste import Taste


@dataclass(frozen=True)
class Vocabulary:
    alphabet: str
    """The characters with an embedding of their own."""
    item_ids: list[str]
    """The items with an embedding of their own, from row 1 on."""
    scales: dict[str, list[float]] = field(default_factory=dict)
    """As `schema.Scales` describes."""

    @property
    def item_rows(self) -> int:
        return 1 + len(self.item_ids)

    def rows(self, item_ids: Sequence[str]) -> Int[np.ndarray, " items"]:
        row_of = self._row_of
        return np.array([row_of.get(item_id, SHARED_ROW) for item_id in item_ids], np.int32)

    def prefixes(self, prefixes: Sequence[str]) -> Int[np.ndarray, "lists characters"]:
        return text.character_ids(list(map(text.plain, prefixes)), MAX_PREFIX, self.alphabet)

    def items(self, catalog: Catalog, schema: Schema, embeddings: AnyArray = None) -> Items:
        titles = [text.plain_name(title)[:MAX_TITLE].rstrip() for title in catalog.title]
        creators = [text.plain_name(name)[: MAX_CREATOR - 1].rstrip() for name in catalog.creator]
        joined = [f"{name} {title}".lstrip() for name, title in zip(creators, titles, strict=True)]
        length = np.array(list(map(len, joined)), np.int32)
        return Items(
            text=text.character_ids(joined, MAX_CREATOR + MAX_TITLE, self.alphabet),
            title_start=length - np.array(list(map(len, titles)), np.int32),
            length=length,
            features=self.columns(schema, Level.ITEM, item_features(catalog, schema), len(catalog)),
            embeddings=Taste().vectors if embeddings is None else embeddings,
        )

    def columns(
        self, schema: Schema, level: Level, raw: Features, rows: int
    ) -> Float[np.ndarray, "rows columns"]:
        return columns_of(schema, level, raw, rows, self._scales)

    @cached_property
    def _row_of(self) -> dict[str, int]:
        return {item_id: row for row, item_id in enumerate(self.item_ids, start=1)}

    @cached_property
    def _scales(self) -> dict[str, np.ndarray]:
        return {name: np.array(values, np.float64) for name, values in self.scales.items()}


@dataclass(frozen=True)
class ItemTable:
    """A catalog as arrays, and the one place where lists become the scorer's inputs."""

    vocabulary: Vocabulary
    schema: Schema
    items: Items
    rows: Int[np.ndarray, " items"]

    @classmethod
    def of(
        cls, catalog: Catalog, vocabulary: Vocabulary, schema: Schema, embeddings: AnyArray = None
    ) -> Self:
        items = vocabulary.items(catalog, schema, embeddings)
        return cls(vocabulary, schema, items, vocabulary.rows(catalog.item_id))

    def inputs(
        self,
        lists: Lists,
        list_of_row: Int[np.ndarray, " rows"],
        cells: Int[np.ndarray, " pairs"],
        width: int,
    ) -> Inputs:
        """A grid with rows of `width` cells, and each pair in its cell.

        Each row gets the request of its list. One whose list is `len(lists)` is blank.
        """
        grid = (len(list_of_row), width)
        prefix, request, pair = self._columns(lists)
        return Inputs(
            prefix=prefix.take(list_of_row, axis=0),
            candidates=spread(lists.item, cells, grid, NO_ITEM),
            item_row=spread(self.rows[lists.item], cells, grid, SHARED_ROW),
            request=request.take(list_of_row, axis=0),
            pair=spread(pair, cells, grid),
            items=self.items,
        )

    def inputs_of_one(self, lists: Lists, width: int) -> Inputs:
        """For one list whose pairs are the table's items, in order. It has no `lists` axis."""
        prefix, request, pair = self._columns(lists)
        candidates = pad_rows(np.arange(len(pair), dtype=np.int32), width, NO_ITEM)
        item_row = pad_rows(self.rows, width, SHARED_ROW)
        return Inputs(
            prefix[0], candidates, item_row, request[0], pad_rows(pair, width), self.items
        )

    def _columns(self, lists: Lists) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The prefixes and the requests, each with a blank one after them, and the pairs."""
        vocabulary = self.vocabulary
        prefix = vocabulary.prefixes([*lists.prefix.tolist(), ""])
        own = vocabulary.columns(self.schema, Level.REQUEST, lists.request_features, len(lists))
        request = np.zeros((len(lists) + 1, 1 + own.shape[1]), np.float32)
        request[:-1, 0], request[:-1, 1:] = lists.time / DAY_MS, own
        pair = vocabulary.columns(self.schema, Level.PAIR, lists.pair_features, len(lists.item))
        return prefix, request, pair
