"""A catalog with some items put or deleted, searched without indexing the others again."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from jaxtyping import Int

from nis_jax.core.catalog import NO_ITEM, Catalog
from nis_jax.core.errors import NisError
from nis_jax.matching.index import CACHE_BYTES, Index
from nis_jax.matching.kept import kept_index
from nis_jax.matching.matches import Matches
from nis_jax.model.model import Model
from nis_jax.retrieval.shelf import Matcher
from nis_jax.search.encoded import Encoded
from nis_jax.search.rows import Row, as_catalog, checked_id, checked_rows

MOST_UNSETTLED = 500


@dataclass(frozen=True)
class Stock:
    """A model, with what takes long to work out from its catalog."""

    model: Model
    index: Matcher
    encoded: Encoded

    @classmethod
    def of(cls, model: Model, cache: bool) -> Self:
        index = kept_index(model.catalog, model.catalog.texts)
        return cls(model, index if cache else index.with_cache(0), Encoded.of(model, model.catalog))

    def changed(self, added: Catalog, deleted: Collection[str], cache: bool) -> Self:
        """The items that stay keep their order, and the added ones follow them."""
        catalog = self.model.catalog
        gone = (catalog.index.get(item_id) for item_id in (*deleted, *added.item_id))
        kept = np.ones(len(catalog), bool)
        kept[[row for row in gone if row is not None]] = False
        if kept.all() and not len(added):
            return self

        encoded = self.encoded.changed(kept, Encoded.of(self.model, added))
        small = None
        if len(added):
            small = Index.of(added, added.texts).with_cache(CACHE_BYTES // 8 * cache)
        new_row = np.where(kept, np.cumsum(kept) - 1, NO_ITEM).astype(np.int32)
        index = _TwoIndexes(self.index, new_row, small, int(kept.sum()))
        return type(self)(self.model.changed(kept, added), index, encoded)


class Original:
    """The stock that every change starts from.

    A caller gives all its changes each time. Once there are many, they are indexed together and
    kept, and only those since then are indexed again.
    """

    def __init__(self, stock: Stock, cache: bool) -> None:
        self._stock, self._cache = stock, cache
        self._settled: tuple[dict[str, Row], Stock] = {}, stock

    def changed(self, put: Sequence[Mapping[str, Any]], deleted: Collection[str]) -> Stock:
        if isinstance(put, Mapping | str) or isinstance(deleted, str):
            raise NisError("Expected a list of items to put, and a list of IDs to delete.")
        catalog, gone = self._stock.model.catalog, set(map(checked_id, deleted))
        rows = {row.item.item_id: row for row in checked_rows(put, catalog)}
        rows = {item_id: row for item_id, row in rows.items() if item_id not in gone}

        settled, stock = self._settled
        newer = [row for item_id, row in rows.items() if settled.get(item_id) != row]
        is_undone = bool(settled.keys() - rows.keys() - gone)
        if is_undone or len(newer) > MOST_UNSETTLED:
            stock = self._stock.changed(as_catalog(rows.values(), catalog), (), self._cache)
            self._settled, newer = (rows, stock), []
        return stock.changed(as_catalog(newer, catalog), gone, self._cache)


@dataclass(frozen=True)
class _TwoIndexes:
    big: Matcher
    new_row: Int[np.ndarray, " original_items"]
    small: Matcher | None
    first_added: int

    def matches(self, prefix: str) -> Matches:
        old = self.big.matches(prefix)
        old = old._replace(item=self.new_row.take(old.item))
        stays = old.item != NO_ITEM
        if not stays.all():
            old = Matches._make(column[stays] for column in old)
        if self.small is None or not len((new := self.small.matches(prefix)).item):
            return old
        new = new._replace(item=new.item + self.first_added)
        return Matches._make(map(np.concatenate, zip(old, new, strict=True)))
