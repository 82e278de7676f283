"""A history file, one person at a time, for searching as those people."""

import itertools
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from nis_jax.core.catalog import Catalog
from nis_jax.core.errors import NisError
from nis_jax.core.history import History
from nis_jax.io.cells import plain_id
from nis_jax.io.database import Database, literal
from nis_jax.io.finding import PathOrFrame
from nis_jax.io.histories import ROWS_AT_ONCE, opened_history
from nis_jax.io.items import by_plain_id
from nis_jax.io.options import ReadOptions
from nis_jax.io.tally import Tally


def each_history(
    given: PathOrFrame, catalog: Catalog, options: ReadOptions, tally: Tally
) -> Iterator[tuple[str, History]]:
    """Each user ID with its plays. One person's may come in several parts."""
    with opened_history(given, options, tally) as database:
        rows = database.connection.sql(f"{_plays(database, catalog)} ORDER BY 1")
        for batch in rows.to_arrow_reader(ROWS_AT_ONCE):
            people = batch["user_id"].dictionary_encode()
            starts = np.flatnonzero(np.diff(people.indices.to_numpy(), prepend=-1)).tolist()
            for start, end in itertools.pairwise([*starts, len(batch)]):
                yield batch["user_id"][start].as_py(), _history(batch[start:end])


def history_of(user_id: str, given: PathOrFrame, catalog: Catalog, options: ReadOptions) -> History:
    with opened_history(given, options, Tally()) as database:
        own = f"FROM ({_plays(database, catalog)}) WHERE user_id = {literal(user_id)}"
        rows = database.arrow(own).combine_chunks()
    if not len(rows):
        raise NisError(f"{given} has no plays of the user {user_id!r:.80}. Check --user.")
    return _history(rows.to_batches()[0])


def _plays(database: Database, catalog: Catalog) -> str:
    """Items are spelled as the catalog has them. Others stay, since a later one may have them."""
    database.connection.register("known", pa.table({"item_id": catalog.item_id}))
    database.run(f"""
        CREATE TABLE spellings AS
        SELECT played.item_id, coalesce(same.item_id, alike.item_id) AS listed
        FROM (SELECT DISTINCT item_id FROM plays) AS played
        LEFT JOIN (SELECT DISTINCT item_id FROM known) AS same USING (item_id)
        LEFT JOIN {by_plain_id("known")} AS alike ON alike.plain = {plain_id("played.item_id")}
    """)
    listed, example = database.run("SELECT count(listed), min(item_id) FROM spellings").fetchall()[
        0
    ]
    if not listed:
        raise NisError(
            f'No item in the history, such as "{example}", is in the catalog. Check that the two '
            "use the same IDs."
        )
    return f"""
        SELECT {plain_id("user_id")} AS user_id, coalesce(listed, item_id) AS item_id, time, count
        FROM plays JOIN spellings USING (item_id)
    """


def _history(rows: pa.RecordBatch) -> History:
    items = rows["item_id"].dictionary_encode()
    time, count = rows["time"].to_numpy(), rows["count"].to_numpy()
    return History.of_arrays(items.dictionary.to_pylist(), items.indices.to_numpy(), time, count)
