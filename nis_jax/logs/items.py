"""Reads a catalog, and settles which item each log row names."""

from collections import Counter

import pyarrow as pa
from etils import epath

from nis_jax.catalog import INTENT_OF_TYPE, Catalog
from nis_jax.errors import NisError
from nis_jax.logs.columns import CATALOG
from nis_jax.logs.database import Database, open_database
from nis_jax.logs.files import find_files, open_table
from nis_jax.logs.options import ReadOptions
from nis_jax.logs.table import Check, is_null, not_too_long
from nis_jax.logs.tally import Tally

_COLUMNS = "item_id, title, creator, type, popularity, aliases"
_POPULARITY = "try_cast(popularity AS DOUBLE)"
_VALUES = f"""
    item_id, title, coalesce(creator, ''), coalesce(lower(type), ''),
    CASE WHEN NOT {is_null("popularity")} THEN {_POPULARITY} END,
    coalesce(array_to_string(try(from_json(aliases, '["VARCHAR"]')), '|'), aliases, '')
"""
_CHECKS = [
    *not_too_long("item_id", "title", "creator", "type"),
    Check("item_id", "item_id IS NULL", "an ID"),
    Check(
        "popularity",
        f"NOT {is_null('popularity')} AND NOT coalesce({_POPULARITY} BETWEEN 0 AND 1e300, false)",
        "a number from 0 up, as in 1250.5, or nothing",
    ),
]


def read_catalog(
    path: epath.PathLike, options: ReadOptions | None = None, tally: Tally | None = None
) -> Catalog:
    with open_database() as database:
        load_catalog(database, path, options or ReadOptions(), tally or Tally())
        return _fetch(database, "catalog ORDER BY item_id")


def load_catalog(
    database: Database, path: epath.PathLike | Catalog | None, options: ReadOptions, tally: Tally
) -> None:
    """Makes the table `catalog`, which is empty if there is no file."""
    database.run(
        "CREATE TABLE listed (item_id TEXT, title TEXT, creator TEXT, type TEXT, "
        "popularity DOUBLE, aliases TEXT)"
    )
    if isinstance(path, Catalog):
        database.connection.register("known", pa.table(path.columns()))
        database.run("INSERT INTO listed FROM known")
        path = None
    for file in [] if path is None else find_files([path]):
        with open_table(database, file, CATALOG, options) as table:
            rows, _ = table.select(CATALOG, options.columns)
            table.insert(database, "listed", _VALUES, rows, _CHECKS)
    database.run("CREATE TABLE catalog AS SELECT DISTINCT * FROM listed WHERE title IS NOT NULL")
    if path is None:
        return

    repeated = (
        "SELECT min(item_id) FROM (SELECT item_id FROM catalog GROUP BY 1 HAVING count() > 1)"
    )
    if (item_id := database.value(repeated)) is not None:
        raise NisError(f'{path}: item_id "{item_id}" is on rows that differ. Keep one of them.')
    types = Counter(dict(database.run("SELECT type, count() FROM catalog GROUP BY 1").fetchall()))
    if not types:
        raise NisError(f"{path} has no items. Expected a row with an item_id and a title for each.")
    listed, titled = database.run("SELECT count(), count(title) FROM listed").fetchall()[0]
    tally.read["catalog items"] = types.total()
    tally.set_aside["catalog rows without a title"] = listed - titled
    tally.set_aside["duplicate catalog rows"] = titled - types.total()
    if unknown := sorted(types.keys() - INTENT_OF_TYPE.keys()):
        names = ", ".join(f'"{kind}"' if kind else "none" for kind in unknown[:8])
        note = f"catalog items of unknown type ({names}): ranked, but they give no intent"
        tally.noted[note] = sum(types[kind] for kind in unknown)


def resolve_items(
    database: Database, has_catalog: bool, titles_needed: bool, tally: Tally
) -> Catalog:
    """The catalog and the logs' other items. Makes `item_index`, from a row's item to its index."""
    database.run("""
        CREATE TABLE named AS
        WITH logged AS (
            SELECT item, by_title, min(title) AS title, count() AS uses FROM rows
            WHERE prefix <> '' AND item IS NOT NULL GROUP BY ALL
        ), only_title AS (
            SELECT title, any_value(item_id) AS item_id FROM catalog GROUP BY 1 HAVING count() = 1
        )
        SELECT item, by_title, logged.title, uses, coalesce(only_title.item_id, item) AS item_id
        FROM logged LEFT JOIN only_title ON by_title AND only_title.title = item
    """)
    if not titles_needed:
        database.run("UPDATE named SET title = coalesce(title, item)")
    database.run("CREATE TABLE unlisted AS FROM named ANTI JOIN catalog USING (item_id)")
    database.run(f"""
        CREATE TABLE items AS SELECT *, (row_number() OVER (ORDER BY item_id) - 1)::INT AS index
        FROM (
            SELECT {_COLUMNS} FROM catalog UNION ALL
            SELECT item_id, min(title), '', '', NULL, '' FROM unlisted
            WHERE title IS NOT NULL GROUP BY 1
        )
    """)
    database.run(
        "CREATE TABLE item_index AS "
        "SELECT item, by_title, index FROM named JOIN items USING (item_id)"
    )

    lost, lost_rows, example = database.run(
        "SELECT count(), sum(uses), min(item_id) FROM unlisted ANTI JOIN items USING (item_id)"
    ).fetchall()[0]
    if lost and not database.value("SELECT count() FROM item_index"):
        fix = "Check that the two use the same IDs" if has_catalog else "Pass --catalog FILE"
        raise NisError(
            f'No item in the logs, such as "{example}", has a title there or in a catalog. '
            f"{fix}, or add a title column."
        )
    if lost:
        note = f'rows of {lost:,} items missing from the catalog, with no title (e.g. "{example}")'
        tally.set_aside[note] = lost_rows
    if has_catalog:
        note = "items missing from the catalog, or whose title several there share: title only"
        tally.noted[note] = database.value("SELECT count() FROM unlisted") - lost
    return _fetch(database, "items ORDER BY index")


def _fetch(database: Database, source: str) -> Catalog:
    return Catalog(**database.arrow(f"SELECT {_COLUMNS} FROM {source}").to_pydict())
