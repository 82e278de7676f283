"""A caller's candidates as items."""

import math
import numbers
from collections.abc import Mapping, Sequence
from typing import Any

from nis_jax.core.catalog import Catalog, Item
from nis_jax.core.errors import NisError
from nis_jax.core.request import check_text
from nis_jax.features.inputs import MAX_CANDIDATES
from nis_jax.features.schema import Provider, Schema
from nis_jax.features.signals import given_values

Candidate = str | Mapping[str, Any]
"""An ID from the catalog, or a dict of `item_id`, `title`, `creator`, `type`, `popularity` and
the user's own signals."""

_GIVEN = ("item_id", "title", "creator", "type", "popularity")


def as_dicts(candidates: Sequence[Candidate]) -> list[Mapping[str, Any]]:
    if isinstance(candidates, str | Mapping):
        raise NisError("Expected a list of candidates, not a single one.")
    if len(candidates) > MAX_CANDIDATES:
        raise NisError(f"{len(candidates):,} candidates; the limit is {MAX_CANDIDATES:,}.")
    for candidate in candidates:
        if not isinstance(candidate, str | Mapping):
            raise NisError(f"A candidate is {candidate!r:.60}; expected an ID or a dict of fields.")
    return [{"item_id": each} if isinstance(each, str) else each for each in candidates]


def as_items(candidates: Sequence[Mapping[str, Any]], catalog: Catalog, schema: Schema) -> Catalog:
    """What a candidate leaves out comes from the catalog, if that has its ID."""
    rows = [_row(candidate, catalog) for candidate in candidates]
    fields = {}
    for feature in schema:
        if feature.source == Provider.CATALOG:
            values = given_values(feature, candidates)
            for place, row in enumerate(rows):
                if values[place] is None and row is not None and feature.name in catalog.fields:
                    values[place] = catalog.fields[feature.name][row]
            fields[feature.name] = values
    listed = [None if row is None else catalog[row] for row in rows]
    return Catalog.of(map(_item, candidates, listed), fields)


def _row(candidate: Mapping[str, Any], catalog: Catalog) -> int | None:
    """Without an ID, a title stands for one only where the catalog's item has it as both."""
    item_id, title = candidate.get("item_id"), candidate.get("title")
    if item_id is not None:
        check_text("A candidate's item_id", item_id)
        return catalog.index.get(item_id)
    row = catalog.index.get(title) if isinstance(title, str) else None
    return row if row is not None and catalog.title[row] == title == catalog.item_id[row] else None


def _item(candidate: Mapping[str, Any], listed: Item | None) -> Item:
    if listed is not None and len(candidate) == 1:
        return listed
    given = {name: candidate[name] for name in _GIVEN if candidate.get(name) is not None}
    for name in given.keys() - {"popularity"}:
        check_text(f"A candidate's {name}", given[name])
    popularity = given.get("popularity", 0)
    if not isinstance(popularity, numbers.Real) or popularity < 0 or math.isinf(popularity):
        raise NisError(f"A popularity is {popularity!r:.60}; expected a number from 0 up.")
    if listed is None and "title" not in given:
        raise NisError(
            f"The item {given.get('item_id')!r:.80} is not in the model's catalog. Pass "
            '{"item_id": ..., "title": ...} for it, or load the model with a newer catalog.'
        )
    # No file can give an item the empty ID, so nothing has been learned about it.
    item = (listed or Item("", ""))._replace(**given)
    return item._replace(type=item.type.strip().lower())
