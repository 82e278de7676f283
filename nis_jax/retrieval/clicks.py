"""Click counts as retrieval uses them: by the items of one catalog."""

import numpy as np
from jaxtyping import Float

from nis_jax.catalog import Catalog, kinds
from nis_jax.features.counts import ClickCounts

MOST_CHOSEN = 30


class Clicks:
    def __init__(self, counts: ClickCounts, catalog: Catalog) -> None:
        self._counts, self._catalog = counts, catalog
        self._item_of_row = np.array([catalog.index.get(i, -1) for i in counts.item_ids], int)
        listed = self._item_of_row >= 0
        self.by_item: Float[np.ndarray, " items"] = np.zeros(len(catalog))
        self.by_item[self._item_of_row[listed]] = counts.table.by_item[:-1, 0][listed]

    def chosen_for(self, prefix: str, kind: str | None = None) -> dict[int, float]:
        """The items that searches with this very prefix most often ended on, and how often."""
        table, [(row, unknown)] = self._counts.table, self._counts.prefix_rows([prefix])
        if unknown:
            return {}
        pairs = slice(*np.searchsorted(table.pairs, [row << 32, row + 1 << 32]))
        items, times = self._item_of_row[table.pairs[pairs] & 0xFFFFFFFF], table.by_pair[pairs, 0]
        best = np.argsort(-times, kind="stable")
        best = best[items[best] >= 0][:MOST_CHOSEN]
        chosen = zip(items[best].tolist(), times[best].tolist(), strict=True)
        return {i: n for i, n in chosen if kind is None or kind in kinds(self._catalog.type[i])}
