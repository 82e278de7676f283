"""A catalog's own columns, as the simulator reads them."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from nis_jax.core.errors import NisError
from nis_jax.io.items import read_catalog
from nis_jax.io.options import ReadOptions

Fields = Mapping[str, Sequence[str | None]]
"""Columns of text, in the catalog's order. A list has | between its values."""

USED = ("language", "release_date", "genres", "featured", "album")


def read_fields(path: str, options: ReadOptions) -> Fields:
    """Those of the `USED` columns that the catalog's file has."""
    fields = {}
    for name in USED:
        # The reader keeps only its own columns, so this one goes in the place of the aliases.
        as_aliases = replace(options, columns={**options.columns, "catalog.aliases": name})
        with suppress(NisError):
            fields[name] = read_catalog(path, as_aliases).aliases
    return fields


def values(cell: str | None) -> list[str]:
    return [value.strip() for value in (cell or "").split("|") if value.strip()]


def row_of(fields: Fields, item: int) -> dict[str, str | None]:
    return {name: column[item] for name, column in fields.items()}
