"""Reads a catalog, and settles which item each log row names."""

import itertools
import os
from collections import Counter
from dataclasses import replace

import numpy as np
import pyarrow as pa
from jaxtyping import Bool

from nis_jax.core.catalog import INTENT_OF_TYPE, Catalog
from nis_jax.core.errors import NisError
from nis_jax.io.cells import as_list, is_whole_number, plain_id
from nis_jax.io.columns import CATALOG
from nis_jax.io.database import Database, open_database
from nis_jax.io.files import open_table
from nis_jax.io.finding import PathOrFrame, find_files
from nis_jax.io.options import ReadOptions
from nis_jax.io.own_columns import note_unused, own_column, own_definitions, own_values, with_own
from nis_jax.io.roles import with_roles
from nis_jax.io.sheet import Check, Sheet, is_null, not_too_long
from nis_jax.io.tally import Tally

_ROWS_SAMPLED = 2048
_COLUMNS = "item_id, title, creator, type, popularity, aliases"
_POPULARITY = "try_cast(popularity AS DOUBLE)"
_CREATOR = f"""CASE WHEN regexp_matches(creator, '^\\[["''].*["'']\\]$')
    THEN array_to_string({as_list("creator")}, ', ') ELSE coalesce(creator, '') END"""
_VALUES = f"""
    item_id, title, {_CREATOR}, coalesce(lower(type), ''),
    CASE WHEN NOT {is_null("popularity")} THEN {_POPULARITY} END,
    CASE WHEN aliases IS NULL THEN ''
        ELSE coalesce(array_to_string({as_list("aliases")}, '|'), '') END
"""
_MADE_ID = "left(md5(json_array(title, creator, type)::VARCHAR), 16)"
_HAS_ID = Check("item_id", "item_id IS NULL", "an ID")
_CHECKS = [
    *not_too_long("item_id", "title", "creator", "type"),
    Check(
        "popularity",
        f"NOT {is_null('popularity')} AND NOT coalesce({_POPULARITY} BETWEEN 0 AND 1e300, false)",
        "a number from 0 up, as in 1250.5, or nothing",
    ),
]


def read_catalog(
    path: PathOrFrame, options: ReadOptions | None = None, tally: Tally | None = None
) -> Catalog:
    with open_database() as database:
        options, tally = options or ReadOptions(), tally or Tally()
        load_catalog(database, path, options, tally)
        catalog = _fetch(database, "catalog ORDER BY item_id", options)
    return replace(catalog, unused=list(tally.unused.get(CATALOG.kind, ())))


def load_catalog(
    database: Database, path: PathOrFrame | Catalog | None, options: ReadOptions, tally: Tally
) -> None:
    """Makes the table `catalog`, which is empty if there is no file."""
    fields = options.catalog_fields
    database.run(
        "CREATE TABLE listed (item_id TEXT, title TEXT, creator TEXT, type TEXT, "
        f"popularity DOUBLE, aliases TEXT{own_definitions(fields)})"
    )
    database.run("CREATE TABLE files_without_ids (name TEXT, header TEXT)")
    database.run("CREATE TABLE written_as_lists (name TEXT)")
    if isinstance(path, Catalog):
        for column in path.lists:
            database.run("INSERT INTO written_as_lists VALUES (?)", column)
        absent = [None] * len(path)
        own = {own_column(n): path.fields.get(name, absent) for n, name in enumerate(fields)}
        database.connection.register("known", pa.table(path.columns() | own))
        database.run("INSERT INTO listed FROM known")
    if path is None or isinstance(path, Catalog):
        database.run("CREATE TABLE catalog AS SELECT DISTINCT * FROM listed WHERE title NOTNULL")
        return

    files = find_files([path], CATALOG.kind)
    for file in files:
        with open_table(database, file, CATALOG, options) as table:
            _add_items(database, table, options, tally)
    _make_ids_plain(database, "listed", among="item_id IS NOT NULL", told_apart_by="item_id")
    any_own = "".join(f", min({own_column(number)})" for number in range(len(fields)))
    database.run(f"""
        CREATE TABLE catalog AS
        SELECT DISTINCT * FROM listed WHERE title IS NOT NULL AND item_id IS NOT NULL
        UNION ALL
        SELECT {_MADE_ID}, title, creator, type, max(popularity),
            coalesce(string_agg(DISTINCT nullif(aliases, ''), '|' ORDER BY nullif(aliases, '')), '')
            {any_own}
        FROM listed WHERE title IS NOT NULL AND item_id IS NULL GROUP BY title, creator, type
    """)
    name = path if isinstance(path, str | os.PathLike) else files[0]
    _check_and_count(database, str(name), tally)


def _add_items(database: Database, table: Sheet, options: ReadOptions, tally: Tally) -> None:
    fields = options.catalog_fields
    columns, values = with_own(CATALOG, fields), _VALUES + own_values(fields)
    rows, found = table.select(columns, options.columns)
    note_unused(table, columns, options.columns, tally)
    for number, name in enumerate(fields):
        if table.header and own_column(number) not in found:
            raise NisError(
                f'{table.name} has no column "{name}" (found: {", ".join(table.header[:40])}), '
                "which the config names. Add it, even if it is empty."
            )
    if fields and table.header:
        _note_lists(database, table, rows, fields)
    if "item_id" in found or not table.header:
        table.insert(database, "listed", values, rows, [_HAS_ID, *_CHECKS])
        return
    header = ", ".join(name[:40] for name in table.header[:40])
    if CATALOG.given("item_id", options.columns):
        raise _no_id_column(table.name, header)
    database.run("INSERT INTO files_without_ids VALUES (?, ?)", table.name, header)
    table.insert(database, "listed", values, rows, _CHECKS)


def _note_lists(database: Database, table: Sheet, rows: str, fields: list[str]) -> None:
    """A column of lists is one even if none of them has a second value."""
    cells = map(own_column, range(len(fields)))
    tests = ", ".join(f"bool_and({cell}[1] || {cell}[-1] IN ('[]', '{{}}'))" for cell in cells)
    sampled = table.query(f"SELECT {tests} FROM (FROM {rows} LIMIT {_ROWS_SAMPLED})")
    for name in itertools.compress(fields, sampled):
        database.run("INSERT INTO written_as_lists VALUES (?)", name)


def _no_id_column(name: str, header: str) -> NisError:
    return NisError(
        f"{name} has no item_id column (found: {header}). Name it with --column item_id=NAME, "
        "which can be given once for the logs and once for the catalog."
    )


def _check_and_count(database: Database, path: str, tally: Tally) -> None:
    repeated = (
        "SELECT min(item_id) FROM (SELECT item_id FROM catalog GROUP BY 1 HAVING count() > 1)"
    )
    if (item_id := database.value(repeated)) is not None:
        raise NisError(f'{path}: item_id "{item_id}" is on rows that differ. Keep one of them.')
    types = Counter(dict(database.run("SELECT type, count() FROM catalog GROUP BY 1").fetchall()))
    if not types:
        raise NisError(f"{path} has no items. Expected a row with a title for each.")
    listed, titled = database.run("SELECT count(), count(title) FROM listed").fetchall()[0]
    tally.read["catalog items"] = types.total()
    tally.set_aside["catalog rows without a title"] = listed - titled
    tally.set_aside["duplicate catalog rows"] = titled - types.total()
    if database.value("SELECT count() FROM files_without_ids"):
        note = "catalog items with no item_id column: IDs made from title, creator and type"
        tally.noted[note] = types.total()
    if unknown := sorted(types.keys() - INTENT_OF_TYPE.keys()):
        names = ", ".join(f'"{kind}"' if kind else "none" for kind in unknown[:8])
        note = f"catalog items of unknown type ({names}): ranked, but they give no intent"
        tally.noted[note] = sum(types[kind] for kind in unknown)


def resolve_items(
    database: Database, has_catalog: bool, titles_needed: bool, options: ReadOptions, tally: Tally
) -> Catalog:
    """The catalog, then the logs' other items. Makes `item_index`, from an item to its index."""
    database.run(f"""
        CREATE TABLE named AS
        WITH logged AS (
            SELECT item, by_title, min(title) AS title, count() AS uses FROM rows
            WHERE prefix <> '' AND item IS NOT NULL GROUP BY ALL
        ), only_title AS (
            SELECT title, any_value(item_id) AS item_id FROM catalog GROUP BY 1 HAVING count() = 1
        )
        SELECT item, by_title, logged.title, uses,
            coalesce(only_title.item_id, known.item_id, item) AS item_id
        FROM logged LEFT JOIN only_title ON by_title AND only_title.title = item
        LEFT JOIN {by_plain_id("catalog")} AS known
            ON known.plain = CASE WHEN NOT by_title THEN {plain_id("item")} END
    """)
    is_listed = "item_id IN (SELECT item_id FROM catalog)"
    _make_ids_plain(database, "named", f"NOT by_title AND NOT {is_listed}", told_apart_by="title")
    if database.value(f"SELECT bool_or(NOT by_title) AND NOT bool_or({is_listed}) FROM named"):
        for name, header in database.run("FROM files_without_ids").fetchall():
            raise _no_id_column(name, header)
    if not titles_needed:
        database.run("UPDATE named SET title = coalesce(title, item)")
    database.run("CREATE TABLE unlisted AS FROM named ANTI JOIN catalog USING (item_id)")
    database.run("""
        CREATE TABLE items AS
        SELECT *, (row_number() OVER (ORDER BY is_listed NULLS LAST, item_id) - 1)::INT AS index
        FROM (
            SELECT *, true AS is_listed FROM catalog UNION ALL BY NAME
            SELECT item_id, min(title) AS title, '' AS creator, '' AS type, '' AS aliases
            FROM unlisted WHERE title IS NOT NULL GROUP BY 1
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
        note = "items missing from the catalog, or whose title several there share: not served"
        tally.noted[note] = database.value("SELECT count() FROM unlisted") - lost
    return _fetch(database, "items ORDER BY index", options)


def listed_items(database: Database) -> Bool[np.ndarray, " items"]:
    """Which of the items from `resolve_items` are in the user's catalog, and not only in logs."""
    listed = "SELECT item_id IN (SELECT item_id FROM catalog) AS listed FROM items ORDER BY index"
    return np.asarray(database.arrow(listed)["listed"].to_numpy(), bool)


def by_plain_id(items: str) -> str:
    """SQL for each `item_id` with its `plain` form, less those that share one, as 1 and 1.0 do."""
    return f"""(
        SELECT {plain_id("item_id")} AS plain, any_value(item_id) AS item_id FROM {items}
        GROUP BY 1 HAVING count() = 1
    )"""


def _make_ids_plain(database: Database, table: str, among: str, told_apart_by: str) -> None:
    """Turns 101.0 into 101, if every ID is a whole number and no two items would become one."""
    plain = plain_id("item_id")
    if not database.value(f"SELECT bool_or({plain} <> item_id) FROM {table} WHERE {among}"):
        return
    is_safe = f"bool_and({is_whole_number('item_id')}) AND count(DISTINCT {told_apart_by}) <= 1"
    numbers = f"(SELECT {is_safe} AS is_safe FROM {table} WHERE {among} GROUP BY {plain})"
    if database.value(f"SELECT bool_and(is_safe) FROM {numbers}"):
        database.run(f"UPDATE {table} SET item_id = {plain} WHERE {among}")


def _fetch(database: Database, source: str, options: ReadOptions) -> Catalog:
    own = {name: own_column(number) for number, name in enumerate(options.catalog_fields)}
    selected = ", ".join([_COLUMNS, *own.values()])
    columns = database.arrow(f"SELECT {selected} FROM {source}").to_pydict()
    fields = {name: columns.pop(column) for name, column in own.items()}
    lists = [name for (name,) in database.run("FROM written_as_lists").fetchall()]
    return with_roles(Catalog(**columns, fields=fields, lists=lists), options)
