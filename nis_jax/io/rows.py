"""Loads log files into one checked table, `rows`: a row for each candidate shown."""

import functools
from collections.abc import Sequence
from dataclasses import replace

from nis_jax.core.catalog import INTENT_OF_TYPE, UNKNOWN_INTENT
from nis_jax.core.errors import NisError
from nis_jax.core.filters import CONDITIONS, ONE_TYPE
from nis_jax.io.columns import LOG
from nis_jax.io.database import Database
from nis_jax.io.exports import FORMATS
from nis_jax.io.files import open_table
from nis_jax.io.finding import File
from nis_jax.io.layouts import Origin
from nis_jax.io.options import ReadOptions
from nis_jax.io.own_columns import note_unused, own_definitions, own_values, with_own
from nis_jax.io.server_rows import settle_server_rows
from nis_jax.io.shared_sessions import divide_shared_sessions
from nis_jax.io.sheet import EXPECTED_TIME, Check, Sheet, is_null, milliseconds, not_too_long
from nis_jax.io.tally import Tally

_CLICK = """CASE
    WHEN click = '0' THEN false WHEN click = '1' THEN true
    WHEN lower(click) IN ('false', 'no', 'f', 'n') OR try_cast(click AS DOUBLE) = 0 THEN false
    WHEN lower(click) IN ('true', 'yes', 't', 'y') OR try_cast(click AS DOUBLE) = 1 THEN true END"""
_RANK = "try_cast(rank AS DOUBLE)"
_INTENT = "CASE lower(intent) {} END".format(
    " ".join(f"WHEN '{kind}' THEN {intent}" for kind, intent in INTENT_OF_TYPE.items())
)
_CHANCE = """try_cast(replace(rtrim(propensity, '% '), ',', '.') AS DOUBLE)
    / CASE WHEN ends_with(propensity, '%') THEN 100 ELSE 1 END"""
_PARSED = f"""*, {_CLICK} AS _click, {_INTENT} AS _intent, {milliseconds("timestamp")} AS _time,
    CASE WHEN {_CHANCE} BETWEEN 0 AND 1 THEN {_CHANCE} END AS _propensity,
    CASE WHEN {_RANK} >= 0 AND {_RANK} = floor({_RANK}) THEN try_cast({_RANK} AS INT) END AS _rank
"""
_VALUES = f"""
    md5_number_lower(session_id), coalesce(prefix, ''), coalesce(item_id, title),
    item_id IS NULL, title, coalesce(_click, false), _rank, coalesce(_intent, {UNKNOWN_INTENT}),
    _time, request_id, md5_number_lower(search_id), coalesce(md5_number_lower(user_id), 0)
"""
# A row that names no item stands for a keystroke with no results.
_SHOWN = "coalesce(item_id, title) IS NOT NULL"
# An outer join with a table of clicks leaves the other rows' click empty.
_BAD_CLICK = f"_click IS NULL AND {_SHOWN} AND NOT {is_null('click')}"
_CHECKS = [
    *not_too_long("session_id", "prefix", "item_id", "title", "request_id"),
    Check("session_id", "session_id IS NULL", "an ID on every row"),
    Check("click", _BAD_CLICK, "0 or 1, true or false, yes or no"),
    Check("rank", f"_rank IS NULL AND NOT {is_null('rank')}", "a whole number from 0 up"),
    Check("intent", f"_intent IS NULL AND NOT {is_null('intent')}", "music, podcast or nothing"),
    Check("timestamp", f"_time IS NULL AND NOT {is_null('timestamp')}", EXPECTED_TIME),
]
_BAD_PROPENSITY = Check(
    "propensity",
    f"_propensity IS NULL AND NOT {is_null('propensity')}",
    "the chance that the row was looked at, from 0 to 1. Rename a column that is something else",
)
# A user's own column of this name may hold anything.
_FILTER = f"""CASE WHEN starts_with(filter, '{ONE_TYPE}') THEN lower(left(filter, 200))
    WHEN starts_with(filter, '{CONDITIONS}') THEN filter ELSE '' END"""
_TAG = "(tag)"


def load_rows(
    database: Database,
    files: Sequence[File],
    options: ReadOptions,
    tag: str | None,
    tally: Tally,
) -> list[Origin]:
    """Returns what each number in the column `file` stands for.

    `tag` is one more column to keep; without it, that is `action`, if the logs have one.
    """
    database.run(f"""
        CREATE TABLE rows (
            session UBIGINT, prefix TEXT, item TEXT, by_title BOOL, title TEXT, click BOOL,
            rank INT, intent TINYINT, time BIGINT, request TEXT, search UBIGINT, user UBIGINT,
            tag TEXT, filter TEXT, propensity FLOAT, file INT,
            record BIGINT{own_definitions(options.log_fields)}
        )
    """)
    exports = [kind(database, tally) for kind in FORMATS]
    origins = [
        Origin(str(file), functools.partial(_place, database, file, options)) for file in files
    ]
    server_files = []
    for number, file in enumerate(files):
        with open_table(database, file, LOG, options) as table:
            if "nis_jax_log" in table.header:
                server_files.append(number)
            if not any(export.add(table) for export in exports):
                _insert(database, table, number, options, tag)
                note_unused(table, with_own(LOG, options.log_fields), options.columns, tally)
    for export in exports:
        if joined := export.joined():
            _insert(database, joined, len(origins), replace(options, columns={}), tag)
            origins.append(Origin(joined.name, joined.place))

    tally.read["log files"] = len(files)
    tally.read["log rows"] = database.value("SELECT count() FROM rows")
    if not tally.read["log rows"]:
        raise NisError(f"{files[0]} has no rows. Expected one for each candidate shown.")
    if database.value("SELECT min(time) > 25e6 AND max(time) < 75e6 FROM rows"):
        raise NisError(
            f"{files[0]}: the timestamps look like a spreadsheet's day numbers; "
            f"expected {EXPECTED_TIME}."
        )
    if server_files:
        settle_server_rows(database, server_files, tally)
    _rank_alike(database, [*server_files, *range(len(files), len(origins))])
    divide_shared_sessions(database, tally)
    return origins


def _insert(
    database: Database, table: Sheet, number: int, options: ReadOptions, tag: str | None
) -> None:
    if tag is not None:
        table = table.with_copy(LOG.given(tag, options.columns) or tag, named=_TAG)
        options = replace(options, columns={**options.columns, "action": _TAG})
    rows, _ = table.select(with_own(LOG, options.log_fields), options.columns)
    propensity = "_propensity" if options.position_bias else "NULL"
    values = f"{_VALUES}, left(action, 200), {_FILTER}, {propensity}, {number}, __record"
    values += own_values(options.log_fields)
    checks = [*_CHECKS, *[_BAD_PROPENSITY] * options.position_bias]
    table.insert(database, "rows", values, f"(SELECT {_PARSED} FROM {rows})", checks)


def _place(database: Database, file: File, options: ReadOptions, record: int) -> str:
    with open_table(database, file, LOG, options) as table:
        return table.place(record)


def _rank_alike(database: Database, from_one: list[int]) -> None:
    """The server and the exports rank from 1. Beside files that rank from 0, they do too."""
    if from_one and database.value("SELECT min(rank) FROM rows") == 0:
        database.run("UPDATE rows SET rank = rank - 1 WHERE file IN ? AND rank > 0", from_one)
