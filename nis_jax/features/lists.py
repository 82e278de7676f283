"""Labelled candidate lists, stored flat."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol, Self

import numpy as np
from jaxtyping import Bool, Float, Int, Shaped, UInt64

from nis_jax.catalog import Catalog
from nis_jax.features.counts import COUNTS, ClickCounts

PAIR_FIELDS = ("item", "clicked", "label", "counts")
COLUMN_TYPES: dict[str, type] = {
    "prefix": object,
    "session": np.uint64,
    "user": np.uint64,
    "time": np.int64,
    "turn": np.int32,
    "search": np.int32,
    "intent": np.int8,
    "missed": np.int32,
    "length": np.int32,
    "item": np.int32,
    "clicked": np.bool_,
    "label": np.bool_,
    "counts": np.float16,
}


@dataclass(frozen=True)
class Lists:
    """A list is what was shown for one prefix. Its pairs lie together, in the order shown."""

    prefix: Shaped[np.ndarray, " lists"]  # Python strings, as typed.
    session: UInt64[np.ndarray, " lists"]  # A hash of the session's ID.
    user: UInt64[np.ndarray, " lists"]  # A hash of the user's ID, or 0.
    time: Int[np.ndarray, " lists"]  # Milliseconds since 1970, or 0.
    turn: Int[np.ndarray, " lists"]  # Counts the lists of a session.
    search: Int[np.ndarray, " lists"]  # Counts the searches of a session.
    intent: Int[np.ndarray, " lists"]
    missed: Int[np.ndarray, " lists"]  # Clicked items that are not among the candidates.
    length: Int[np.ndarray, " lists"]

    item: Int[np.ndarray, " pairs"]  # An index into the catalog.
    clicked: Bool[np.ndarray, " pairs"]  # Clicked in this list.
    label: Bool[np.ndarray, " pairs"]  # Relevant: clicked here, or later in the same search.
    counts: Float[np.ndarray, "pairs counts"]  # As in `features.counts`; no columns until counted.

    def __len__(self) -> int:
        return len(self.length)

    @cached_property
    def start(self) -> Int[np.ndarray, " lists"]:
        return np.cumsum(self.length, dtype=np.int64) - self.length

    @cached_property
    def owner(self) -> Int[np.ndarray, " pairs"]:
        """The list that each pair is in."""
        return np.repeat(np.arange(len(self)), self.length)

    @cached_property
    def position(self) -> Int[np.ndarray, " pairs"]:
        """Each pair's place in its list, from 0."""
        return np.arange(len(self.item)) - self.start[self.owner]

    def count(self, pairs: Bool[np.ndarray, " pairs"]) -> Int[np.ndarray, " lists"]:
        return np.bincount(self.owner[pairs], minlength=len(self))

    def pairs_of(self, indices: Int[np.ndarray, " chosen"]) -> Int[np.ndarray, " their_pairs"]:
        length = self.length[indices]
        shift = self.start[indices] - (np.cumsum(length, dtype=np.int64) - length)
        return np.arange(length.sum(dtype=np.int64)) + np.repeat(shift, length)

    def take(self, indices: Int[np.ndarray, " chosen"]) -> Self:
        pairs = self.pairs_of(indices)
        rows = {name: pairs if name in PAIR_FIELDS else indices for name in COLUMN_TYPES}
        return type(self)(**{k: v.take(rows[k], axis=0) for k, v in self.columns().items()})

    def span(self, start: int, stop: int) -> Self:
        """At least one list, without copying."""
        pairs = slice(self.start[start], self.start[stop - 1] + self.length[stop - 1])
        rows = {name: pairs if name in PAIR_FIELDS else slice(start, stop) for name in COLUMN_TYPES}
        return type(self)(**{k: v[rows[k]] for k, v in self.columns().items()})

    def keep_pairs(self, keep: Bool[np.ndarray, " pairs"]) -> Self:
        kept = {name: getattr(self, name).compress(keep, axis=0) for name in PAIR_FIELDS}
        return replace(self, length=self.count(keep).astype(np.int32), **kept)

    def columns(self) -> dict[str, np.ndarray]:
        return {name: getattr(self, name) for name in COLUMN_TYPES}

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        if not parts:
            empty: dict[str, np.ndarray] = {
                name: np.empty(0, kind) for name, kind in COLUMN_TYPES.items()
            }
            return cls(**empty | {"counts": np.empty((0, len(COUNTS)), np.float16)})
        return cls(**{k: np.concatenate([getattr(p, k) for p in parts]) for k in COLUMN_TYPES})


def recounted(lists: Lists, catalog: Catalog, counts: ClickCounts) -> Lists:
    """The same lists, whose items index `catalog`, with other click counts."""
    items, item_of = np.unique(lists.item, return_inverse=True)
    item = counts.item_rows([catalog.item_id[index] for index in items.tolist()])[item_of]
    prefix = counts.prefix_rows(lists.prefix.tolist())[lists.owner]
    return replace(lists, counts=counts.table.look_up(prefix, item))


class Blocks(Protocol):
    """Lists in blocks that can be read one at a time."""

    @property
    def sizes(self) -> Sequence[int]: ...

    def block(self, index: int) -> Lists: ...


def each_block(blocks: Blocks) -> Iterator[Lists]:
    return map(blocks.block, range(len(blocks.sizes)))


def read_range(blocks: Blocks, start: int, stop: int) -> Lists:
    """Reads only the blocks that hold lists `start` to `stop`."""
    parts, offset = [], 0
    for index, size in enumerate(blocks.sizes):
        first, end = max(start - offset, 0), min(stop - offset, size)
        if first < end:
            parts.append(blocks.block(index).span(first, end))
        offset += size
    return Lists.concatenate(parts)


def spread_sample(blocks: Blocks) -> Lists:
    """Up to 4,096 lists, from eight evenly spaced places."""
    total = sum(blocks.sizes)
    starts = [total * part // 8 for part in range(9)]
    parts = (read_range(blocks, a, min(a + 512, b)) for a, b in itertools.pairwise(starts))
    return Lists.concatenate(list(parts))


def changes(*columns: np.ndarray) -> Bool[np.ndarray, " rows"]:
    """True on the first row, and on each that differs from the one before in any column."""
    changed = np.ones(len(columns[0]), bool)
    changed[1:] = np.logical_or.reduce([column[1:] != column[:-1] for column in columns])
    return changed


def latest(flags: Bool[np.ndarray, " rows"]) -> Int[np.ndarray, " rows"]:
    """For each row, the index of the last flagged row at or before it."""
    return np.maximum.accumulate(np.where(flags, np.arange(len(flags)), 0))
