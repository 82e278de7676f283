"""Where candidates come from. Each source offers some of the items that a request could get."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from nis_jax.core.request import Request
from nis_jax.core.times import DAY_MS
from nis_jax.features.listening import Listener
from nis_jax.features.taste import DAMPING
from nis_jax.matching.matches import Match, Matches
from nis_jax.retrieval.shelf import Shelf

CANDIDATES = 50
WEIGHED_BY_TASTE = 400
"""Taste orders this many of the matches that are likeliest for anyone."""
RECENCY = {None: 0.1, 30.0 * DAY_MS: 1.0, 3.0 * DAY_MS: 2.0}
"""What a play adds to the chance of a search, under each half-life."""
HABIT = 0.8
"""That chance grows as this power of the plays."""


class Offers(NamedTuple):
    item: Int[np.ndarray, " n"]
    weight: Float[np.ndarray, " n"]
    """Falling. Among the shared sources, it is the clicks that an item can expect."""

    @classmethod
    def best(cls, item: np.ndarray, weight: np.ndarray, count: int) -> "Offers":
        """Of equal weights, the earlier item."""
        if len(item) > count:
            near = np.flatnonzero(weight >= np.partition(weight, -count)[-count])
            item, weight = item[near], weight[near]
        order = np.argsort(-weight, kind="stable")[:count]
        order = order[weight[order] > 0]
        return cls(item[order], weight[order])


@dataclass(frozen=True)
class Query:
    """A request, with what all the sources need to know of it."""

    request: Request
    shelf: Shelf

    @cached_property
    def allowed(self) -> Bool[np.ndarray, " items"] | None:
        return self.shelf.allowed(self.request.filter)

    @cached_property
    def matches(self) -> Matches:
        """Within the filter."""
        matches = self.shelf.index.matches(self.request.prefix)
        if self.allowed is None:
            return matches
        passes = np.flatnonzero(self.allowed[matches.item])
        return Matches._make(column[passes] for column in matches)

    @cached_property
    def expected(self) -> Float[np.ndarray, " matches"]:
        return self.matches.likelihood * self.shelf.prior[self.matches.item]

    def best(self, chosen: Bool[np.ndarray, " matches"], count: int) -> Offers:
        return Offers.best(self.matches.item, self.expected * chosen, count)


def exact_names(query: Query) -> Offers:
    exact = np.flatnonzero(query.matches.match == Match.EXACT.value)
    return Offers.best(query.matches.item[exact], query.expected[exact], CANDIDATES)


def names(query: Query) -> Offers:
    return query.best(query.matches.match >= Match.CLEAN.value, WEIGHED_BY_TASTE)


def typos(query: Query) -> Offers:
    return query.best(query.matches.match < Match.CLEAN.value, CANDIDATES)


def clicks(query: Query) -> Offers:
    item, times = query.shelf.clicks.chosen_for(query.request.prefix)
    passes = slice(None) if query.allowed is None else query.allowed[item]
    return Offers.best(item[passes], times[passes], CANDIDATES * 3 // 5)


def own_items(query: Query, listener: Listener, _: Offers) -> Offers:
    """Every match that the person has played, or that is by a creator whom they have."""
    shelf, matches = query.shelf, query.matches
    creator = shelf.audience.creators.of_item[matches.item]
    theirs = np.flatnonzero(listener.listening.ever_plays(listener.person)[creator])
    item = matches.item[theirs]
    plays = listener.plays_of(item, creator[theirs], list(RECENCY))
    of_item, of_creator = ((_RECENCY_WEIGHTS @ each) ** HABIT for each in plays)
    weight = matches.likelihood[theirs] * (of_item + of_creator * shelf.share_of_creator[item])
    return Offers.best(item, weight, len(item))


def by_taste(query: Query, listener: Listener, likeliest: Offers) -> Offers:
    audience, item = query.shelf.audience, likeliest.item
    taste, rows = audience.tastes[listener.taste], audience.taste_rows[listener.taste]
    if not taste.keys:
        return Offers(item[:0], likeliest.weight[:0])
    pooled, weights = listener.pool(audience)
    vector = weights @ taste.vectors[pooled.astype(int), 1:]
    theirs = taste.vectors[rows[audience.creators.of_item[item]]]
    affinity = theirs[:, 1:] @ vector * theirs[:, 0] ** DAMPING
    likelihood = likeliest.weight / query.shelf.prior[item]
    return Offers.best(item, likelihood * affinity * query.shelf.share_of_creator[item], CANDIDATES)


class Shared(NamedTuple):
    """A source that offers the same to everyone."""

    name: str
    offers: Callable[[Query], Offers]
    reserved: int = 0
    """This many of its best items are candidates, whatever the others offer."""
    adds: bool = False
    """Whether it is new evidence for an item that an earlier source has offered."""


class Personal(NamedTuple):
    name: str
    offers: Callable[[Query, Listener, Offers], Offers]
    """It is also given the matches that are likeliest for anyone."""
    places: int


SHARED = (
    Shared("exact", exact_names, reserved=3),
    Shared("names", names),
    Shared("typos", typos),
    Shared("clicks", clicks, adds=True),
)
PERSONAL = (Personal("history", own_items, places=28), Personal("taste", by_taste, places=12))
_RECENCY_WEIGHTS = np.array(list(RECENCY.values()), np.float32)
