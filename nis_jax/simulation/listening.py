"""One person's year of plays."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from nis_jax.simulation.shelves import Items, draw
from nis_jax.simulation.tastes import Taste, Tastes

MINUTE, HOUR, DAY = 60, 3600, 86_400
YEAR = 365 * DAY

ACTIVITY_SIGMA = 0.54  # One in ten then plays twice as much as the median person.
PLAYS_PER_TRACK, PLAYS_PER_CREATOR = 5, 15
MOST_OF_A_CATALOG = 0.4
"""Nobody plays more of a small catalog than this, so that something is left to be found."""
CREATOR_SKEW, FAVOURITE_SIGMA = 0.9, 1.0

IN_A_PHASE, PHASE_DAYS = 0.6, 25
SHARES_CREATORS_PHASE = 0.5
PLAYS_PER_SITTING, PLAY_SECONDS = 12, 200


class Plays(NamedTuple):
    item: Items
    second: Int[np.ndarray, " items"]
    """From the start of the year."""


def year_of_plays(tastes: Tastes, taste: Taste, median: int, rng: np.random.Generator) -> Plays:
    """In order of time."""
    plays = max(round(median * rng.lognormal(0, ACTIVITY_SIGMA)), 1)
    items, owner, fondness = _library(tastes, taste, plays, rng)
    counts = 1 + rng.multinomial(plays - len(items), fondness / fondness.sum())
    played = np.repeat(np.arange(len(items)), counts)

    # A phase starts at once and fades. It wraps around, so all parts of the year are alike.
    with_creator = rng.random(len(items)) < SHARES_CREATORS_PHASE
    start = np.where(with_creator, rng.random(owner.max() + 1)[owner], rng.random(len(items)))
    length = PHASE_DAYS / 365 * rng.lognormal(0, 0.7, len(items))
    in_phase = (start[played] + length[played] * rng.standard_exponential(plays)) % 1
    when = np.where(rng.random(plays) < IN_A_PHASE, in_phase, rng.random(plays))
    return _in_sittings(items[played], owner[played], when, rng)


def _library(
    tastes: Tastes, taste: Taste, plays: int, rng: np.random.Generator
) -> tuple[Items, Items, Float[np.ndarray, " items"]]:
    """The items that a person plays, the rank of each one's creator, and how much they like it."""
    shelf = tastes.heard
    available = np.count_nonzero(shelf.weight)
    creators = max(int(min(plays / PLAYS_PER_CREATOR, MOST_OF_A_CATALOG * available)), 1)
    size = max(int(min(plays / PLAYS_PER_TRACK, MOST_OF_A_CATALOG * len(shelf.items))), creators)

    # A race in which the better liked tend to finish sooner: a draw without replacement.
    speed = shelf.weight * taste.liking / (rng.standard_exponential(len(shelf.weight)) + 1e-12)
    chosen = np.argpartition(-speed, creators - 1)[:creators]
    chosen = chosen[np.argsort(-speed[chosen])]

    items, owner = shelf.all_by(chosen)
    share = np.sqrt(tastes.appeal[items] / shelf.weight[chosen][owner])
    fondness = (owner + 5.0) ** -CREATOR_SKEW * share
    fondness *= rng.lognormal(0, FAVOURITE_SIGMA, len(items))
    best = np.zeros(creators)
    np.maximum.at(best, owner, fondness)
    priority = np.where(fondness == best[owner], np.inf, fondness)  # Every creator keeps one.
    kept = np.argsort(-priority, kind="stable")[:size]
    return items[kept], owner[kept], fondness[kept]


def _in_sittings(
    item: Items, owner: Items, when: Float[np.ndarray, " items"], rng: np.random.Generator
) -> Plays:
    """Gathers plays into bursts, in which one creator's follow each other."""
    sittings = max(len(item) // PLAYS_PER_SITTING, 1)
    day = draw(rng.gamma(2, size=364), sittings, rng)  # Some days are busier than others.
    starts = np.sort(day * DAY + rng.integers(7 * HOUR, 23 * HOUR, sittings))
    sitting = (when * sittings).astype(np.int64)

    creators = owner.max() + 1
    order = np.argsort(sitting * creators + rng.permutation(creators)[owner], kind="stable")
    item, sitting = item[order], sitting[order]
    place = np.arange(len(item)) - np.searchsorted(sitting, np.arange(sittings))[sitting]
    second = np.minimum(starts[sitting] + place * PLAY_SECONDS, YEAR - 1)
    order = np.argsort(second, kind="stable")
    return Plays(item[order], second[order])
