"""Groups of lists on which to compare rankers."""

import functools
from collections import Counter

import numpy as np
from jaxtyping import Bool, Int, Shaped

from nis_jax.core import text
from nis_jax.core.catalog import MUSIC, PODCAST, Catalog
from nis_jax.core.lists import Lists
from nis_jax.dataset.dataset import Dataset
from nis_jax.evaluation.anonymity import widely_shared

Slices = dict[str, Bool[np.ndarray, " lists"]]

LONGEST_PLOTTED = 15
MOST_VALUES = 20
OTHERS = "(others)"


def prefix_lengths(lists: Lists) -> Int[np.ndarray, " lists"]:
    return np.array(list(map(len, lists.prefix)))


def by_exact_length(lists: Lists) -> Slices:
    length = prefix_lengths(lists)
    exact = {str(n): length == n for n in range(1, LONGEST_PLOTTED)}
    return exact | {f"{LONGEST_PLOTTED}+": length >= LONGEST_PLOTTED}


def of_requests(lists: Lists) -> dict[str, Slices]:
    """The groups that do not depend on the candidates."""
    length = prefix_lengths(lists)
    ranges = {"1-3": (1, 3), "4-6": (4, 6), "7-10": (7, 10), "11+": (11, np.inf)}
    return {
        "intent": {"music": lists.intent == MUSIC, "podcast": lists.intent == PODCAST},
        "prefix length": {
            k: (length >= low) & (length <= high) for k, (low, high) in ranges.items()
        },
    }


def standard_slices(lists: Lists, catalog: Catalog, training: Dataset) -> dict[str, Slices]:
    """`lists` has the click counts from `training`. Item slices go by the relevant items."""
    frequent = lists.request_features["prefix_unknown"] == 0
    was_clicked = lists.pair_features["item_clicks"] > 0
    trained = {training.catalog.item_id[i] for i in np.flatnonzero(training.statistics.shown[0])}
    seen = np.array([item_id in trained for item_id in catalog.item_id])[lists.item]

    def relevant(pairs: np.ndarray) -> Bool[np.ndarray, " lists"]:
        return lists.count(lists.label & pairs) > 0

    def either(yes: str, no: str, pairs: np.ndarray) -> Slices:
        return {yes: relevant(pairs), no: relevant(~pairs) & ~relevant(pairs)}

    return of_requests(lists) | {
        "prefix frequency": {"frequent": frequent, "rare": ~frequent},
        "spelling": either("as named", "typo", _spelled_right(lists, catalog)),
        "item": either("seen in training", "unseen", seen),
        "item's clicks": either("clicked before", "never clicked", was_clicked),
    }


def by_value(lists: Lists, values: Shaped[np.ndarray, " lists"]) -> Slices:
    """The commonest of the values that may be shown, and the rest together."""
    named = widely_shared(values.tolist(), lists.person) - {OTHERS}
    counts = Counter(value for value in values if value in named)
    common = sorted(value for value, _ in counts.most_common(MOST_VALUES))
    slices = {value: values == value for value in common}
    rest = np.ones(len(lists), bool)
    for chosen in slices.values():
        rest &= ~chosen
    return slices | {OTHERS: rest}


def _spelled_right(lists: Lists, catalog: Catalog) -> Bool[np.ndarray, " pairs"]:
    """For relevant pairs, whether each typed word starts a word of the item's name."""

    @functools.cache
    def name(item: int) -> str:
        return " ".join(
            ["", *text.words(text.fold(f"{catalog.title[item]} {catalog.creator[item]}"))]
        )

    right = np.zeros(len(lists.item), bool)
    for pair in np.flatnonzero(lists.label):
        typed = text.words(text.fold(lists.prefix[lists.owner[pair]]))
        right[pair] = all(f" {word}" in name(lists.item[pair]) for word in typed)
    return right
