"""Tells a catalog which of its columns are searched, filtered and shown."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from nis_jax.core.catalog import Catalog
from nis_jax.core.errors import NisError
from nis_jax.core.text import column_key
from nis_jax.io.options import ReadOptions

LIST_SHARE = 0.05
"""With a bare | in this share of its cells, a column holds lists. A name may have one by chance."""
_BARE_BAR = re.compile(r"\S\|\S")


def with_roles(catalog: Catalog, options: ReadOptions) -> Catalog:
    filtered = options.catalog_filter or []
    known = set(map(column_key, catalog.lists))
    lists = [
        name
        for name in dict.fromkeys([*options.catalog_search, *(options.catalog_show or ())])
        if name in catalog.fields and _has_lists(catalog.fields[name], name in filtered)
    ]
    return replace(
        catalog,
        searched=options.catalog_search,
        filtered=filtered,
        shown=options.catalog_show or [],
        distinct=options.catalog_distinct or "",
        lists=[name for name in catalog.fields if name in lists or column_key(name) in known],
    )


def with_new_roles(saved: Catalog, settings: Mapping[str, Any]) -> Catalog:
    """A run's own catalog, under another config. It has only the columns that training read."""
    options, fields = ReadOptions(**settings), dict(saved.fields)
    for name in replace(options, catalog_features=[]).catalog_fields:
        if (column := saved.column(name)) is None:
            found = ", ".join([*saved.columns(), *saved.fields])
            raise NisError(
                f'The run\'s catalog has no column "{name}" (it has: {found}), which the config '
                "names. Pass a catalog that has it, with --catalog FILE."
            )
        fields[name] = column
    return with_roles(replace(saved, fields=fields), options)


def _has_lists(column: list[Any], is_filter: bool) -> bool:
    cells = [cell for cell in column if isinstance(cell, str)]
    barred = [cell for cell in cells if "|" in cell]
    if is_filter or not barred:
        return bool(barred)
    return sum(bool(_BARE_BAR.search(cell)) for cell in barred) >= LIST_SHARE * len(cells)
