"""What people want, day by day."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from nis_jax.core.catalog import PODCAST, Catalog
from nis_jax.core.errors import NisError
from nis_jax.features.schema import mid_ranks

DAYS = 7
TYPE_APPEAL = {"artist": 4.0, "show": 4.0, "playlist": 2.0, "album": 0.5, "episode": 0.5}


@dataclass(frozen=True)
class World:
    seed: int = 0
    """Fixes demand. Logs from one world with different typists are samples of the same week."""
    skew: float = 1.0
    """The exponent of Zipf's law for demand."""
    taste: float = 1.0
    """How much of an item's appeal is hidden from the catalog, relative to its popularity."""
    drift: float = 0.15
    """The standard deviation of each day's change in appeal, on the same scale."""
    podcast_share: float = 0.25
    typo_rate: float = 0.072
    """The chance of a slip on each key, in a music search."""

    def __post_init__(self) -> None:
        limits = {"skew": 3, "taste": 100, "drift": 100, "podcast_share": 1, "typo_rate": 0.5}
        for name, highest in limits.items():
            if not 0 <= getattr(self, name) <= highest:
                raise NisError(f"{name} is {getattr(self, name)}; expected 0 to {highest}.")


def demand(catalog: Catalog, world: World) -> Float[np.ndarray, "days items"]:
    """The chance that a search on each day is for each item."""
    rng = np.random.default_rng(world.seed)
    popularity = np.nan_to_num(np.array(catalog.popularity, np.float64))
    bonus = 0.5 * np.log([TYPE_APPEAL.get(kind, 1.0) for kind in catalog.type])
    hidden = world.taste * rng.normal(size=len(catalog))
    hidden = hidden + world.drift * rng.normal(size=(DAYS, len(catalog))).cumsum(axis=0)

    chance = np.zeros((DAYS, len(catalog)))
    is_podcast = catalog.intent == PODCAST
    for group, share in ((is_podcast, world.podcast_share), (~is_podcast, 1 - world.podcast_share)):
        if group.any():
            appeal = _logistic_score(popularity[group]) + bonus[group] + hidden[:, group]
            rank = (-appeal).argsort(axis=1, kind="stable").argsort(axis=1, kind="stable")
            weight = (rank + 10.0) ** -world.skew  # The offset keeps one item from ruling the log.
            chance[:, group] = max(share, 1e-9) * weight / weight.sum(axis=1, keepdims=True)
    return chance / chance.sum(axis=1, keepdims=True)


def _logistic_score(values: Float[np.ndarray, " items"]) -> Float[np.ndarray, " items"]:
    """Percentiles on a bell curve of unit variance, so that the catalog's scale does not matter."""
    below = mid_ranks(np.sort(values), values)
    return np.log(below / (len(values) - below)) * np.sqrt(3) / np.pi
