"""Keeps any one session, person or query from ruling a log. NumPy only.

Every limit grows with what is usual in the log itself. So a log of one person, or one whose
session IDs each last a year, stays whole.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int, UInt64

from nis_jax.core import hashing, text
from nis_jax.core.catalog import NO_ITEM
from nis_jax.core.lists import Lists, changes

HUMAN_SESSION = 500
"""A session of up to this many lists is never set aside whole."""
TIMES_USUAL = 10
PERSON_SHARE = 1 / 50
"""In a large log, one person may hold about this share of the lists."""
SMALLEST_FLOOD = 100
USUAL_PLACE = 10
"""The commonest query is held against the query in this place."""
FEWEST_OTHERS = 10
"""It takes this many people who want something else to show that a crowd is a flood."""


class _Searches(NamedTuple):
    """In an order that is random, and does not depend on the order of the lists."""

    size: Int[np.ndarray, " searches"]
    session: Int[np.ndarray, " searches"]
    person: Int[np.ndarray, " searches"]
    query: Int[np.ndarray, " searches"]
    item: Int[np.ndarray, " searches"]


def fair_share(
    lists: Lists, smallest_flood: int = SMALLEST_FLOOD
) -> tuple[Bool[np.ndarray, " lists"], dict[str, int]]:
    """Which lists to keep, and how many were set aside for each reason that applied.

    Searches are kept or dropped whole, except one that alone is more than a person's share.
    """
    if not len(lists):
        return np.ones(0, bool), {}
    search_of = _number_searches(lists)
    searches = _describe(lists, search_of)

    human = _without_giants(searches.session, searches.size)
    shared = _share_out(searches.person, human)
    calm = _without_floods(searches.query, searches.person, shared, smallest_flood)
    calm = _without_floods(searches.item, searches.person, calm, smallest_flood)
    kept = _share_out(searches.person, calm)  # A flood of new people had raised everyone's share.

    lost = {
        "lists of sessions far longer than a person's": searches.size - human,
        "lists beyond one person's fair share": human - shared + calm - kept,
        "lists of a flood of searches for one query or item": shared - calm,
    }
    set_aside = {reason: int(each.sum()) for reason, each in lost.items() if each.any()}
    return _last_lists(lists, search_of, kept, searches.size), set_aside


def _number_searches(lists: Lists) -> Int[np.ndarray, " lists"]:
    starts = changes(lists.session, lists.search, lists.user)
    keys = hashing.uniform(lists.session[starts], lists.search[starts], lists.user[starts])
    return _numbered(keys)[np.cumsum(starts) - 1]


def _describe(lists: Lists, search_of: Int[np.ndarray, " lists"]) -> _Searches:
    """A search ends on its last list with a click, or failing that on its last list."""
    clicks = np.flatnonzero(lists.clicked)
    clicked_item = np.full(len(lists), NO_ITEM)
    clicked_item[lists.owner_of(clicks)] = lists.item[clicks]

    size = np.bincount(search_of)
    lateness = lists.turn + (clicked_item != NO_ITEM) * 2**32
    latest = np.zeros(len(size), np.int64)
    np.maximum.at(latest, search_of, lateness)
    endings = np.flatnonzero(lateness == latest[search_of])
    ending = np.empty(len(size), np.int64)
    ending[search_of[endings]] = endings

    typed = lists.prefix[ending].tolist()
    numbers: dict[str, int] = {}
    query = {t: numbers.setdefault(text.plain(t).strip(), len(numbers)) for t in set(typed)}
    return _Searches(
        size=size,
        session=_numbered(lists.session[ending]),
        person=_numbered(lists.person[ending]),
        query=np.array([query[t] for t in typed]),
        item=clicked_item[ending],
    )


def _without_giants(
    session: Int[np.ndarray, " searches"], size: Int[np.ndarray, " searches"]
) -> Int[np.ndarray, " searches"]:
    """This and the next two give the number of lists that each search keeps."""
    totals = np.bincount(session, size)
    limit = max(HUMAN_SESSION, TIMES_USUAL * float(np.median(totals)))
    return np.where(totals[session] > limit, 0, size)


def _share_out(
    person: Int[np.ndarray, " searches"], size: Int[np.ndarray, " searches"]
) -> Int[np.ndarray, " searches"]:
    totals = np.bincount(person, size)
    present = totals[totals > 0]
    share = int(np.median(present) * max(TIMES_USUAL, len(present) * PERSON_SHARE))
    over = np.flatnonzero(totals[person] > share)
    wanted = size[over]
    room = (share - _sum_before(person[over], wanted)).clip(min=0)
    cut = np.where(wanted > share, room, 0)
    kept = size.copy()
    kept[over] = np.where(wanted <= room, wanted, cut)
    return kept


def _without_floods(
    key: Int[np.ndarray, " searches"],
    person: Int[np.ndarray, " searches"],
    size: Int[np.ndarray, " searches"],
    smallest_flood: int,
) -> Int[np.ndarray, " searches"]:
    counted = np.flatnonzero((size > 0) & (key != NO_ITEM))
    if not len(counted):
        return size
    totals = np.bincount(key[counted])
    others = counted[key[counted] != totals.argmax()]
    if np.count_nonzero(np.bincount(person[others])) < FEWEST_OTHERS:
        return size
    commonest = np.sort(totals[totals > 0])[-USUAL_PLACE:]
    limit = max(smallest_flood, TIMES_USUAL * commonest[0])
    over = counted[totals[key[counted]] > limit]
    kept = size.copy()
    kept[over[_sum_before(key[over], np.ones(len(over), int)) >= limit]] = 0
    return kept


def _last_lists(
    lists: Lists,
    search_of: Int[np.ndarray, " lists"],
    kept: Int[np.ndarray, " searches"],
    size: Int[np.ndarray, " searches"],
) -> Bool[np.ndarray, " lists"]:
    """A search that is cut keeps its end, where the click is."""
    keep = (kept == size)[search_of]
    cut = np.flatnonzero(~keep & (kept > 0)[search_of])
    cut = cut[np.argsort(-lists.turn[cut], kind="stable")]
    later = _sum_before(search_of[cut], np.ones(len(cut), int))
    keep[cut] = later < kept[search_of[cut]]
    return keep


def _sum_before(
    group: Int[np.ndarray, " rows"], values: Int[np.ndarray, " rows"]
) -> Int[np.ndarray, " rows"]:
    """For each row, the sum over the earlier rows of its group."""
    order = np.argsort(group, kind="stable")
    before = np.cumsum(values[order]) - values[order]
    at_group_start = np.maximum.accumulate(np.where(changes(group[order]), before, 0))
    sums = np.empty_like(before)
    sums[order] = before - at_group_start
    return sums


def _numbered(
    keys: UInt64[np.ndarray, " rows"] | Float[np.ndarray, " rows"],
) -> Int[np.ndarray, " rows"]:
    return np.unique(keys, return_inverse=True)[1]
