"""One catalog as retrieval sees it."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from jaxtyping import Bool, Float

from nis_jax.core.catalog import Catalog, kinds, usual_type
from nis_jax.core.request import filtered_type
from nis_jax.features.counts import ClickCounts
from nis_jax.features.listening import Audience
from nis_jax.matching.index import Index
from nis_jax.retrieval.clicks import Clicks
from nis_jax.retrieval.prior import prior

OTHER_WORKS = 0.5
"""A creator's works, all together, are searched for this often beside the creator itself."""


@dataclass(frozen=True)
class Shelf:
    audience: Audience
    index: Index
    counts: ClickCounts
    _allowed: dict[str, Bool[np.ndarray, " items"]] = field(default_factory=dict)

    @property
    def catalog(self) -> Catalog:
        return self.audience.catalog

    @cached_property
    def clicks(self) -> Clicks:
        return Clicks(self.counts, self.catalog)

    @cached_property
    def prior(self) -> Float[np.ndarray, " items"]:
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

    def allowed(self, filter: str) -> Bool[np.ndarray, " items"] | None:
        """The items that pass a request's filter, or None for all."""
        kind = filtered_type(filter)
        if kind is None:
            return None
        kind = usual_type(kind)
        if kind not in self._allowed:
            passes = {each: kind in kinds(each) for each in set(self.catalog.type)}
            self._allowed[kind] = np.array([passes[each] for each in self.catalog.type], bool)
        return self._allowed[kind]
