"""Click counts as retrieval uses them: by the items of one catalog."""

import numpy as np
from jaxtyping import Float, Int

from nis_jax.core.catalog import NO_ITEM, Catalog
from nis_jax.core.lists import pair_key, split_key
from nis_jax.features.counts import ClickCounts


class Clicks:
    def __init__(self, counts: ClickCounts, catalog: Catalog) -> None:
        self._counts = counts
        clicks = counts["item_clicks"]
        items = [catalog.index.get(counts.item_ids[row], NO_ITEM) for row in clicks.keys.tolist()]
        self._item_of_row = np.full(len(counts.item_ids), NO_ITEM, np.int32)
        self._item_of_row[clicks.keys] = items
        by_item = np.zeros(len(catalog) + 1)  # NO_ITEM finds the last.
        by_item[items] = clicks.sums
        self.by_item: Float[np.ndarray, " items"] = by_item[:-1]

    def chosen_for(self, prefix: str) -> tuple[Int[np.ndarray, " n"], Float[np.ndarray, " n"]]:
        """The items that searches with this very prefix ended on, and how often."""
        row, beyond = self._counts.longest_known(prefix)
        wanted, pairs = self._counts["pair_relevant"], slice(0)
        if not beyond:
            first_keys = pair_key(np.array([row, row + 1]), np.zeros(2, int))
            pairs = slice(*wanted.keys.searchsorted(first_keys))
        items, times = self._item_of_row[split_key(wanted.keys[pairs])[1]], wanted.sums[pairs]
        return items[items != NO_ITEM], times[items != NO_ITEM]
