"""Clicks that are logged on rows of their own. Each moves to just after the row that showed it."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from jaxtyping import Bool, Int

from nis_jax.core.catalog import NO_ITEM
from nis_jax.core.lists import changes, latest
from nis_jax.io.ordering import NO_RANK, NO_TIME, Rows
from nis_jax.io.tally import Tally

NOT_SHOWN = -1
_MISSING = {
    "rank": ("rank", NO_RANK),
    "timestamp": ("time", NO_TIME),
    "request_id": ("request", 0),
    "search_id": ("search", 0),
}
_SAME_AS_SHOWN = ("prefix", "filter", "rank", "time", "request", "search")


def with_partial_clicks_moved(rows: Rows, tally: Tally) -> Rows:
    """A click that lacks a column which the lists have can only be on a row of its own."""
    clicks = np.flatnonzero(rows["click"])
    is_partial = np.zeros(len(clicks), bool)
    for name, (column, missing) in _MISSING.items():
        if name in rows.layout:
            is_partial |= rows[column][clicks] == missing
    clicks = clicks[is_partial]
    if not len(clicks):
        return rows
    shown = _rows_that_showed(rows, clicks)
    lost = (shown == NOT_SHOWN) & (rows["item"][clicks] != NO_ITEM)
    tally.set_aside["clicks on an item that no list showed"] += int(lost.sum())
    return _moved(rows, clicks, shown)


def with_later_clicks_moved(rows: Rows, starts: Bool[np.ndarray, " rows"]) -> Rows:
    """A click that has every column is told from a list's own row by the rows around it."""
    clicks = np.flatnonzero(rows["click"] & ~rows["own_row"])
    shown = _rows_that_showed(rows, clicks)
    all_clicks = len(clicks)
    clicks, shown = clicks[shown != NOT_SHOWN], shown[shown != NOT_SHOWN]
    if not len(clicks):
        return rows
    first, owner = np.flatnonzero(starts), np.cumsum(starts) - 1
    unclicked = np.add.reduceat(~rows["click"], first, dtype=np.int64)
    own_list, shown_list = owner[clicks], owner[shown]

    follows_its_row = (own_list == shown_list) & (shown < clicks)
    stands_alone = unclicked[own_list] == 0
    after = np.minimum(clicks + 1, len(rows) - 1)
    repeats_the_top = (rows["item"][after] == rows["item"][clicks]) & ~rows["click"][after]
    opens_next_list = starts[clicks] & ~starts[after] & repeats_the_top
    own_row = follows_its_row | stands_alone | opens_next_list

    # A list of one result that is shown again and clicked looks just like a click's own row.
    # The log's other clicks tell which it is.
    unsure = stands_alone & (unclicked[shown_list] == 1)
    is_the_rule = (own_row & ~unsure).sum() > all_clicks - own_row.sum()
    if not is_the_rule:
        own_row &= ~unsure
    return _moved(rows, clicks[own_row], shown[own_row]) if own_row.any() else rows


def _rows_that_showed(rows: Rows, clicks: Int[np.ndarray, " clicks"]) -> Int[np.ndarray, " clicks"]:
    """A click names its list by the request if it has one, and else by the search and prefix."""
    by_request = rows["request"][clicks] != 0
    by_search = ~by_request & (rows["search"][clicks] != 0)
    known = rows["item"][clicks] != NO_ITEM
    shown = np.full(len(clicks), NOT_SHOWN)
    for chosen, names in (
        (known & by_request, ["request"]),
        (known & by_search, ["search", "prefix"]),
        (known & ~by_request & ~by_search, ["prefix"]),
    ):
        if chosen.any():
            shown[chosen] = _nearest(rows, clicks[chosen], ["session", "item", *names])
    return shown


def _nearest(
    rows: Rows, clicks: Int[np.ndarray, " clicks"], names: list[str]
) -> Int[np.ndarray, " clicks"]:
    """The last unclicked row before each click that agrees on `names`, or else the first after."""
    # Sorting every row would be slow, and few rows have an item that their session clicked.
    pair = rows["session"] + rows["item"].astype(np.uint64)
    may_match = pc.is_in(pa.array(pair), pa.array(pair[clicks])).to_numpy(zero_copy_only=False)
    both = np.concatenate([np.flatnonzero(may_match & ~rows["click"]), clicks])
    is_shown = ~rows["click"][both]

    # Of rows logged at one time, the click is the last.
    moment = np.cumsum(changes(rows["time"]))[both] if "timestamp" in rows.layout else both
    order = np.lexsort([both, ~is_shown, moment, *(rows[name][both] for name in names)])
    in_order, is_shown = both[order], is_shown[order]
    group = np.cumsum(changes(*(rows[name][in_order] for name in names)))

    before = latest(is_shown)
    after = len(both) - 1 - latest(is_shown[::-1])[::-1]
    nearest = np.full(len(both), NOT_SHOWN)
    for place in (after, before):
        agrees = is_shown[place] & (group[place] == group)
        nearest[order[agrees]] = in_order[place[agrees]]
    return nearest[-len(clicks) :]


def _moved(
    rows: Rows, clicks: Int[np.ndarray, " clicks"], shown: Int[np.ndarray, " clicks"]
) -> Rows:
    """A moved click keeps its action, intent and user. One that was `NOT_SHOWN` is dropped."""
    follows = np.arange(len(rows))
    follows[clicks] = shown
    own_row = rows["own_row"].copy()
    own_row[clicks] = True
    order = np.lexsort((own_row, follows))
    order = order[follows[order] != NOT_SHOWN]

    moved = rows.take(order)
    moved.columns["own_row"] = own_row[order]
    for name in _SAME_AS_SHOWN:
        moved.columns[name] = rows[name][follows[order]]
    return moved
