"""Labelled candidate lists, stored flat."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol, Self

import numpy as np
from jaxtyping import Bool, Float, Int, Shaped, UInt64

from nis_jax.core.catalog import NO_ITEM, UNKNOWN_INTENT
from nis_jax.core.request import Request

LIST_COLUMNS: dict[str, type] = {
    "prefix": object,
    "filter": object,
    "session": np.uint64,
    "user": np.uint64,
    "time": np.int64,
    "turn": np.int32,
    "search": np.int32,
    "intent": np.int8,
    "wanted": np.int32,
    "missed": np.int32,
    "length": np.int32,
}
PAIR_COLUMNS: dict[str, type] = {"item": np.int32, "clicked": np.bool_, "label": np.bool_}
COLUMN_TYPES = LIST_COLUMNS | PAIR_COLUMNS
_BLANKS: dict[str, Any] = {"prefix": "", "filter": "", "intent": UNKNOWN_INTENT, "wanted": NO_ITEM}

Features = Mapping[str, np.ndarray]
"""Each feature's values by its name. NaN is a missing value."""
PROPENSITY, WEIGHT, LABEL_SHARE = "(propensity)", "(weight)", "(label share)"
"""These travel among the features, for `dataset.position`. No model reads them."""


@dataclass(frozen=True)
class Lists:
    """A list is what was shown for one prefix. Its pairs lie together, in the order shown."""

    prefix: Shaped[np.ndarray, " lists"]  # Python strings, as typed.
    filter: Shaped[np.ndarray, " lists"]  # Python strings, as in `Request`.
    session: UInt64[np.ndarray, " lists"]  # A hash of the session's ID.
    user: UInt64[np.ndarray, " lists"]  # A hash of the user's ID, or 0.
    time: Int[np.ndarray, " lists"]  # Milliseconds since 1970, or 0.
    turn: Int[np.ndarray, " lists"]  # Counts the lists of a session.
    search: Int[np.ndarray, " lists"]  # Counts the searches of a session.
    intent: Int[np.ndarray, " lists"]
    wanted: Int[np.ndarray, " lists"]  # The search's next click, shown here or not, or NO_ITEM.
    missed: Int[np.ndarray, " lists"]  # Clicked items that are not among the candidates.
    length: Int[np.ndarray, " lists"]

    item: Int[np.ndarray, " pairs"]  # An index into the catalog.
    clicked: Bool[np.ndarray, " pairs"]  # Clicked in this list.
    label: Bool[np.ndarray, " pairs"]  # Relevant: clicked here, or later in the same search.

    request_features: Features = field(default_factory=dict)  # A row for each list.
    pair_features: Features = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        request_features: Features | None = None,
        pair_features: Features | None = None,
        **columns: Any,
    ) -> Self:
        """From `length` and any other columns. The rest are blank."""
        lists, pairs = len(columns["length"]), int(np.sum(columns["length"]))
        arrays: dict[str, np.ndarray] = {}
        for name, kind in COLUMN_TYPES.items():
            if name in columns:
                arrays[name] = np.asarray(columns[name], kind)
            else:
                rows = lists if name in LIST_COLUMNS else pairs
                arrays[name] = np.full(rows, _BLANKS.get(name, 0), kind)
        return cls(
            **arrays, request_features=request_features or {}, pair_features=pair_features or {}
        )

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

    @cached_property
    def person(self) -> UInt64[np.ndarray, " lists"]:
        """Without a user, each session is taken for a person of its own."""
        return np.where(self.user != 0, self.user, self.session)

    @property
    def weight(self) -> Float[np.ndarray, " lists"]:
        """How many lists each stands for, once its click is corrected for its rank."""
        return self.request_features.get(WEIGHT, np.ones(len(self), np.float32))

    def label_share(self, pairs: Int[np.ndarray, " n"] | slice) -> Float[np.ndarray, " n"]:
        """Of its list's weight. It is below 1 where another relevant item was shown lower."""
        if LABEL_SHARE not in self.pair_features:
            return np.ones(len(self.item[pairs]), np.float32)
        return self.pair_features[LABEL_SHARE][pairs].astype(np.float32)

    def owner_of(self, pairs: Int[np.ndarray, " n"]) -> Int[np.ndarray, " n"]:
        """`owner[pairs]`, without the memory that `owner` takes."""
        return np.searchsorted(self.start, pairs, "right") - 1

    def count(self, pairs: Bool[np.ndarray, " pairs"]) -> Int[np.ndarray, " lists"]:
        return np.bincount(self.owner[pairs], minlength=len(self))

    def pairs_of(self, indices: Int[np.ndarray, " chosen"]) -> Int[np.ndarray, " their_pairs"]:
        length = self.length[indices]
        shift = self.start[indices] - (np.cumsum(length, dtype=np.int64) - length)
        return np.arange(length.sum(dtype=np.int64)) + np.repeat(shift, length)

    def requests(self) -> list[Request]:
        """What retrieval is asked. The context is among the features already."""
        rows = zip(self.prefix, self.time.tolist(), self.filter, strict=True)
        return [Request(prefix, time, filter=limit) for prefix, time, limit in rows]

    def take(self, indices: Int[np.ndarray, " chosen"]) -> Self:
        pairs = self.pairs_of(indices)
        return self._mapped(lambda x: x.take(indices, axis=0), lambda x: x.take(pairs, axis=0))

    def span(self, start: int, stop: int) -> Self:
        """At least one list, without copying."""
        pairs = slice(self.start[start], self.start[stop - 1] + self.length[stop - 1])
        return self._mapped(lambda x: x[start:stop], lambda x: x[pairs])

    def keep_pairs(self, keep: Bool[np.ndarray, " pairs"]) -> Self:
        kept = self._mapped(lambda x: x, lambda x: x.compress(keep, axis=0))
        return replace(kept, length=self.count(keep).astype(np.int32))

    def reordered(self, pairs: Int[np.ndarray, " pairs"]) -> Self:
        """With the pairs of each list in another order."""
        return self._mapped(lambda x: x, lambda x: x.take(pairs, axis=0))

    def with_candidates(
        self, length: Sequence[int], item: Sequence[int] | np.ndarray, pair_features: Features
    ) -> Self:
        """The same requests with other candidates, none of them clicked or relevant."""
        blank = np.zeros(len(item), bool)
        return replace(
            self,
            length=np.asarray(length, np.int32),
            item=np.asarray(item, np.int32),
            clicked=blank,
            label=blank,
            pair_features=pair_features,
        )

    def with_features(self, request: Features | None = None, pair: Features | None = None) -> Self:
        return replace(
            self,
            request_features={**self.request_features, **(request or {})},
            pair_features={**self.pair_features, **(pair or {})},
        )

    def columns(self) -> dict[str, np.ndarray]:
        """Every array. A feature is named after its level, as in `pair.item_clicks`."""
        columns = {name: getattr(self, name) for name in COLUMN_TYPES}
        columns |= {f"request.{name}": x for name, x in self.request_features.items()}
        return columns | {f"pair.{name}": x for name, x in self.pair_features.items()}

    @classmethod
    def from_columns(cls, columns: Mapping[str, np.ndarray]) -> Self:
        levels: dict[str, dict[str, np.ndarray]] = {"": {}, "request": {}, "pair": {}}
        for key, values in columns.items():
            level, name = key.split(".", 1) if "." in key else ("", key)
            levels[level][name] = values
        return cls.of(levels["request"], levels["pair"], **levels[""])

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """A feature that a part lacks is missing there."""
        if not parts:
            return cls.of(length=[])
        return cls(
            **{name: np.concatenate([getattr(p, name) for p in parts]) for name in COLUMN_TYPES},
            request_features=_joined([(p.request_features, len(p)) for p in parts]),
            pair_features=_joined([(p.pair_features, len(p.item)) for p in parts]),
        )

    def _mapped(
        self, by_list: Callable[[np.ndarray], Any], by_pair: Callable[[np.ndarray], Any]
    ) -> Self:
        return type(self)(
            **{name: by_list(getattr(self, name)) for name in LIST_COLUMNS},
            **{name: by_pair(getattr(self, name)) for name in PAIR_COLUMNS},
            request_features={name: by_list(x) for name, x in self.request_features.items()},
            pair_features={name: by_pair(x) for name, x in self.pair_features.items()},
        )


def _joined(parts: Sequence[tuple[Features, int]]) -> Features:
    """Each part comes with its number of rows."""
    examples = {name: values for features, _ in parts for name, values in features.items()}
    joined = {}
    for name, like in examples.items():
        joined[name] = np.concatenate(
            [
                features[name]
                if name in features
                else np.full((rows, *like.shape[1:]), np.nan, like.dtype)
                for features, rows in parts
            ]
        )
    return joined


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


def changes(*columns: np.ndarray) -> Bool[np.ndarray, " rows"]:
    """True on the first row, and on each that differs from the one before in any column."""
    changed = np.ones(len(columns[0]), bool)
    changed[1:] = np.logical_or.reduce([column[1:] != column[:-1] for column in columns])
    return changed


def latest(flags: Bool[np.ndarray, " rows"]) -> Int[np.ndarray, " rows"]:
    """For each row, the index of the last flagged row at or before it."""
    return np.maximum.accumulate(np.where(flags, np.arange(len(flags)), 0))


def pair_key(
    first: Int[np.ndarray, " n"], second: Int[np.ndarray, " n"] | np.integer
) -> Int[np.ndarray, " n"]:
    """Two indices as one number, which sorts by the first and then by the second."""
    return first.astype(np.int64, copy=False) << 32 | second


def split_key(key: Int[np.ndarray, " n"]) -> tuple[Int[np.ndarray, " n"], Int[np.ndarray, " n"]]:
    return key >> 32, key & 0xFFFFFFFF


def looked_up(
    wanted: Int[np.ndarray, " n"],
    keys: Int[np.ndarray, " keys"],
    values: Float[np.ndarray, " keys"],
    default: float,
) -> Float[np.ndarray, " n"]:
    found = np.full(len(wanted), default, values.dtype)
    is_there, order = np.isin(wanted, keys), np.argsort(keys, kind="stable")
    found[is_there] = values[order[keys.searchsorted(wanted[is_there], sorter=order)]]
    return found
