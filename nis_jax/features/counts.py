"""Click counts: what earlier searches say about an item, and about an item for a prefix."""

import io
import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from jaxtyping import Float, Float16, Int

from nis_jax import text
from nis_jax.features.inputs import MAX_PREFIX

COUNTS = {
    "item_clicks": (0.5, 1.0),
    "item_recent_clicks": (0.5, 1.0),
    "prefix_lists": (3.0, 0.4),
    "prefix_music": (3.0, 0.4),
    "prefix_podcast": (2.0, 0.4),
    "prefix_unknown": (0.0, 1.0),
    "pair_relevant": (0.0, 1.0),
    "pair_clicks": (0.0, 1.0),
    "all_clicks": (9.0, 0.3),
}
"""Each count, with the centre and scale that bring its log near unit range."""
UNSEEN = -1


def prefix_key(prefix: str) -> str:
    return text.plain(prefix)[:MAX_PREFIX]


def longest_known(key: str, rows: dict[str, int]) -> tuple[int, int]:
    for end in range(len(key), 0, -1):
        if key[:end] in rows:
            return rows[key[:end]], len(key) - end
    return UNSEEN, len(key)


@dataclass(frozen=True)
class CountTable:
    """Counts by index. The last row of each array is zero, and is what UNSEEN finds."""

    by_item: Float[np.ndarray, "items+1 2"]
    by_prefix: Float[np.ndarray, "prefixes+1 3"]
    pairs: Int[np.ndarray, " pairs"]  # Sorted `prefix << 32 | item`.
    by_pair: Float[np.ndarray, "pairs+1 2"]

    @cached_property
    def _all_clicks(self) -> float:
        return float(self.by_item[:, 0].sum(dtype=np.float64))

    def look_up(
        self, prefix: Int[np.ndarray, "pairs 2"], item: Int[np.ndarray, " pairs"]
    ) -> Float16[np.ndarray, "pairs counts"]:
        """log(1 + count) for each of `COUNTS`, at the precision that datasets store.

        `prefix` has the row of the longest counted prefix of what was typed, and how many
        characters were typed beyond it.
        """
        (row, unknown), by_item = prefix.T, self.by_item[item]
        pair = np.full(len(item), UNSEEN)
        if len(self.pairs):
            possible = np.flatnonzero(by_item[:, 0])
            key = row[possible] << 32 | item[possible]
            found = np.searchsorted(self.pairs, key).clip(max=len(self.pairs) - 1)
            pair[possible] = np.where(self.pairs[found] == key, found, UNSEEN)
        total = np.full(len(item), self._all_clicks)
        columns = [*by_item.T, *self.by_prefix[row].T, unknown, *self.by_pair[pair].T, total]
        return np.log1p(np.stack(columns, axis=1, dtype=np.float32)).astype(np.float16)


@dataclass(frozen=True)
class ClickCounts:
    """A table with the names of its rows, so that it serves any catalog."""

    item_ids: list[str]
    prefixes: list[str]
    table: CountTable

    @classmethod
    def empty(cls) -> Self:
        return cls(
            [],
            [],
            CountTable(np.zeros((1, 2)), np.zeros((1, 3)), np.zeros(0, int), np.zeros((1, 2))),
        )

    def item_rows(self, item_ids: Sequence[str]) -> Int[np.ndarray, " items"]:
        return np.array([self._item_row.get(item_id, UNSEEN) for item_id in item_ids], np.int64)

    def prefix_rows(self, prefixes: Sequence[str]) -> Int[np.ndarray, "lists 2"]:
        """As `CountTable.look_up` takes them."""
        keys = map(prefix_key, prefixes)
        return np.array([longest_known(key, self._prefix_row) for key in keys], np.int64).reshape(
            -1, 2
        )

    def to_bytes(self) -> bytes:
        names = np.frombuffer(json.dumps([self.item_ids, self.prefixes]).encode(), np.uint8)
        table, file = self.table, io.BytesIO()
        arrays = table.by_item, table.by_prefix, table.pairs, table.by_pair
        np.savez(file, names, *arrays, allow_pickle=False)
        return file.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        with np.load(io.BytesIO(data), allow_pickle=False) as file:
            names, *arrays = file.values()
        item_ids, prefixes = json.loads(names.tobytes())
        return cls(item_ids, prefixes, CountTable(*arrays))

    @cached_property
    def _item_row(self) -> dict[str, int]:
        return {item_id: row for row, item_id in enumerate(self.item_ids)}

    @cached_property
    def _prefix_row(self) -> dict[str, int]:
        return {prefix: row for row, prefix in enumerate(self.prefixes)}
