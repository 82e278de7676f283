"""The one counter: events summed by key, as they stood at any moment."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
from jaxtyping import Bool, Float, Int

from nis_jax.core.lists import changes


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
    """Each person counts once for a key, from the first time that they did it."""

    def __init__(
        self,
        key: Int[np.ndarray, " events"],
        person: Int[np.ndarray, " events"],
        time: Float[np.ndarray, " events"],
    ) -> None:
        order = np.lexsort((time, person, key))
        self._events = order[changes(key[order], person[order])]
        key, self._time = key[self._events], time[self._events]
        self._starts = np.flatnonzero(changes(key))
        self._keys = key[self._starts]

    def before(
        self,
        now: float,
        half_life: float | None = None,
        hidden: Bool[np.ndarray, " events"] | None = None,
    ) -> Totals:
        """With a half-life, an event weighs 1 at `now`, and less the older it is."""
        if not len(self._keys):
            return Totals()
        weight = self._time < now
        if hidden is not None:
            weight &= ~hidden[self._events]
        if half_life is not None:
            weight = weight * np.exp2(np.minimum(self._time - now, 0) / half_life)
        sums = np.add.reduceat(weight, self._starts, dtype=np.float64).astype(np.float32)
        return Totals(self._keys, sums).where(sums > 0)
