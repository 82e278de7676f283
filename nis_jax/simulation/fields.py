"""A catalog's own columns, as the simulator reads them."""

from dataclasses import replace

from nis_jax.core.catalog import Catalog
from nis_jax.core.text import column_key
from nis_jax.io.columns import CATALOG
from nis_jax.io.database import open_database
from nis_jax.io.files import open_table
from nis_jax.io.finding import find_files
from nis_jax.io.items import read_catalog
from nis_jax.io.options import ReadOptions

USED = ("language", "release_date", "genres", "featured", "album")


def read_with_fields(path: str, options: ReadOptions | None = None) -> Catalog:
    """The catalog with those of the `USED` columns that it has, whatever a config names."""
    options, names = options or ReadOptions(), list(USED)
    with open_database() as database:
        for file in find_files([path], CATALOG.kind):
            with open_table(database, file, CATALOG, options) as sheet:
                keys = set(map(column_key, sheet.header))
            names = [name for name in names if not keys or column_key(name) in keys]
    return read_catalog(path, replace(options, catalog_features=names))


def values(cell: str | None) -> list[str]:
    return [value.strip() for value in (cell or "").split("|") if value.strip()]


def row_of(catalog: Catalog, item: int) -> dict[str, str | None]:
    return {name: catalog.fields[name][item] for name in USED if name in catalog.fields}
