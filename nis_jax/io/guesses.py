"""Columns whose name only suggests what they hold, so they are taken if their values agree."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from nis_jax.core.text import column_key
from nis_jax.io.cells import null_markers, without_markers
from nis_jax.io.columns import CATALOG, LOG, Columns, Renamed
from nis_jax.io.sheet import Sheet, is_null, milliseconds

TIME_NAMES = (
    *("event_time", "event_timestamp", "event_ts", "@timestamp", "timestamp_ms", "ts", "time"),
    *("datetime", "request_time", "query_time", "search_time", "logged_at", "occurred_at"),
    *("sent_at", "created_at", "date"),
)
CREATOR_NAMES = (
    *("artist name", "artist name(s)", "artist(s) name", "artist names", "artist", "artists"),
    *("track artist", "performer", "author", "publisher"),
)
POPULARITY_NAMES = ("track popularity", "streams", "plays", "play count", "listeners")
_YEAR_2000_MS, _YEAR_2100_MS = 946_684_800_000, 4_102_444_800_000
_SAMPLE_ROWS = 50_000


def with_guesses(table: Sheet, schema: Columns, renamed: Renamed) -> Sheet:
    places = schema.find(table.header, renamed)
    if not all(places.keys() & group for group in schema.required):
        return table

    def guess(ours: str, names: Sequence[str], fits: Callable[[str], bool]) -> Sheet:
        if ours in places or schema.given(ours, renamed):
            return table
        keys = [column_key(name) for name in table.header]
        unused = {key: place for place, key in enumerate(keys) if place not in places.values()}
        cells = (table.cells[unused[key]] for key in map(column_key, names) if key in unused)
        if cell := next(filter(fits, cells), None):
            return replace(table, header=[*table.header, ours], cells=[*table.cells, cell])
        return table

    if schema is LOG:
        ours = {name: table.cells[place] for name, place in places.items()}
        return guess("timestamp", TIME_NAMES, lambda cell: _is_keystroke_time(table, cell, ours))
    # In a catalog that was written with our names, other columns were left out on purpose.
    if schema is CATALOG and not {"itemid", "title"} <= {*map(column_key, table.header)}:
        table = guess("creator", CREATOR_NAMES, lambda cell: _has_names(table, cell))
        table = guess("popularity", POPULARITY_NAMES, lambda cell: _has_counts(table, cell))
    return table


def _is_keystroke_time(table: Sheet, cell: str, ours: dict[str, str]) -> bool:
    """As opposed to a duration, a day, the session's start or the item's release."""
    session, prefix, item = ours["session_id"], ours["prefix"], ours.get("item_id") or ours["title"]
    rows = (
        f"(SELECT {session} AS session, {prefix} AS prefix, {item} AS item, trim({cell}) AS text "
        f"FROM {table.source} WHERE trim({session}) <> '')"
    )
    sessions, keystrokes, moments, items, showings, item_times = table.query(f"""
        SELECT count(DISTINCT session), count(DISTINCT (session, prefix)),
            count(DISTINCT (session, text)), count(DISTINCT item),
            count(DISTINCT (item, session, prefix)), count(DISTINCT (item, text))
        FROM (FROM {rows} LIMIT {_SAMPLE_ROWS})
    """)
    follows_session = moments == sessions < keystrokes
    follows_item = item_times == items < showings
    if follows_session or follows_item:
        return False
    is_time = f"({milliseconds('text')}) BETWEEN {_YEAR_2000_MS} AND {_YEAR_2100_MS}"
    return bool(table.query(f"SELECT bool_and(coalesce({is_time}, false)) FROM {rows}")[0])


def _has_names(table: Sheet, cell: str) -> bool:
    """As opposed to the creators' numbers."""
    name = without_markers("text", null_markers("creator"))
    is_name = f"({name}) IS NOT NULL AND try_cast(text AS DOUBLE) IS NULL"
    rows = f"(SELECT trim({cell}) AS text FROM {table.source})"
    return bool(table.query(f"SELECT bool_or({is_name}) FROM {rows}")[0])


def _has_counts(table: Sheet, cell: str) -> bool:
    is_count = f"{is_null('text')} OR try_cast(text AS DOUBLE) BETWEEN 0 AND 1e300"
    rows = f"(SELECT nullif(trim({cell}), '') AS text FROM {table.source})"
    return bool(table.query(f"SELECT bool_and(coalesce({is_count}, false)) FROM {rows}")[0])
