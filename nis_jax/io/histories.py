"""Reads a history file: who played what, and perhaps when and how often."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import pyarrow as pa

from nis_jax.core.catalog import Catalog
from nis_jax.core.errors import NisError
from nis_jax.core.history import MOST_COUNT, NO_TIME, Plays
from nis_jax.core.times import DAY_MS
from nis_jax.io.cells import plain_id
from nis_jax.io.columns import HISTORY
from nis_jax.io.database import Database, literal, open_database
from nis_jax.io.events import UNIDENTIFIED
from nis_jax.io.files import open_table
from nis_jax.io.finding import PathOrFrame, find_files
from nis_jax.io.items import by_plain_id
from nis_jax.io.options import ReadOptions
from nis_jax.io.own_columns import note_unused
from nis_jax.io.sheet import EXPECTED_TIME, Check, is_null, milliseconds, not_too_long
from nis_jax.io.tally import Tally

ROWS_AT_ONCE = 1_000_000
ROUNDINGS = (DAY_MS, 3_600_000, 60_000, 1000)
FEWEST_TO_TELL_ROUNDING = 10
SPREADSHEET_DAYS = "35000 AND 55000"

_COUNT = 'try_cast("count" AS DOUBLE)'
_CHECKS = [
    *not_too_long("user_id", "item_id"),
    Check("timestamp", f"_time IS NULL AND NOT {is_null('timestamp')}", EXPECTED_TIME),
    Check(
        "count",
        f"NOT {is_null('count')} AND NOT coalesce({_COUNT} BETWEEN 0 AND {MOST_COUNT}, false)",
        "a number from 0 up, or nothing",
    ),
    Check(
        "count",
        r"""regexp_full_match("count"::TEXT, '[1-9]\d{0,2}\.\d\d0')""",
        "no mark between thousands, and no 0 at the end of three decimals",
    ),
]
_VALUES = f"""
    user_id, item_id, coalesce(_time, {NO_TIME}),
    CASE WHEN {is_null("count")} THEN 1 ELSE {_COUNT} END
"""


@contextmanager
def opened_history(given: PathOrFrame, options: ReadOptions, tally: Tally) -> Iterator[Database]:
    """A database with the table `plays (user_id, item_id, time, count)`, its rows checked."""
    with open_database() as database:
        database.run("CREATE TABLE written (user_id TEXT, item_id TEXT, time BIGINT, count FLOAT)")
        files = find_files([given], HISTORY.kind)
        for file in files:
            with open_table(database, file, HISTORY, options) as sheet:
                rows, _ = sheet.select(HISTORY, options.columns)
                parsed = f"(SELECT *, {milliseconds('timestamp')} AS _time FROM {rows})"
                sheet.insert(database, "written", _VALUES, parsed, _CHECKS)
                note_unused(sheet, HISTORY, options.columns, tally)
        database.run(f"""
            CREATE VIEW plays AS FROM written
            WHERE user_id <> {literal(UNIDENTIFIED)} AND item_id IS NOT NULL AND count > 0
        """)
        rows, kept = (database.value(f"SELECT count() FROM {t}") for t in ("written", "plays"))
        if not kept:
            raise NisError(f"{files[0]} has no plays. Expected a user_id and an item_id on a row.")
        timed = f"FROM plays WHERE time <> {NO_TIME}"
        if database.value(f"SELECT bool_and(time / 1000 BETWEEN {SPREADSHEET_DAYS}) {timed}"):
            raise NisError(
                f"{files[0]}: the timestamps look like a spreadsheet's day numbers. Save them as "
                "dates, as in 2024-05-31 14:00:07."
            )
        tally.read["history rows"] = rows
        tally.set_aside["history rows with no user, no item or a count of 0"] = rows - kept
        yield database


def read_plays(given: PathOrFrame, catalog: Catalog, options: ReadOptions, tally: Tally) -> Plays:
    """The plays of the catalog's items, for training and evaluation."""
    with opened_history(given, options, tally) as database:
        _number_items(database, catalog)
        listed = "plays JOIN numbers USING (item_id)"
        people = database.arrow(f"""
            SELECT md5_number_lower(user_id) AS person, length
            FROM (SELECT user_id, count() AS length FROM {listed} GROUP BY 1) ORDER BY 1
        """)
        length = people["length"].to_numpy()
        _count(database, int(length.sum()), tally)
        plays = Plays(
            people["person"].to_numpy(),
            length,
            *(np.empty(length.sum(), kind) for kind in (np.int32, np.int64, np.float32)),
        )
        rows = f"SELECT md5_number_lower(user_id) AS person, item, time, count FROM {listed}"
        _fill(plays, database.connection.sql(rows).to_arrow_reader(ROWS_AT_ONCE))
        _round_up(plays, database, tally)
    return plays


def _number_items(database: Database, catalog: Catalog) -> None:
    known = pa.table({"item_id": catalog.item_id, "item": np.arange(len(catalog), dtype=np.int32)})
    database.connection.register("known", known)
    database.run(f"""
        CREATE TABLE numbers AS
        WITH played AS (SELECT DISTINCT item_id FROM plays)
        SELECT played.item_id, coalesce(same.item, alike.item) AS item FROM played
        LEFT JOIN known AS same USING (item_id)
        LEFT JOIN {by_plain_id("known")} AS plain ON plain.plain = {plain_id("played.item_id")}
        LEFT JOIN known AS alike ON alike.item_id = plain.item_id
        WHERE coalesce(same.item, alike.item) IS NOT NULL
    """)


def _count(database: Database, listed: int, tally: Tally) -> None:
    rows, example = database.run(
        "SELECT count(), min(item_id) FROM plays ANTI JOIN numbers USING (item_id)"
    ).fetchall()[0]
    if not listed:
        raise NisError(
            f'No item in the history, such as "{example}", is in the catalog. Check that the two '
            "use the same IDs."
        )
    tally.set_aside["history rows of items missing from the catalog"] = rows


def _fill(plays: Plays, batches: Iterator[pa.RecordBatch]) -> None:
    """Puts each row in its person's next free place, so that nothing large is ever sorted."""
    free = plays.start.copy()
    for batch in batches:
        columns = (batch[name].to_numpy() for name in ("person", "item", "time", "count"))
        part = Plays.of(*columns)
        person = plays.numbers(part.people)
        places = np.repeat(free[person] - part.start, part.length) + np.arange(len(part))
        plays.item[places], plays.time[places] = part.item, part.time
        plays.count[places] = part.count
        free[person] += part.length


def _round_up(plays: Plays, database: Database, tally: Tally) -> None:
    """A play that is dated by its day or minute may have followed a search later in it."""
    tests = ", ".join(f"bool_and(time % {unit} = 0)" for unit in ROUNDINGS)
    timed, *is_rounded = database.run(
        f"SELECT count(), {tests} FROM plays WHERE time <> {NO_TIME}"
    ).fetchall()[0]
    note = "history rows with no time: in training they give taste, but no counts"
    tally.noted[note] = int((plays.time == NO_TIME).sum())
    if timed >= FEWEST_TO_TELL_ROUNDING and any(is_rounded):
        unit = ROUNDINGS[is_rounded.index(True)]
        np.add(plays.time, unit - 1, out=plays.time, where=plays.time != NO_TIME)
