"""Items that a caller gives as dicts, as a catalog file would have held them."""

import datetime
import math
import numbers
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from nis_jax.core.catalog import Catalog, Item
from nis_jax.core.errors import NisError
from nis_jax.core.filters import is_list
from nis_jax.core.request import MAX_FIELD, check_text
from nis_jax.core.text import column_key

LONGEST_CELL = 100_000


class Row(NamedTuple):
    item: Item
    fields: dict[str, str | None]


def checked_rows(given: Sequence[Mapping[str, Any]], like: Catalog) -> Iterator[Row]:
    """With the columns of `like`. As in a file, other columns are not read."""
    key_of = {name: column_key(name) for name in (*Item._fields, *like.fields)}
    for number, row in enumerate(given, start=1):
        if not isinstance(row, Mapping):
            raise NisError(f"Item {number} is {row!r:.60}; expected a dict of its columns.")
        by_key = {key_of.get(name) or column_key(str(name)): cell for name, cell in row.items()}
        cells = {name: by_key.get(key) for name, key in key_of.items()}
        try:
            fields = {k: _text(k, cells[k], "|", LONGEST_CELL) or None for k in like.fields}
            yield Row(_item(cells), fields)
        except NisError as error:
            raise NisError(f"Item {cells['item_id'] or number!r:.80}: {error}") from None


def checked_id(given: Any) -> str:
    return _text("An item_id", given)


def as_catalog(rows: Collection[Row], like: Catalog) -> Catalog:
    columns: dict[str, Any] = Catalog.of(row.item for row in rows).columns()
    fields = {name: [row.fields[name] for row in rows] for name in like.fields}
    return replace(like, **columns, fields=fields)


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
    if value is None:
        return ""
    if type(value) is str and value.isascii() and len(value) <= limit:
        return value.strip()
    if between and is_list(value):
        value = between.join(filter(None, (_text(name, each, None, limit) for each in value)))
    elif isinstance(value, bool | np.bool_):
        value = str(value).lower()
    elif isinstance(value, numbers.Real | datetime.date):
        value = str(value).removesuffix(".0") if value == value else ""
    check_text(name, value, limit)
    try:
        return str(value.encode().decode().strip())
    except UnicodeEncodeError:
        raise NisError(f"{name} has half of a character: {value!r:.60}.") from None
