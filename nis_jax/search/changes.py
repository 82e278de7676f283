"""A catalog with some items put or deleted, searched without indexing the others again."""

import datetime
import math
import numbers
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Int

from nis_jax.core.catalog import NO_ITEM, Catalog, Item
from nis_jax.core.errors import NisError
from nis_jax.core.filters import is_list
from nis_jax.core.request import MAX_FIELD, check_text
from nis_jax.core.text import column_key
from nis_jax.matching.index import CACHE_BYTES, Index
from nis_jax.matching.kept import kept_index
from nis_jax.matching.matches import Matches
from nis_jax.model.model import Model
from nis_jax.retrieval.shelf import Matcher
from nis_jax.search.encoded import Encoded

LONGEST_CELL = 100_000


class Stock(NamedTuple):
    """A model, with what takes long to work out from its catalog."""

    model: Model
    index: Matcher
    encoded: Encoded

    @classmethod
    def of(cls, model: Model, cache: bool) -> Self:
        index = kept_index(model.catalog, model.catalog.texts)
        return cls(model, index if cache else index.with_cache(0), Encoded.of(model, model.catalog))

    def changed(
        self, put: Sequence[Mapping[str, Any]], deleted: Collection[str], cache: bool
    ) -> Self:
        """The items that stay keep their order, and those that are put follow them."""
        catalog = self.model.catalog
        if isinstance(put, Mapping | str) or isinstance(deleted, str):
            raise NisError("Expected a list of items to put, and a list of IDs to delete.")
        gone = {_text("A deleted item_id", each) for each in deleted}
        rows = as_catalog(put, catalog)
        last_row = {item_id: row for row, item_id in enumerate(rows.item_id)}
        added = rows.take([row for item_id, row in last_row.items() if item_id not in gone])
        kept = np.ones(len(catalog), bool)
        kept[[catalog.index[each] for each in gone | last_row.keys() if each in catalog.index]] = 0
        if kept.all() and not len(added):
            return self

        encoded = self.encoded.changed(kept, Encoded.of(self.model, added))
        small = None
        if len(added):
            small = Index.of(added, added.texts).with_cache(CACHE_BYTES // 8 * cache)
        new_row = np.where(kept, np.cumsum(kept) - 1, NO_ITEM).astype(np.int32)
        index = _TwoIndexes(self.index, new_row, small, int(kept.sum()))
        return type(self)(self.model.changed(kept, added), index, encoded)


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


def as_catalog(rows: Sequence[Mapping[str, Any]], like: Catalog) -> Catalog:
    """A caller's rows, with the columns of `like`. As in a file, other columns are not read."""
    key_of = {name: column_key(name) for name in (*Item._fields, *like.fields)}
    items, fields = [], {name: list[str | None]() for name in like.fields}
    for number, row in enumerate(rows, start=1):
        if not isinstance(row, Mapping):
            raise NisError(f"Item {number} is {row!r:.60}; expected a dict of its columns.")
        by_key = {key_of.get(name) or column_key(str(name)): cell for name, cell in row.items()}
        cells = {name: by_key.get(key) for name, key in key_of.items()}
        try:
            items.append(_item(cells))
            for name, column in fields.items():
                column.append(_text(name, cells[name], "|", LONGEST_CELL) or None)
        except NisError as error:
            raise NisError(f"Item {cells['item_id'] or number!r:.80}: {error}") from None
    return replace(like, **Catalog.of(items).columns(), fields=fields)


def _item(cells: Mapping[str, Any]) -> Item:
    item = Item(
        _text("item_id", cells["item_id"]),
        _text("title", cells["title"]),
        _text("creator", cells["creator"], ", "),
        _text("type", cells["type"]).lower(),
        _popularity(cells["popularity"]),
        _text("aliases", cells["aliases"], "|", LONGEST_CELL),
    )
    if not item.item_id or not item.title:
        raise NisError("it needs an item_id and a title.")
    return item


def _popularity(given: Any) -> float | None:
    if not (written := _text("popularity", given)):
        return None
    try:
        popularity = float(written)
    except ValueError:
        popularity = math.nan
    if not 0 <= popularity <= 1e300:
        raise NisError(f"popularity is {given!r:.60}; expected a number from 0 up, or nothing.")
    return popularity


def _text(name: str, value: Any, between: str | None = None, limit: int = MAX_FIELD) -> str:
    """A value as a catalog holds it. A list is allowed if there is something to put `between`."""
    if between and is_list(value):
        value = between.join(filter(None, (_text(name, each, None, limit) for each in value)))
    elif isinstance(value, bool | np.bool_):
        value = str(value).lower()
    elif isinstance(value, numbers.Real | datetime.date):
        value = str(value).removesuffix(".0") if value == value else ""
    elif value is None:
        value = ""
    check_text(name, value, limit)
    try:
        return str(value.encode().decode().strip())
    except UnicodeEncodeError:
        raise NisError(f"{name} has half of a character: {value!r:.60}.") from None
