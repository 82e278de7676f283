"""Which candidates are relevant, from the clicks of their search."""

from dataclasses import replace

import numpy as np
from jaxtyping import Bool, Int

from nis_jax.core.catalog import NO_ITEM, Catalog
from nis_jax.core.lists import LABEL_SHARE, Lists, changes, latest, looked_up, pair_key
from nis_jax.features.inputs import MAX_PREFIX


def labelled(logged: Lists, carry_clicks: bool) -> Lists:
    """With `carry_clicks`, an item is relevant wherever its search showed it before its click.

    The lists of each search are together, and in order.
    """
    if not carry_clicks or not logged.clicked.any():
        return replace(logged, label=logged.clicked)
    search = np.cumsum(changes(logged.session, logged.search)) - 1
    shown = pair_key(search[logged.owner], logged.item)
    chosen, choice_of = np.unique(shown[logged.clicked], return_inverse=True)
    last_click = np.zeros(len(chosen), np.int64)
    np.maximum.at(last_click, choice_of, logged.owner[logged.clicked])
    choice = np.searchsorted(chosen, shown).clip(max=len(chosen) - 1)
    label = (chosen[choice] == shown) & (logged.owner <= last_click[choice])
    return with_wanted(replace(logged, label=label))


def with_wanted(lists: Lists) -> Lists:
    """Each list is told its search's next click. The lists of a search may be in any order."""
    known = lists.wanted.copy()
    known[lists.owner[lists.clicked]] = lists.item[lists.clicked]
    backwards = np.lexsort((-lists.turn, lists.search, lists.session))
    is_last = changes(lists.session[backwards], lists.search[backwards])
    is_source = is_last | (known[backwards] != NO_ITEM)
    wanted = np.empty_like(known)
    wanted[backwards] = known[backwards][latest(is_source)]
    return replace(lists, wanted=wanted)


def as_songs(lists: Lists, served: Catalog) -> Lists:
    """With one item standing for all those that `distinct` makes one hit."""
    if served.groups is None:
        return lists
    group = served.groups.of_item

    def first(item: Int[np.ndarray, " n"]) -> Int[np.ndarray, " n"]:
        is_served = (item != NO_ITEM) & (item < len(group))
        return np.where(is_served, group.take(item, mode="clip"), item)

    return replace(lists, item=first(lists.item), wanted=first(lists.wanted))


def relabelled(candidates: Lists, logged: Lists, served: Catalog) -> Lists:
    """Labels other candidates for the requests of `logged`, which index the same catalog.

    A clicked item is not added where it is no candidate: it would stand out as the answer.
    """
    item, logged = as_songs(candidates, served).item, as_songs(logged, served)
    keys = pair_key(candidates.owner, item)

    def among(pairs: Bool[np.ndarray, " pairs"]) -> Bool[np.ndarray, " candidates"]:
        return np.isin(keys, pair_key(logged.owner[pairs], logged.item[pairs]))

    clicked = among(logged.clicked)
    label = among(logged.label) | (item == logged.wanted[candidates.owner])
    missed = logged.missed + logged.count(logged.clicked) - candidates.count(clicked)
    if LABEL_SHARE in logged.pair_features:
        shown, share = pair_key(logged.owner, logged.item), logged.pair_features[LABEL_SHARE]
        shares = looked_up(keys, shown[logged.label], share[logged.label], default=1)
        candidates = candidates.with_features(pair={LABEL_SHARE: shares})
    return replace(candidates, clicked=clicked, label=label, missed=missed.astype(np.int32))


def with_beginnings(lists: Lists) -> tuple[Lists, Int[np.ndarray, " longer"]]:
    """Adds the keystrokes that a log of whole queries, or of snapshots, leaves out.

    Each comes before the list that it begins, has no candidates, and has a negative `turn`.
    Also returns, for every list, the one of `lists` that it is or that it begins.
    """
    order = np.lexsort((lists.turn, lists.search, lists.session))
    lists = lists.take(order)
    goes_on = ~changes(lists.session, lists.search)
    source, typed = [], []
    for number, prefix in enumerate(lists.prefix):
        before = lists.prefix[number - 1] if goes_on[number] else ""
        known = len(before) if prefix.startswith(before) else len(prefix)
        ends = range(known + 1, min(len(prefix), MAX_PREFIX + 1))
        source += [number] * (len(ends) + 1)
        typed += [*(prefix[:end] for end in ends), prefix]
    longer = lists.take(np.array(source, int))
    is_logged = np.roll(changes(np.array(source)), -1)
    longer = longer.keep_pairs(is_logged[longer.owner])
    made_up_turn = -1 - (np.arange(len(longer)) - latest(changes(longer.session)))
    longer = replace(
        longer,
        prefix=np.array(typed, object),
        turn=np.where(is_logged, longer.turn, made_up_turn).astype(np.int32),
        missed=longer.missed * is_logged,
    )
    return longer, order[source]
