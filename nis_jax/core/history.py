"""What people have played."""

import numbers
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
from jaxtyping import Bool, Float32, Int, UInt64

from nis_jax.core.errors import NisError
from nis_jax.core.times import milliseconds

NO_TIME = -(2**53)
"""A play with no time is long ago: it counts, but never as a recent one."""
MOST_PLAYS = 1_000_000
MOST_COUNT = 1e9


class History:
    """One person's plays, saves or follows. Make it once, and use it for each keystroke.

    A row has an `item_id`, and may have a `timestamp` and a `count`. `rows` may also be IDs alone,
    or an Arrow or pandas table.
    """

    def __init__(self, rows: Iterable[Mapping[str, Any] | str] | Any = ()) -> None:
        item_ids, times, counts = _columns(rows)
        if len(item_ids) > MOST_PLAYS:
            raise NisError(f"A history has {len(item_ids):,} rows; the limit is {MOST_PLAYS:,}.")
        number_of: dict[str, int] = {}
        item_ids = [each if type(each) is str else _checked_id(each) for each in item_ids]
        numbers = [number_of.setdefault(each, len(number_of)) for each in item_ids]
        self.item_ids = list(number_of)
        self.item = np.array(numbers, np.int32)
        self.time = np.array(list(map(_checked_time, times)), np.int64)
        self.count = np.array([1 if n is None else _checked_count(n) for n in counts], np.float32)
        self.prepared: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()
        """What each model that has met it has worked out from it."""

    @classmethod
    def of_arrays(
        cls, item_ids: list[str], item: np.ndarray, time: np.ndarray, count: np.ndarray
    ) -> Self:
        """From values that were checked when they were stored. `item` indexes `item_ids`."""
        history = cls()
        history.item_ids, history.item, history.time, history.count = item_ids, item, time, count
        return history

    def __len__(self) -> int:
        return len(self.item)

    def __repr__(self) -> str:
        return f"History of {len(self):,} rows"

    def __reduce__(self) -> tuple[Any, ...]:
        return self.of_arrays, (self.item_ids, self.item, self.time, self.count)


@dataclass(frozen=True)
class Plays:
    """Many people's histories, over one catalog. `people` are sorted hashes of their IDs."""

    people: UInt64[np.ndarray, " people"] = field(default_factory=lambda: np.zeros(0, np.uint64))
    length: Int[np.ndarray, " people"] = field(default_factory=lambda: np.zeros(0, np.int64))
    item: Int[np.ndarray, " plays"] = field(default_factory=lambda: np.zeros(0, np.int32))
    time: Int[np.ndarray, " plays"] = field(default_factory=lambda: np.zeros(0, np.int64))
    count: Float32[np.ndarray, " plays"] = field(default_factory=lambda: np.zeros(0, np.float32))

    @classmethod
    def of(cls, user: np.ndarray, item: np.ndarray, time: np.ndarray, count: np.ndarray) -> Self:
        """From rows in any order."""
        order = np.argsort(user, kind="stable")
        people, length = np.unique(user, return_counts=True)
        return cls(people, length, item[order], time[order], count[order])

    def __len__(self) -> int:
        return len(self.item)

    @cached_property
    def start(self) -> Int[np.ndarray, " people"]:
        return np.cumsum(self.length) - self.length

    @property
    def owner(self) -> Int[np.ndarray, " plays"]:
        return np.repeat(np.arange(len(self.people)), self.length)

    def numbers(self, users: UInt64[np.ndarray, " n"]) -> Int[np.ndarray, " n"]:
        """Each user's place in `people`, or -1."""
        if not len(self.people):
            return np.full(len(users), -1)
        place = self.people.searchsorted(users).clip(max=len(self.people) - 1)
        return np.where(self.people[place] == users, place, -1)

    def of_people(self, chosen: Bool[np.ndarray, " people"]) -> Self:
        rows = np.repeat(chosen, self.length)
        people, length = self.people[chosen], self.length[chosen]
        return type(self)(people, length, self.item[rows], self.time[rows], self.count[rows])

    def in_parts(self, plays: int) -> Iterator[Self]:
        """Whole people, about that many plays at a time, without copying."""
        part = self.start // plays
        firsts = np.flatnonzero(np.diff(part, prepend=-1)).tolist()
        for first, end in zip(firsts, [*firsts[1:], len(self.people)], strict=False):
            rows = slice(self.start[first], self.start[end - 1] + self.length[end - 1])
            people, length = self.people[first:end], self.length[first:end]
            yield type(self)(people, length, self.item[rows], self.time[rows], self.count[rows])

    @classmethod
    def joined(cls, several: Sequence[Self]) -> Self:
        users = np.concatenate([np.repeat(each.people, each.length) for each in several])
        columns = ([getattr(each, name) for each in several] for name in ("item", "time", "count"))
        return cls.of(users, *map(np.concatenate, columns))


def _columns(rows: Any) -> tuple[list[Any], list[Any], list[Any]]:
    if hasattr(rows, "to_pylist"):
        rows = rows.to_pylist()
    elif hasattr(rows, "to_dict"):
        rows = rows.to_dict("records")
    if isinstance(rows, str | bytes | Mapping) or not isinstance(rows, Iterable):
        raise NisError(f"A history is {rows!r:.60}; expected a list of rows with an item_id each.")
    rows = [{"item_id": row} if type(row) is str else row for row in rows]
    try:
        return (
            [row["item_id"] for row in rows],
            [row.get("timestamp") for row in rows],
            [row.get("count") for row in rows],
        )
    except (KeyError, TypeError, AttributeError, IndexError):
        raise NisError('Each row of a history needs an item_id, as in {"item_id": "t1"}.') from None


def _checked_id(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, numbers.Real) and float(value).is_integer():
        return str(int(value))  # type: ignore[call-overload]
    raise NisError(f"An item_id in a history is {value!r:.60}; expected text.")


def _checked_time(value: Any) -> int:
    if value is None or value != value or value == "":  # NaN and NaT differ from themselves.
        return NO_TIME
    try:
        return milliseconds(value)
    except (ValueError, OverflowError):
        raise NisError(
            f"A timestamp in a history is {value!r:.60}; expected a datetime, ISO 8601 text, or "
            "seconds since 1970."
        ) from None


def _checked_count(value: Any) -> float:
    if isinstance(value, int | float | numbers.Real):  # The last alone is slow to test.
        if 0 <= value <= MOST_COUNT:  # type: ignore[operator]
            return float(value)
        if value != value:
            return 1.0
    raise NisError(f"A count in a history is {value!r:.60}; expected a number from 0 up.")
