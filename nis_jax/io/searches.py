"""Divides sessions into searches, and finds the intent of each."""

import itertools
from dataclasses import replace
from os.path import commonprefix

import numpy as np
from jaxtyping import Bool, Int, UInt64

from nis_jax.core import text
from nis_jax.core.catalog import UNKNOWN_INTENT, Catalog
from nis_jax.core.filters import is_by_type
from nis_jax.core.lists import Lists, changes, latest
from nis_jax.io.tally import Tally

IDLE_MS = 5 * 60 * 1000


def continues(before: str, after: str) -> bool:
    """Whether `after` is an edit of `before`, as opposed to text that replaced it."""
    if not before or not after:
        return False
    if after.startswith(before):
        return True
    kept = len(commonprefix([before, after]))
    kept += len(commonprefix([before[kept:][::-1], after[kept:][::-1]]))
    return kept > 0 and (len(before) - kept <= 2 or 2 * kept >= len(before))


def number_searches(
    lists: Lists,
    had_click: Bool[np.ndarray, " lists"],
    search_ids: UInt64[np.ndarray, " lists"] | None,
) -> Lists:
    """Numbers each session's searches, and puts the lists of each search together."""
    if search_ids is None:
        starts = changes(lists.session)
        typed = itertools.pairwise(map(text.fold, lists.prefix))
        starts[1:] |= ~np.fromiter(itertools.starmap(continues, typed), bool, len(lists) - 1)
        starts[1:] |= had_click[:-1] | (np.diff(lists.time) > IDLE_MS)
    else:
        # Searches can interleave, as in two tabs.
        order = np.lexsort((search_ids, lists.session))
        opening = order[latest(changes(lists.session[order], search_ids[order]))]
        by_opening = np.argsort(opening, kind="stable")
        lists, starts = lists.take(order[by_opening]), changes(opening[by_opening])
    count = np.cumsum(starts)
    return replace(lists, search=(count - count[latest(changes(lists.session))]).astype(np.int32))


def search_index(lists: Lists) -> Int[np.ndarray, " lists"]:
    return np.cumsum(changes(lists.session, lists.search)) - 1


def clicked_searches(lists: Lists, tally: Tally) -> Lists:
    """The lists of the searches that have a click, those that found nothing too.

    Without a click there is neither a label nor an intent to learn from.
    """
    search, session = search_index(lists), np.cumsum(changes(lists.session)) - 1
    clicks, shown = lists.count(lists.clicked), lists.length > 0
    search_clicked, session_clicked = np.bincount(search, clicks), np.bincount(session, clicks)
    abandoned = shown & (search_clicked[search] == 0) & (session_clicked[session] > 0)
    tally.set_aside["sessions without a click"] += int((session_clicked == 0).sum())
    tally.set_aside["searches without a click, in other sessions"] += len(set(search[abandoned]))
    return lists.take(np.flatnonzero(search_clicked[search] > 0))


def with_intent(lists: Lists, catalog: Catalog) -> Lists:
    """A list's own intent, or its search's last stated one, or the last clicked item's type.

    Under a filter by type, that type follows from the filter, and not from what was typed.
    """
    search = search_index(lists)
    intent = np.full(len(lists), UNKNOWN_INTENT, np.int8)
    stated = lists.intent != UNKNOWN_INTENT
    # Where an index repeats, NumPy keeps the last value.
    intent[search[lists.owner[lists.clicked]]] = catalog.intent[lists.item[lists.clicked]]
    intent[search[stated]] = lists.intent[stated]
    intent = np.where(stated, lists.intent, intent[search])
    intent[is_by_type(lists.filter)] = UNKNOWN_INTENT
    return replace(lists, intent=intent)
