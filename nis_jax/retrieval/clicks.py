"""Click counts as retrieval uses them: by the items of one catalog."""

import numpy as np
from jaxtyping import Float

from nis_jax.core.catalog import NO_ITEM, Catalog, kinds
from nis_jax.core.lists import pair_key, split_key
from nis_jax.features.counts import ClickCounts
from nis_jax.retrieval.names import Offers, Typed

MOST_CHOSEN = 30


class Clicks:
    def __init__(self, counts: ClickCounts, catalog: Catalog) -> None:
        self._counts, self._catalog = counts, catalog
        self._item_of_row = np.array([catalog.index.get(i, NO_ITEM) for i in counts.item_ids], int)
        clicks = counts["item_clicks"]
        items = self._item_of_row[clicks.keys]
        self.by_item: Float[np.ndarray, " items"] = np.zeros(len(catalog))
        self.by_item[items[items != NO_ITEM]] = clicks.sums[items != NO_ITEM]

    def chosen_for(self, typed: Typed) -> Offers:
        """The items that searches with this very prefix most often ended on, and how often."""
        row, beyond = self._counts.longest_known(typed.prefix)
        if beyond:
            return {}
        wanted = self._counts["pair_relevant"]
        first_keys = pair_key(np.array([row, row + 1]), np.zeros(2, int))
        pairs = slice(*wanted.keys.searchsorted(first_keys))
        items, times = self._item_of_row[split_key(wanted.keys[pairs])[1]], wanted.sums[pairs]
        best = np.argsort(-times, kind="stable")
        best = best[items[best] != NO_ITEM][:MOST_CHOSEN]
        chosen = zip(items[best].tolist(), times[best].tolist(), strict=True)
        types = self._catalog.type
        return {i: n for i, n in chosen if typed.kind is None or typed.kind in kinds(types[i])}
