"""From a request to the items most likely to be wanted: the sources' offers, merged."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from nis_jax.core.request import Request
from nis_jax.core.reuse import Recent
from nis_jax.features.listening import Listener
from nis_jax.matching.matches import Match, Matches
from nis_jax.retrieval.shelf import Shelf
from nis_jax.retrieval.sources import CANDIDATES, PERSONAL, SHARED, Offers, Query

CANDIDATES_WITH_HISTORY = 64
"""It still fits the scorer's shape for 50."""
MOST_HITS = 1000
CACHED_PREFIXES = 8192
RECENT, PINS, HISTORY = "recent", "pins", "history"


class Found(NamedTuple):
    """A request's candidates, and what retrieval knows of each."""

    item: Int[np.ndarray, " n"]
    match: Int[np.ndarray, " n"]
    other_name: Int[np.ndarray, " n"]
    likelihood: Float[np.ndarray, " n"]
    share: Float[np.ndarray, " n"]
    """Of the clicks that all the matches can expect from anyone."""
    own_share: Float[np.ndarray, " n"]
    """The same among the person's own items."""
    offered: dict[str, Offers]
    pinned: int = 0
    """This many, from the first on, are pinned."""

    def sources(self, place: int) -> list[str]:
        item = self.item[place]
        found = [name for name, each in self.offered.items() if item in each.item[:CANDIDATES]]
        if not found and self.match[place] != Match.CHOSEN:  # It is from further down.
            found = ["names" if self.match[place] >= Match.CLEAN else "typos"]
        found = found or [name for name, each in self.offered.items() if item in each.item]
        return [PINS] * (place < self.pinned) + found


class _ForAnyone(NamedTuple):
    found: Found
    reserved: list[int]
    expected: float
    """The clicks that all the matches can expect."""


@dataclass(frozen=True)
class _DistinctQuery(Query):
    """Of the versions of one thing, only the likeliest matches."""

    every: Query

    @cached_property
    def matches(self) -> Matches:
        every, groups = self.every, self.shelf.catalog.groups
        assert groups is not None
        best = groups.best_of_each(every.matches.item, every.expected)
        return Matches._make(column.take(best) for column in every.matches)


class Retriever:
    """Several threads may use it. What is the same for everyone is kept for recent prefixes."""

    def __init__(self, shelf: Shelf, cached: int = CACHED_PREFIXES) -> None:
        self.shelf, self._recent = shelf, Recent[_ForAnyone](cached)

    def retrieve(self, request: Request, listener: Listener | None = None) -> Found:
        """The first block of candidates. If it has fewer than CANDIDATES, there are no others."""
        query = Query(request, self.shelf)
        if listener is not None and not request.prefix.strip():
            return _recently_played(query, listener)
        shared = self._for_anyone(query)
        return shared.found if listener is None else _for_one_person(query, listener, shared)

    def later_blocks(
        self, request: Request, listener: Listener | None, numbers: Iterable[int]
    ) -> Iterator[Found]:
        """The candidates that follow the first block, CANDIDATES at a time, counted from 0.

        Which items a block has does not depend on any score, so a page needs only its own blocks.
        """
        query, first = Query(request, self.shelf), self.retrieve(request, listener)
        shared, others = self._for_anyone(query), _distinct(query)
        items = first.item.tolist()
        for name in (RECENT, HISTORY):
            if name in first.offered:
                items += first.offered[name].item[:MOST_HITS].tolist()
        items += shared.found.item.tolist()
        likeliest = Offers.best(others.matches.item, others.expected, MOST_HITS)
        items += likeliest.item.tolist()
        for source in SHARED:
            items += shared.found.offered[source.name].item.tolist()
        later = _one_of_each(self.shelf, items)[len(first.item) :]
        for number in numbers:
            if block := later[number * CANDIDATES : (number + 1) * CANDIDATES]:
                yield _described(query, block, first.offered, shared.expected)

    def _for_anyone(self, query: Query) -> _ForAnyone:
        return self._recent.get(
            (query.request.prefix, query.request.filter), lambda: _merged(query)
        )


def _distinct(query: Query) -> Query:
    has_versions = query.shelf.catalog.groups is not None
    return _DistinctQuery(query.request, query.shelf, query) if has_versions else query


def _one_of_each(shelf: Shelf, items: list[int], preferred: Sequence[int] = ()) -> list[int]:
    """Each item once. Of the versions of one thing, the first that is preferred, or the first."""
    if (groups := shelf.catalog.groups) is None:
        return list(dict.fromkeys(items))
    by_choice = [*preferred, *items][::-1]
    chosen = dict(zip(groups.of_item[by_choice].tolist(), by_choice, strict=True))
    return [chosen[group] for group in dict.fromkeys(groups.of_item[items].tolist())]


def _pinned(query: Query) -> list[int]:
    pinned = query.shelf.pinned(query.request.prefix)
    allowed = [item for item in pinned if query.allowed is None or query.allowed[item]]
    return allowed and _one_of_each(query.shelf, allowed)


def _without_other_versions(shelf: Shelf, offers: Offers) -> Offers:
    if (groups := shelf.catalog.groups) is None:
        return offers
    best = groups.best_of_each(offers.item, offers.weight)
    return Offers(offers.item[best], offers.weight[best])


def _merged(query: Query) -> _ForAnyone:
    distinct, pinned = _distinct(query), _pinned(query)
    offered = {source.name: source.offers(distinct) for source in SHARED}
    expected: dict[int, float] = {}
    reserved = pinned.copy()
    for source in SHARED:
        item, weight = (column[:CANDIDATES].tolist() for column in offered[source.name])
        reserved += item[: source.reserved]
        if source.adds:
            weight = [n + expected.get(each, 0) for each, n in zip(item, weight, strict=True)]
        expected.update(zip(item, weight, strict=True))
    best = sorted(expected, key=expected.__getitem__, reverse=True)
    items = _one_of_each(query.shelf, [*reserved, *best], [*pinned, *best])[:CANDIDATES]
    total = float(distinct.expected.sum())
    return _ForAnyone(_described(query, items, offered, total, len(pinned)), reserved, total)


def _for_one_person(query: Query, listener: Listener, shared: _ForAnyone) -> Found:
    offered, personal = dict(shared.found.offered), []
    for source in PERSONAL:
        offers = source.offers(query, listener, offered["names"])
        offered[source.name] = offers = _without_other_versions(query.shelf, offers)
        personal += offers.item[: source.places].tolist()
    if not personal:
        return shared.found
    usual, pinned = shared.found.item.tolist(), shared.found.pinned
    preferred = [*usual[:pinned], *offered[HISTORY].item[:MOST_HITS].tolist(), *usual]
    items = _one_of_each(query.shelf, [*shared.reserved, *personal, *usual], preferred)
    return _described(query, items[:CANDIDATES_WITH_HISTORY], offered, shared.expected, pinned)


def _recently_played(query: Query, listener: Listener) -> Found:
    item, pinned = listener.recent(), _pinned(query)
    item = item[item < len(query.shelf.catalog)]
    item = item if query.allowed is None else item[query.allowed[item]]
    recent = _without_other_versions(query.shelf, Offers(item, np.ones(len(item))))
    items = _one_of_each(query.shelf, pinned + recent.item[:CANDIDATES].tolist())
    return _described(query, items[:CANDIDATES], {RECENT: recent}, 0, len(pinned))


def _described(
    query: Query, items: list[int], offered: dict[str, Offers], expected: float, pinned: int = 0
) -> Found:
    item, matches = np.array(items, np.int32), query.matches
    place = matches.item.searchsorted(item)
    is_match = np.flatnonzero(place < len(matches.item))
    is_match = is_match[matches.item[place[is_match]] == item[is_match]]
    place = place[is_match]

    def of_matches(column: np.ndarray, otherwise: int) -> np.ndarray:
        values = np.full(len(item), otherwise, column.dtype)
        values[is_match] = column[place]
        return values

    likelihood, own_share = of_matches(matches.likelihood, 0), np.zeros(len(item), np.float32)
    if (own := offered.get(HISTORY)) is not None and len(own.item):
        weights = dict(zip(*(each[: 2 * len(items)].tolist() for each in own), strict=True))
        own_share = np.array([weights.get(each, 0) for each in items]) / own.weight.sum()
    return Found(
        item,
        of_matches(matches.match, Match.CHOSEN),
        of_matches(matches.other_name, 0),
        likelihood,
        likelihood * query.shelf.prior[item] / (expected or 1),
        own_share,
        offered,
        pinned,
    )
