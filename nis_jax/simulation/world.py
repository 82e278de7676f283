"""What people want, day by day."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from nis_jax.core.catalog import PODCAST, Catalog, usual_type
from nis_jax.core.errors import NisError
from nis_jax.core.times import DAY_MS, milliseconds
from nis_jax.features.schema import mid_ranks

WEEK_STARTS_MS = 1_704_067_200_000  # Monday 1 January 2024.
DAYS = 7
TYPE_APPEAL = {"artist": 4.0, "show": 4.0, "playlist": 2.0, "album": 0.5, "episode": 0.5}
EPISODE_HALF_LIFE_DAYS, OTHER_HALF_LIFE_DAYS = 7, 90
OTHER_FRESHNESS = 0.01
"""What being new is worth to a track or an album, as a share of its worth to an episode."""


@dataclass(frozen=True)
class World:
    seed: int = 0
    """Fixes demand. Logs from one world with different typists are samples of the same week."""
    skew: float = 0.8
    """The exponent of Zipf's law for demand."""
    taste: float = 1.5
    """How much of an item's appeal is hidden from the catalog, relative to its popularity."""
    drift: float = 0.15
    """The standard deviation of each day's change in appeal, on the same scale."""
    podcast_share: float = 0.25
    typo_rate: float = 0.068
    """The chance of a slip on each key, in a music search."""
    home_language: float = 0.0
    """The share of searches in which people keep to their country's language."""
    freshness: float = 0.0
    """On its release day, an episode is wanted 1 + this many times as much as when it is old."""

    def __post_init__(self) -> None:
        limits = {"skew": 3, "taste": 100, "drift": 100, "podcast_share": 1, "typo_rate": 0.5}
        limits |= {"home_language": 1, "freshness": 10_000}
        for name, highest in limits.items():
            if not 0 <= getattr(self, name) <= highest:
                raise NisError(f"{name} is {getattr(self, name)}; expected 0 to {highest}.")


def demand(catalog: Catalog, world: World) -> Float[np.ndarray, "days items"]:
    """The chance that a search on each day is for each item."""
    rng = np.random.default_rng(world.seed)
    popularity = np.nan_to_num(np.array(catalog.popularity, np.float64))
    bonus = 0.5 * np.log([TYPE_APPEAL.get(usual_type(kind), 1.0) for kind in catalog.type])
    hidden = world.taste * rng.normal(size=len(catalog))
    hidden = hidden + world.drift * rng.normal(size=(DAYS, len(catalog))).cumsum(axis=0)
    novelty = _novelty(catalog, world.freshness)

    chance = np.zeros((DAYS, len(catalog)))
    is_podcast = catalog.intent == PODCAST
    for group, share in ((is_podcast, world.podcast_share), (~is_podcast, 1 - world.podcast_share)):
        if group.any():
            appeal = _logistic_score(popularity[group]) + bonus[group] + hidden[:, group]
            rank = (-appeal).argsort(axis=1, kind="stable").argsort(axis=1, kind="stable")
            weight = (rank + 10.0) ** -world.skew  # The offset keeps one item from ruling the log.
            weight *= novelty[:, group]
            chance[:, group] = max(share, 1e-9) * weight / weight.sum(axis=1, keepdims=True)
    return chance / chance.sum(axis=1, keepdims=True)


def _novelty(catalog: Catalog, freshness: float) -> Float[np.ndarray, "days items"]:
    """What each item's age multiplies its demand by."""
    if not freshness:
        return np.ones((DAYS, len(catalog)))
    released = np.array([_day_number(cell) for cell in catalog.fields.get("release_date", ())])
    if not np.isfinite(released).any():
        raise NisError("freshness needs a catalog with a release_date column that is not empty.")
    # A catalog from after the simulated week is taken to end on the week's last day.
    last_day = max(WEEK_STARTS_MS // DAY_MS + DAYS - 1, released.max())
    age = np.arange(last_day - DAYS + 1, last_day + 1)[:, None] - released

    is_episode = np.array(list(map(usual_type, catalog.type))) == "episode"
    half_life = np.where(is_episode, EPISODE_HALF_LIFE_DAYS, OTHER_HALF_LIFE_DAYS)
    boost = np.where(is_episode, freshness, OTHER_FRESHNESS * freshness)
    return np.where(age < 0, 1e-12, 1 + boost * 0.5 ** (age / half_life))


def _day_number(cell: str | None) -> float:
    """An item with no date is endlessly old."""
    if not cell:
        return -np.inf
    try:
        return milliseconds(cell) // DAY_MS
    except ValueError:
        raise NisError(f'A release_date is "{cell}"; expected a date like 2024-01-31.') from None


def _logistic_score(values: Float[np.ndarray, " items"]) -> Float[np.ndarray, " items"]:
    """Percentiles on a bell curve of unit variance, so that the catalog's scale does not matter."""
    below = mid_ranks(np.sort(values), values)
    return np.log(below / (len(values) - below)) * np.sqrt(3) / np.pi
