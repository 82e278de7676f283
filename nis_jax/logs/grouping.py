"""Groups rows into lists, in the order that they were typed."""

import shutil
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from jaxtyping import Bool

from nis_jax.errors import NisError
from nis_jax.features.inputs import MAX_CANDIDATES, NO_ITEM
from nis_jax.features.lists import Lists, changes, latest
from nis_jax.logs.database import Database, literal
from nis_jax.logs.details import Facts
from nis_jax.logs.searches import number_searches
from nis_jax.logs.tally import Tally

ROWS_AT_ONCE = 4_000_000


class Part(NamedTuple):
    lists: Lists
    clicked_ranks: Facts
    tags: Facts


def grouped_lists(database: Database, present: set[str], tally: Tally) -> Iterator[Part]:
    """Yields whole sessions, a part of the log at a time, with each click where it fell."""
    parts = 1 + database.value("SELECT count() FROM rows") // ROWS_AT_ONCE
    # Picking each part out of the table would read all of it for each.
    folder = database.folder / "parts"
    database.run(
        f"COPY (SELECT *, session % {parts} AS part FROM rows) TO {literal(folder)} "
        "(FORMAT parquet, PARTITION_BY part, ROW_GROUP_SIZE 32768)"
    )
    for part in sorted(folder.iterdir()):
        files = ", ".join(map(literal, part.iterdir()))
        rows = f"read_parquet([{files}], hive_partitioning = false)"
        yield _group(database.arrow(_ordered_rows(present, rows)), present, tally)
        shutil.rmtree(part)


def _ordered_rows(present: set[str], rows: str) -> str:
    """Row order decides only what the columns leave open.

    Keystrokes that tie are sorted by their text, which puts a prefix before its continuations.
    """
    requests, join, order = "", "", "file, record"
    if "request_id" in present:
        # IDs that differ only in a final number count the keystrokes. Others say nothing of order.
        requests = r""", requests AS (
            SELECT session, request, min(time) AS sent, row_number() OVER () AS serial,
                CASE WHEN count(DISTINCT regexp_replace(request, '\d+$', ''))
                    OVER (PARTITION BY session) = 1
                THEN try_cast(regexp_extract(request, '\d+$') AS HUGEINT) END AS counter
            FROM part GROUP BY session, request
        )"""
        join = "LEFT JOIN requests USING (session, request)"
        order = f"coalesce(sent, time), counter, prefix, request, rank, {order}"
    elif "timestamp" in present:
        order = f"time, prefix, rank, {order}"
    return f"""
        WITH part AS (FROM {rows}){requests}
        SELECT session, prefix, coalesce(index, {NO_ITEM}) AS item, click, intent, user, tag,
            coalesce(rank, 0) AS rank, coalesce(time, 0) AS time, coalesce(search, 0) AS search,
            {"coalesce(serial, 0)" if requests else "0"} AS request, item IS NULL AS no_results
        FROM part LEFT JOIN item_index USING (item, by_title) {join}
        ORDER BY session, {order}
    """


def _group(table: pa.Table, present: set[str], tally: Tally) -> Part:
    texts, tags = (table[name].combine_chunks().dictionary_encode() for name in ("prefix", "tag"))
    rows = {name: table[name].to_numpy() for name in set(table.column_names) - {"prefix", "tag"}}
    rows["prefix"] = texts.indices.to_numpy()
    first = np.flatnonzero(_list_starts(rows, present))
    length = np.diff(first, append=len(table)).astype(np.int32)
    prefix = texts.dictionary.to_numpy(zero_copy_only=False)[rows["prefix"][first]]
    owner = np.repeat(np.arange(len(first)), length)
    shown: np.ndarray | slice = slice(None)
    if "rank" in present and (np.diff(owner << 32 | rows["rank"]) <= 0).any():
        by_item = np.argsort(owner << 32 | rows["item"] - NO_ITEM, kind="stable")
        shown = by_item[np.argsort((owner << 32 | rows["rank"])[by_item], kind="stable")]
    session = rows["session"][first]
    if not present & {"timestamp", "request_id"}:
        _check_in_order(session, rows["prefix"][first], rows["click"])

    lists = Lists(
        prefix=prefix,
        session=session,
        user=np.maximum.reduceat(rows["user"], first),
        time=np.minimum.reduceat(rows["time"], first),
        turn=(np.arange(len(first)) - latest(changes(session))).astype(np.int32),
        search=np.zeros(len(first), np.int32),
        intent=np.maximum.reduceat(rows["intent"], first),
        missed=np.zeros(len(first), np.int32),
        length=length,
        item=rows["item"][shown],
        clicked=rows["click"][shown],
        label=rows["click"][shown],
        counts=np.empty((len(table), 0), np.float16),
    )
    tag = tags.indices.fill_null(-1).to_numpy()
    tagged, clicks = np.flatnonzero((tag >= 0) & changes(owner, tag)), np.flatnonzero(rows["click"])
    names = tags.dictionary.to_numpy(zero_copy_only=False)
    facts = (
        Facts(session[owner[clicks]], lists.turn[owner[clicks]], rows["rank"][clicks]),
        Facts(session[owner[tagged]], lists.turn[owner[tagged]], names[tag[tagged]]),
    )
    lists = number_searches(lists, rows["search"][first] if "search_id" in present else None)

    typed = np.array([bool(text.strip()) for text in lists.prefix])[lists.owner]
    tally.read["sessions"] += int(changes(session).sum())
    tally.set_aside["rows with an empty prefix"] += int((~typed).sum())
    no_results = rows["no_results"] & (rows["prefix"] != texts.dictionary.index("").as_py())
    tally.set_aside["rows that name no item"] += int(no_results.sum())
    lists = _without_duplicates(lists.keep_pairs(typed & (lists.item != NO_ITEM)), tally)
    if lists.length.max() > MAX_CANDIDATES:
        raise NisError(
            f'A list for the prefix "{lists.prefix[lists.length.argmax()][:60]}" has '
            f"{lists.length.max():,} candidates; the limit is {MAX_CANDIDATES:,}. Keep the top "
            "ranks only, or add a request_id column if these are several lists."
        )
    return Part(lists, *facts)


def _list_starts(rows: dict[str, np.ndarray], present: set[str]) -> Bool[np.ndarray, " rows"]:
    starts = changes(rows["session"], rows["prefix"], rows["request"], rows["search"])
    if "request_id" in present:
        return starts
    # The same prefix twice running, as after a typo that found nothing: the second list begins
    # where the first one's opening rank, or item, comes round again.
    key = rows["rank" if "rank" in present else "item"]
    is_opening = (key == key[latest(starts)]) & (key != NO_ITEM)
    return starts | (is_opening & changes(rows["time"] if "timestamp" in present else key))


def _check_in_order(session: np.ndarray, prefix: np.ndarray, click: np.ndarray) -> None:
    """Shuffled rows make fragments: many short lists for each prefix of a session."""
    order = np.lexsort((prefix, session))
    distinct = changes(session[order], prefix[order]).sum()
    if len(session) > 2 * distinct and len(click) < 2 * len(session) and not click.all():
        raise NisError(
            "The rows of each list are not together, and there is no timestamp or request_id to "
            "group them by. Add one of those columns, or export the rows in the order shown."
        )


def _without_duplicates(lists: Lists, tally: Tally) -> Lists:
    """Keeps an item's first row in a list, clicked if any of its rows is."""
    key = lists.owner << 32 | lists.item
    order = np.argsort(key, kind="stable")
    first = np.flatnonzero(changes(key[order]))
    keep, clicked = np.zeros((2, len(key)), bool)
    keep[order[first]] = True
    clicked[order[first]] = np.logical_or.reduceat(lists.clicked[order], first)
    tally.set_aside["duplicate rows (the same item again in one list)"] += len(key) - len(first)
    return replace(lists, clicked=clicked, label=clicked).keep_pairs(keep)
