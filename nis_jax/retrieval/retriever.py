"""From a request to the items most likely to be wanted: the sources' offers, merged."""

import threading
from typing import NamedTuple

import cachetools
import numpy as np
from jaxtyping import Float, Int

from nis_jax.core.request import Request
from nis_jax.features.listening import Listener
from nis_jax.matching.matches import Match
from nis_jax.retrieval.shelf import Shelf
from nis_jax.retrieval.sources import CANDIDATES, PERSONAL, SHARED, Offers, Query

CANDIDATES_WITH_HISTORY = 64
"""It still fits the scorer's shape for 50."""
CACHED_PREFIXES = 8192
RECENT = "recent"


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

    def sources(self, place: int) -> list[str]:
        item = self.item[place]
        return [name for name, each in self.offered.items() if item in each.item[:CANDIDATES]]


class _ForAnyone(NamedTuple):
    found: Found
    reserved: list[int]
    expected: float
    """The clicks that all the matches can expect."""


class Retriever:
    """Several threads may use it. What is the same for everyone is kept for recent prefixes."""

    def __init__(self, shelf: Shelf, cached: int = CACHED_PREFIXES) -> None:
        self.shelf, self._lock = shelf, threading.Lock()
        self._cache = cachetools.LRUCache[tuple[str, str], _ForAnyone](cached) if cached else None

    def retrieve(self, request: Request, listener: Listener | None = None) -> Found:
        query = Query(request, self.shelf)
        if listener is not None and not request.prefix.strip():
            return self._recent(query, listener)
        shared = self._for_anyone(query)
        if listener is None:
            return shared.found
        offered, personal = dict(shared.found.offered), []
        for source in PERSONAL:
            offered[source.name] = source.offers(query, listener, offered["names"])
            personal += offered[source.name].item[: source.places].tolist()
        if not personal:
            return shared.found
        items = dict.fromkeys([*shared.reserved, *personal, *shared.found.item.tolist()])
        return _described(query, list(items)[:CANDIDATES_WITH_HISTORY], offered, shared.expected)

    def _for_anyone(self, query: Query) -> _ForAnyone:
        if self._cache is None:
            return _merged(query)
        key = query.request.prefix, query.request.filter
        with self._lock:
            known = self._cache.get(key)
        if known is None:
            known = _merged(query)
            with self._lock:
                self._cache[key] = known
        return known

    def _recent(self, query: Query, listener: Listener) -> Found:
        item = listener.recent()
        item = item[item < len(self.shelf.catalog)]
        item = (item if query.allowed is None else item[query.allowed[item]])[:CANDIDATES]
        return _described(query, item.tolist(), {RECENT: Offers(item, np.ones(len(item)))}, 0)


def _merged(query: Query) -> _ForAnyone:
    offered = {source.name: source.offers(query) for source in SHARED}
    expected: dict[int, float] = {}
    reserved: list[int] = []
    for source in SHARED:
        item, weight = (column[:CANDIDATES].tolist() for column in offered[source.name])
        reserved += item[: source.reserved]
        if source.adds:
            weight = [n + expected.get(each, 0) for each, n in zip(item, weight, strict=True)]
        expected.update(zip(item, weight, strict=True))
    best = sorted(expected, key=expected.__getitem__, reverse=True)
    items, total = list(dict.fromkeys([*reserved, *best]))[:CANDIDATES], float(query.expected.sum())
    return _ForAnyone(_described(query, items, offered, total), reserved, total)


def _described(
    query: Query, items: list[int], offered: dict[str, Offers], expected: float
) -> Found:
    item, matches = np.array(items, np.int32), query.matches
    place = matches.item.searchsorted(item)
    is_match = np.flatnonzero(np.append(matches.item[-1:], -1)[0] >= item)
    is_match = is_match[matches.item[place[is_match]] == item[is_match]]

    def of_matches(column: np.ndarray, otherwise: int) -> np.ndarray:
        values = np.full(len(item), otherwise, column.dtype)
        values[is_match] = column[place[is_match]]
        return values

    likelihood, own_share = of_matches(matches.likelihood, 0), np.zeros(len(item), np.float32)
    if len((own := offered.get("history", Offers(item[:0], likelihood[:0]))).item):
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
    )
