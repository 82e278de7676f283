"""How often each item is wanted, whatever the prefix. It decides which matches are candidates."""

import numpy as np
from jaxtyping import Float

from nis_jax.core.catalog import Catalog
from nis_jax.features.schema import mid_ranks

RANGE = 1e7
"""The prior is at most this many times the least."""
CLICKS_TO_BELIEVE = 20
"""With fewer, what a type and level of popularity has had says less than the guess does."""


def prior(catalog: Catalog, clicks: Float[np.ndarray, " items"]) -> Float[np.ndarray, " items"]:
    """Expected clicks: an item's own, and a share of those of its type and level of popularity.

    Without clicks, that falls with the rank by popularity, as Zipf's law has it.
    """
    popularity = np.nan_to_num(np.array(catalog.popularity, np.float64), nan=-1)
    rank = mid_ranks(np.sort(-popularity), -popularity)
    guess = np.reciprocal(rank + 10)
    level = np.log2(rank + 10).astype(int)
    kinds = {kind: number for number, kind in enumerate(dict.fromkeys(catalog.type))}
    group = np.array([kinds[kind] for kind in catalog.type]) * (level.max() + 1) + level
    guess *= max(clicks.sum(), 1) / guess.sum()
    got, guessed = (np.bincount(group, each) + CLICKS_TO_BELIEVE for each in (clicks, guess))
    usual = guess * (got / guessed)[group]
    expected: np.ndarray = clicks + 2 * usual / (1 + usual)
    return np.maximum(expected, expected.max() / RANGE)
