"""Click counts: what earlier searches say about an item, a prefix, and the two together."""

import io
import json
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np
from jaxtyping import Float, Float16, Int

from nis_jax.core import text
from nis_jax.core.lists import Lists, pair_key, split_key
from nis_jax.features.built_in import COUNTS
from nis_jax.features.counter import Totals
from nis_jax.features.inputs import MAX_PREFIX

UNSEEN = -1


def prefix_key(prefix: str) -> str:
    return text.plain(prefix)[:MAX_PREFIX]


def count_key(by: tuple[str, ...], **indices: Int[np.ndarray, " n"]) -> Int[np.ndarray, " n"]:
    """One number for a count's key, from the indices of its parts."""
    parts = [indices[name] for name in by]
    return pair_key(*parts) if len(parts) > 1 else parts[0]


def key_parts(by: tuple[str, ...], key: Int[np.ndarray, " n"]) -> dict[str, np.ndarray]:
    return dict(zip(by, split_key(key) if len(by) > 1 else [key], strict=True))


@dataclass(frozen=True)
class ClickCounts:
    """Each of `COUNTS` at one moment, with the names of its keys, so that it serves any catalog."""

    item_ids: list[str] = field(default_factory=list)
    prefixes: list[str] = field(default_factory=list)
    totals: Mapping[str, Totals] = field(default_factory=dict)

    def __getitem__(self, name: str) -> Totals:
        return self.totals.get(name) or Totals()

    def item_rows(self, item_ids: Sequence[str]) -> Int[np.ndarray, " items"]:
        row_of = self._item_row
        return np.array([row_of.get(item_id, UNSEEN) for item_id in item_ids], np.int64)

    def longest_known(self, prefix: str) -> tuple[int, int]:
        """The row of the longest counted beginning of `prefix`, and the characters beyond it."""
        key = prefix_key(prefix)
        for end in range(len(key), 0, -1):
            if key[:end] in self._prefix_row:
                return self._prefix_row[key[:end]], len(key) - end
        return UNSEEN, len(key)

    def added_to(self, lists: Lists, item_rows: Int[np.ndarray, " pairs"]) -> Lists:
        """The lists with every count as a feature. `item_rows` index `item_ids`."""
        known = {prefix: self.longest_known(prefix) for prefix in set(lists.prefix)}
        found = np.array([known[prefix] for prefix in lists.prefix], np.int64).reshape(-1, 2)
        prefix, beyond = found.T
        request = {"prefix_unknown": beyond, "all_clicks": np.full(len(lists), self._all_clicks)}
        pair, pair_prefix = {}, prefix[lists.owner]
        for name, count in COUNTS.items():
            if "item" in count.by:
                pair[name] = self[name].of(count_key(count.by, prefix=pair_prefix, item=item_rows))
            else:
                request[name] = self[name].of(prefix)
        return lists.with_features(
            request={name: as_stored(values) for name, values in request.items()},
            pair={name: as_stored(values) for name, values in pair.items()},
        )

    def only(self, item_ids: Container[str]) -> Self:
        """Without other items, and without the names that nothing is counted for."""
        clicked = self["item_clicks"].keys.tolist()
        rows = np.array([row for row in clicked if self.item_ids[row] in item_ids], np.int64)
        totals = {}
        for name, total in self.totals.items():
            by = COUNTS[name].by
            if "item" in by:
                total = total.where(np.isin(key_parts(by, total.keys)["item"], rows))
                parts = key_parts(by, total.keys)
                parts["item"] = rows.searchsorted(parts["item"])
                total = Totals(count_key(by, **parts), total.sums)
            totals[name] = total
        return type(self)([self.item_ids[row] for row in rows], self.prefixes, totals)

    def to_bytes(self) -> bytes:
        names = json.dumps([self.item_ids, self.prefixes]).encode()
        arrays = {"names": np.frombuffer(names, np.uint8)}
        for name, total in self.totals.items():
            arrays |= {f"keys.{name}": total.keys, f"sums.{name}": total.sums}
        file = io.BytesIO()
        np.savez(file, allow_pickle=False, **arrays)
        return file.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        with np.load(io.BytesIO(data), allow_pickle=False) as file:
            item_ids, prefixes = json.loads(file["names"].tobytes())
            stored = [name for name in COUNTS if f"keys.{name}" in file]
            totals = {name: Totals(file[f"keys.{name}"], file[f"sums.{name}"]) for name in stored}
        return cls(item_ids, prefixes, totals)

    @cached_property
    def _all_clicks(self) -> float:
        return float(self["item_clicks"].sums.sum(dtype=np.float64))

    @cached_property
    def _item_row(self) -> dict[str, int]:
        return {item_id: row for row, item_id in enumerate(self.item_ids)}

    @cached_property
    def _prefix_row(self) -> dict[str, int]:
        return {prefix: row for row, prefix in enumerate(self.prefixes)}


def as_stored(count: Float[np.ndarray, " n"]) -> Float16[np.ndarray, " n"]:
    """Serving rounds as datasets do, so that both give the same scores."""
    return np.log1p(count, dtype=np.float32).astype(np.float16)
