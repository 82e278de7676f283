"""The one counter: events summed by key, as they stood at any moment."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
from jaxtyping import Bool, Float, Int

from nis_jax.core.lists import changes, pair_key

FORGOTTEN = 60.0
"""After this many half-lives, an event adds nothing that a float can hold beside another."""


@dataclass(frozen=True)
class Totals:
    """A sum for each key. Any other key has 0."""

    keys: Int[np.ndarray, " keys"] = field(default_factory=lambda: np.zeros(0, np.int64))  # Sorted.
    sums: Float[np.ndarray, " keys"] = field(default_factory=lambda: np.zeros(0, np.float32))

    def of(self, keys: Int[np.ndarray, " n"]) -> Float[np.ndarray, " n"]:
        if not len(self.keys):
            return np.zeros(len(keys), np.float32)
        place = self.keys.searchsorted(keys)
        is_there = self.keys.take(place, mode="clip") == keys
        return self.sums.take(place, mode="clip") * is_there

    def where(self, keep: Bool[np.ndarray, " keys"]) -> Self:
        return type(self)(self.keys[keep], self.sums[keep])


class Counter:
    """With a half-life, an event weighs its amount when it happens, and less from then on."""

    def __init__(
        self,
        key: Int[np.ndarray, " events"],
        time: Float[np.ndarray, " events"],
        amount: Float[np.ndarray, " events"],
    ) -> None:
        by_time = np.argsort(time, kind="stable")
        by_key = np.argsort(key[by_time], kind="stable")
        self._events, self._times_in_order = by_time[by_key], time[by_time]
        self._time, self._amount = time[self._events], amount[self._events]
        is_first = changes(key[self._events])
        self._starts = np.flatnonzero(is_first)
        self.keys = key[self._events[self._starts]]
        self._places = pair_key(np.cumsum(is_first) - 1, by_key)
        self._running: dict[float | None, Float[np.ndarray, " events"]] = {}

    def before(
        self,
        now: float,
        half_life: float | None = None,
        hidden: Bool[np.ndarray, " events"] | None = None,
    ) -> Totals:
        """Every key at one moment."""
        if not len(self.keys):
            return Totals()
        weight = self._amount * (self._time < now)
        if hidden is not None:
            weight *= ~hidden[self._events]
        if half_life is not None:
            weight = weight * np.exp2(np.minimum(self._time - now, 0) / half_life)
        sums = np.add.reduceat(weight, self._starts, dtype=np.float64).astype(np.float32)
        return Totals(self.keys, sums).where(sums > 0)

    def at(
        self,
        keys: Int[np.ndarray, " n"],
        now: Float[np.ndarray, " n"] | float,
        half_lives: list[float | None],
    ) -> Float[np.ndarray, "half_lives n"]:
        """Each of `keys` just before its own moment."""
        sums = np.zeros((len(half_lives), len(keys)), np.float32)
        found, last = self._last_events(keys, now)
        age = (now[found] if isinstance(now, np.ndarray) else now) - self._time[last]
        for row, half_life in enumerate(half_lives):
            fading = 1 if half_life is None else np.exp2(-np.minimum(age / half_life, FORGOTTEN))
            sums[row, found] = self._running_sums(half_life)[last] * fading
        return sums

    def last_times(self, keys: Int[np.ndarray, " n"], now: float) -> Float[np.ndarray, " n"]:
        """When each key's latest event before `now` was, or minus infinity."""
        times = np.full(len(keys), -np.inf)
        found, last = self._last_events(keys, now)
        times[found] = self._time[last]
        return times

    def _last_events(
        self, keys: Int[np.ndarray, " n"], now: Float[np.ndarray, " n"] | float
    ) -> tuple[Int[np.ndarray, " found"], Int[np.ndarray, " found"]]:
        """Which of `keys` have an event before `now`, and the latest such event of each."""
        if not len(self.keys):
            return np.zeros(0, int), np.zeros(0, int)
        number = self.keys.searchsorted(keys)
        known = np.flatnonzero(self.keys.take(number, mode="clip") == keys)
        earlier = self._times_in_order.searchsorted(now[known] if np.ndim(now) else now)  # type: ignore[index]
        last = self._places.searchsorted(pair_key(number[known], earlier)) - 1
        has_one = last >= self._starts[number[known]]
        return known[has_one], last[has_one]

    def _running_sums(self, half_life: float | None) -> Float[np.ndarray, " events"]:
        """The sum for each event's key, just after that event."""
        if half_life not in self._running:
            self._running[half_life] = (
                self._plain() if half_life is None else self._fading(half_life)
            )
        return self._running[half_life]

    def _plain(self) -> Float[np.ndarray, " events"]:
        total = np.cumsum(self._amount, dtype=np.float64)
        before_key = (total - self._amount)[self._starts]
        return total - np.repeat(before_key, np.diff(self._starts, append=len(total)))

    def _fading(self, half_life: float) -> Float[np.ndarray, " events"]:
        """One running sum, in logs, over a clock on which each key starts long after the last."""
        gaps = np.minimum(np.diff(self._time, prepend=self._time[:1]) / half_life, FORGOTTEN)
        gaps[self._starts] = FORGOTTEN
        clock = np.cumsum(gaps)
        logs = np.log2(np.maximum(self._amount, 1e-30), dtype=np.float64) + clock
        return np.exp2(np.logaddexp2.accumulate(logs) - clock)
