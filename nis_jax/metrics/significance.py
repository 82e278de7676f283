"""Intervals and tests that resample whole people: one person's lists are not independent."""

import numpy as np
from jaxtyping import Bool, Float, UInt64

from nis_jax.core import hashing

LEVEL = 0.05
BOOTSTRAPS = 2000
PERMUTATIONS = 10_000
MOST_GROUPS = 1000
"""More people than this are pooled at random. The pools are still independent of each other."""
FEWEST_TO_TEST = 6
"""With five people, the smallest p-value is 2 / 2**5, which is above `LEVEL`."""


class Resampler:
    """For values with a row for each of `person`. NaN leaves a value out."""

    def __init__(self, person: UInt64[np.ndarray, " rows"]) -> None:
        people, person_of = np.unique(person, return_inverse=True)
        self._groups = max(min(len(people), MOST_GROUPS), 1)
        self._group = (np.argsort(hashing.uniform(people, 2)) % self._groups)[person_of]
        rng = np.random.default_rng(0)
        even = np.full(self._groups, 1 / self._groups)
        self._draws = rng.multinomial(self._groups, even, BOOTSTRAPS).astype(np.float64)
        self._signs = rng.integers(0, 2, (PERMUTATIONS, self._groups)) * 2.0 - 1

    def means(self, values: Float[np.ndarray, " rows"]) -> Float[np.ndarray, " bootstraps"]:
        """The mean in each bootstrap sample of people. Every call uses the same samples."""
        with np.errstate(invalid="ignore"):
            return (self._draws @ self._sums(values)) / (
                self._draws @ self._sums(~np.isnan(values))
            )

    def p_value(self, differences: Float[np.ndarray, " rows"]) -> float:
        """Two-sided. Between equally good rankers, a person's difference has a random sign."""
        sums = self._sums(differences)
        as_large = np.abs(self._signs @ sums) >= abs(sums.sum()) - 1e-9
        return float((1 + as_large.sum()) / (1 + PERMUTATIONS))

    def groups_with(self, chosen: Bool[np.ndarray, " rows"]) -> int:
        """How many independent groups the chosen rows fall in."""
        return int(np.count_nonzero(self._sums(chosen)))

    def _sums(self, values: np.ndarray) -> Float[np.ndarray, " groups"]:
        return np.bincount(self._group, np.nan_to_num(values), self._groups)


def interval(samples: Float[np.ndarray, " bootstraps"]) -> list[float] | None:
    """The central 95%, or None where too many samples are undefined to tell."""
    finite = samples[np.isfinite(samples)]
    if len(finite) < (1 - LEVEL) * len(samples):
        return None
    return list(map(float, np.quantile(finite, [LEVEL / 2, 1 - LEVEL / 2])))


def holm(p_values: list[float]) -> list[float]:
    """Adjusts p-values so that LEVEL bounds the chance of any false finding among them."""
    order = np.argsort(p_values)
    scaled = np.asarray(p_values)[order] * np.arange(len(p_values), 0, -1)
    return list(map(float, np.maximum.accumulate(scaled).clip(max=1)[np.argsort(order)]))
