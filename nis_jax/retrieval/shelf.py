"""One catalog as retrieval sees it."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol

import numpy as np
from jaxtyping import Bool, Float

from nis_jax.core import text
from nis_jax.core.catalog import Catalog, usual_type
from nis_jax.core.filters import TYPE, conditions_of
from nis_jax.core.reuse import Recent
from nis_jax.features.counts import ClickCounts
from nis_jax.features.listening import Audience
from nis_jax.matching.matches import Matches
from nis_jax.retrieval.clicks import Clicks
from nis_jax.retrieval.prior import prior

OTHER_WORKS = 0.5
"""A creator's works, all together, are searched for this often beside the creator itself."""
KEPT_FILTERS = 128
"""Each takes a byte for each item."""


class Matcher(Protocol):
    def matches(self, prefix: str) -> Matches: ...


@dataclass(frozen=True)
class Shelf:
    audience: Audience
    index: Matcher
    counts: ClickCounts
    blocked: Collection[str] = ()
    pins: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The IDs that come first for a query, by its `query_key`."""

    @property
    def catalog(self) -> Catalog:
        return self.audience.catalog

    @cached_property
    def clicks(self) -> Clicks:
        return Clicks(self.counts, self.catalog)

    @cached_property
    def prior(self) -> Float[np.ndarray, " items"]:
        if not len(self.catalog):
            return np.zeros(0, np.float32)
        return prior(self.catalog, self.clicks.by_item).astype(np.float32)

    @cached_property
    def share_of_creator(self) -> Float[np.ndarray, " items"]:
        """How much of the interest in its creator goes to each item."""
        creators = self.audience.creators
        of_works = self.prior * ~creators.is_itself
        totals = np.bincount(creators.of_item, of_works, len(creators))[creators.of_item]
        share = OTHER_WORKS * of_works / np.maximum(totals, 1e-30)
        return np.where(creators.is_itself, 1, share).astype(np.float32)

    def prepare(self) -> None:
        """Works out now what a first request would otherwise wait for."""
        _ = self.share_of_creator, self.audience.taste_rows, self.catalog.intent
        _ = self.clicks, self.catalog.index, self.catalog.groups, self._unblocked
        for column in (TYPE, *self.catalog.filtered):
            self.catalog.facet(column)

    def allowed(self, filter: str) -> Bool[np.ndarray, " items"] | None:
        """The items that pass a request's filter and are not blocked, or None for all."""
        if not filter:
            return self._unblocked
        return self._recent_filters.get(filter, lambda: self._passing(filter))

    def pinned(self, prefix: str) -> list[int]:
        return self._rows(self.pins.get(query_key(prefix), ())) if self.pins else []

    def _passing(self, filter: str) -> Bool[np.ndarray, " items"]:
        passes = np.ones(len(self.catalog), bool)
        if self._unblocked is not None:
            passes &= self._unblocked
        for column, values in conditions_of(filter):
            # A log may name a column that this catalog lacks. The engine refuses such a request.
            if facet := self.catalog.facet(column):
                passes &= facet.having(map(usual_type, values) if column == TYPE else values)
        return passes

    @cached_property
    def _unblocked(self) -> Bool[np.ndarray, " items"] | None:
        if not (rows := self._rows(self.blocked)):
            return None
        unblocked = np.ones(len(self.catalog), bool)
        unblocked[rows] = False
        return unblocked

    @cached_property
    def _recent_filters(self) -> Recent[np.ndarray]:
        return Recent(KEPT_FILTERS)

    def _rows(self, item_ids: Iterable[str]) -> list[int]:
        return [self.catalog.index[each] for each in item_ids if each in self.catalog.index]


def query_key(prefix: str) -> str:
    """The same for queries that differ in case, accents or punctuation."""
    return text.plain(prefix).strip()
