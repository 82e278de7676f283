"""Checks what a caller asks the engine for."""

import numbers
from collections.abc import Mapping, Sequence
from typing import Any

from nis_jax.core.catalog import INTENT_OF_TYPE, TYPES, Catalog
from nis_jax.core.errors import NisError
from nis_jax.core.filters import TYPE, Condition, as_text, is_list
from nis_jax.core.request import check_text
from nis_jax.core.text import column_key

Types = str | Sequence[str] | None
Filter = Mapping[str, Any] | Sequence[Mapping[str, Any] | None] | None
"""Each column's value or alternatives. Of several such mappings, all must hold."""


def check_count(name: str, value: Any, least: int) -> None:
    if not isinstance(value, numbers.Integral) or value < least:
        raise NisError(f"{name} is {value!r:.60}; expected a whole number from {least} up.")


def filter_text(catalog: Catalog, type: Types, filter: Filter) -> str:
    types = [each for each in (type if is_list(type) else [type]) if str(each or "").strip()]  # type: ignore[union-attr]
    conditions = [_by_type(catalog, types)] if types else []
    for mapping in filter if isinstance(filter, list | tuple) else [filter]:
        if mapping is None:
            continue
        if not isinstance(mapping, Mapping):
            raise NisError(f'filter is {mapping!r:.60}; expected a dict like {{"markets": "DE"}}.')
        conditions += [_condition(catalog, name, given) for name, given in mapping.items()]
    text = as_text(conditions)
    check_text("The filter", text)
    return text


def _condition(catalog: Catalog, name: Any, given: Any) -> Condition:
    key = column_key(str(name))
    if key == TYPE:
        return _by_type(catalog, given)
    for column in catalog.filtered:
        if column_key(column) == key:
            return Condition.checked(column, given)
    raise NisError(
        f"There is no filter on {name!r:.60}; there is on {', '.join([TYPE, *catalog.filtered])}. "
        "Add the column to `filter` under [catalog] in the config."
    )


def _by_type(catalog: Catalog, given: Any) -> Condition:
    condition, facet = Condition.checked(TYPE, given), catalog.facet(TYPE)
    assert facet is not None
    for kind in condition.values:
        if kind not in INTENT_OF_TYPE and kind not in facet.cells_with:
            known = ", ".join(sorted({*facet.cells_with, *TYPES})[:20])
            raise NisError(f"type is {kind!r:.60}; expected one of {known}.")
    return condition
