"""Groups ordered rows into lists."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int

from nis_jax.core.catalog import NO_ITEM
from nis_jax.core.errors import NisError
from nis_jax.core.lists import PROPENSITY, Lists, changes, latest, pair_key
from nis_jax.features.inputs import MAX_CANDIDATES
from nis_jax.features.schema import Schema
from nis_jax.features.signals import raw_values
from nis_jax.io.click_rows import with_later_clicks_moved, with_partial_clicks_moved
from nis_jax.io.details import Facts
from nis_jax.io.file_order import check_file_order
from nis_jax.io.ordering import NO_TEXT, Rows
from nis_jax.io.own_columns import own_column
from nis_jax.io.searches import number_searches
from nis_jax.io.tally import Tally


class Part(NamedTuple):
    lists: Lists
    clicked_ranks: Facts
    tags: Facts


def group(rows: Rows, file_names: list[str], signals: Schema, tally: Tally) -> Part | None:
    """The lists of whole sessions, with each click where it fell. Some have no candidates."""
    rows, first = _find_lists(rows, tally)
    if not len(rows):
        return None
    if not rows.layout & {"timestamp", "request_id"}:
        check_file_order(rows, first, file_names)
    rows = _in_rank_order(rows, first)

    lists = _with_signals(_as_lists(rows, first), rows, signals)
    clicked_ranks, tags = _clicked_ranks(rows, lists), _tags(rows, lists)
    tally.read["sessions"] += int(changes(lists.session).sum())

    is_candidate = _is_candidate(rows, tally)
    had_click = lists.count(lists.clicked) > 0
    lists = _without_duplicates(
        lists.keep_pairs(is_candidate), rows["own_row"][is_candidate], tally
    )
    _check_lengths(lists)
    search_ids = rows["search"][first] if "search_id" in rows.layout else None
    return Part(number_searches(lists, had_click, search_ids), clicked_ranks, tags)


def _find_lists(rows: Rows, tally: Tally) -> tuple[Rows, Int[np.ndarray, " lists"]]:
    """The rows with each click in its list, and the first row of each list."""
    rows = with_partial_clicks_moved(rows, tally)
    starts = _list_starts(rows)
    if "request_id" not in rows.layout:
        moved = with_later_clicks_moved(rows, starts)
        if moved is not rows:
            rows, starts = moved, _list_starts(moved)
    return rows, np.flatnonzero(starts)


def _list_starts(rows: Rows) -> Bool[np.ndarray, " rows"]:
    starts = changes(rows["session"], rows["prefix"], rows["request"], rows["search"])
    if "request_id" in rows.layout:
        return starts
    # The same prefix twice running, as after a typo that found nothing: the second list begins
    # where the first one's opening rank, or item, comes round again.
    key = rows["rank" if "rank" in rows.layout else "item"]
    is_opening = (key == key[latest(starts)]) & (key != NO_ITEM)
    is_later = changes(rows["time"] if "timestamp" in rows.layout else key)
    return starts | (is_opening & is_later)


def _in_rank_order(rows: Rows, first: Int[np.ndarray, " lists"]) -> Rows:
    """Sorts the rows of each list by rank, and those of one rank by item."""
    if "rank" not in rows.layout:
        return rows
    owner = np.repeat(np.arange(len(first)), np.diff(first, append=len(rows)))
    place = (owner << 32) + rows["rank"]
    if ((np.diff(place) > 0) | rows["own_row"][1:]).all():
        return rows
    by_item = np.argsort((owner << 32) + rows["item"], kind="stable")
    return rows.take(by_item[np.argsort(place[by_item], kind="stable")])


def _as_lists(rows: Rows, first: Int[np.ndarray, " lists"]) -> Lists:
    """Every row becomes a pair. A list's values are read from its first row, or from all."""
    session = rows["session"][first]
    return Lists.of(
        prefix=rows.text("prefix", first),
        filter=rows.text("filter", first),
        session=session,
        user=np.maximum.reduceat(rows["user"], first),
        time=np.minimum.reduceat(rows["time"], first).clip(min=0),
        turn=(np.arange(len(first)) - latest(changes(session))).astype(np.int32),
        intent=np.maximum.reduceat(rows["intent"], first),
        length=np.diff(first, append=len(rows)).astype(np.int32),
        item=rows["item"],
        clicked=rows["click"],
        label=rows["click"],
    )


def _with_signals(lists: Lists, rows: Rows, signals: Schema) -> Lists:
    """Each of the user's own columns, both for every row and for each list's first.

    The rows' propensities, if they have any, go with them.
    """
    by_row = {}
    for number, feature in enumerate(signals):
        column = own_column(number)
        by_text = raw_values(feature, [*rows.texts[column], None])  # NO_TEXT finds the last.
        by_row[feature.name] = by_text[rows[column]]
    by_list = {name: values[lists.start] for name, values in by_row.items()}
    if not np.isnan(rows["propensity"]).all():
        by_row[PROPENSITY] = rows["propensity"]
    return lists.with_features(by_list, by_row)


def _clicked_ranks(rows: Rows, lists: Lists) -> Facts:
    clicks = np.flatnonzero(rows["click"])
    return Facts.about(lists, lists.owner[clicks], rows["rank"][clicks])


def _tags(rows: Rows, lists: Lists) -> Facts:
    """A tag that is on a run of a list's rows is kept once."""
    tagged = np.flatnonzero((rows["tag"] != NO_TEXT) & changes(lists.owner, rows["tag"]))
    return Facts.about(lists, lists.owner[tagged], rows.text("tag", tagged))


def _is_candidate(rows: Rows, tally: Tally) -> Bool[np.ndarray, " rows"]:
    """Whether something was typed, and the row names an item that we know."""
    typed = np.array([bool(text.strip()) for text in rows.texts["prefix"]])[rows["prefix"]]
    tally.set_aside["rows with an empty prefix"] += int((~typed).sum())
    tally.set_aside["rows that name no item"] += int((typed & rows["no_results"]).sum())
    return typed & (rows["item"] != NO_ITEM)


def _without_duplicates(lists: Lists, own_row: Bool[np.ndarray, " pairs"], tally: Tally) -> Lists:
    """Keeps an item's first row in a list, clicked if any of its rows is."""
    key = pair_key(lists.owner, lists.item)
    order = np.argsort(key, kind="stable")
    first = np.flatnonzero(changes(key[order]))
    keep, clicked = np.zeros((2, len(key)), bool)
    keep[order[first]] = True
    clicked[order[first]] = np.logical_or.reduceat(lists.clicked[order], first)
    duplicates = int((~keep & ~own_row).sum())
    tally.set_aside["duplicate rows (the same item again in one list)"] += duplicates
    tally.noted["clicks on rows of their own, joined to their lists"] += int(own_row.sum())
    return replace(lists, clicked=clicked, label=clicked).keep_pairs(keep)


def _check_lengths(lists: Lists) -> None:
    if lists.length.max() > MAX_CANDIDATES:
        raise NisError(
            f'A list for the prefix "{lists.prefix[lists.length.argmax()][:60]}" has '
            f"{lists.length.max():,} candidates; the limit is {MAX_CANDIDATES:,}. Keep the top "
            "ranks only, or add a request_id column if these are several lists."
        )
