"""Gives each list the click counts that a server would have had when it was shown.

Counts never include the list's own session or, where there are times, anything later. Subtracting
a list's own click from a total would not do: the item embedding can learn the total and undo it.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from nis_jax.core import hashing
from nis_jax.core.catalog import MUSIC, NO_ITEM, PODCAST, Catalog
from nis_jax.core.filters import is_by_type
from nis_jax.core.lists import Features, Lists, changes, latest, split_key
from nis_jax.dataset.dataset import TEST, TRAIN, VALIDATION
from nis_jax.features.built_in import COUNTS
from nis_jax.features.compute import featurized
from nis_jax.features.counter import Counter, Totals
from nis_jax.features.counts import ClickCounts, count_key, key_parts, prefix_key

MIN_PEOPLE = 5
"""A prefix is counted only once this many people have typed it, since models get passed around."""
FOLDS = 5
LISTS_AT_ONCE = 200_000


class Events(NamedTuple):
    owner: Int[np.ndarray, " events"]
    """The list at which each happened."""
    item: Int[np.ndarray, " events"]
    amount: Float[np.ndarray, " events"]
    """1, unless choices are corrected for their rank."""

    def where(self, keep: np.ndarray) -> "Events":
        return Events._make(column[keep] for column in self)


def _pairs(lists: Lists, chosen: Bool[np.ndarray, " pairs"]) -> Events:
    pairs = np.flatnonzero(chosen)
    owner = lists.owner_of(pairs)
    return Events(owner, lists.item[pairs], lists.weight[owner] * lists.label_share(pairs))


def _wanted(lists: Lists) -> Events:
    """Items that were relevant in a list, or that its search went on to click."""
    owner = np.flatnonzero(lists.wanted != NO_ITEM)
    later = Events(owner, lists.wanted[owner], lists.weight[owner])
    return Events._make(map(np.append, _pairs(lists, lists.label), later))


def _typed(chosen: Bool[np.ndarray, " lists"]) -> Events:
    return Events(np.flatnonzero(chosen), np.zeros(chosen.sum(), np.int32), np.ones(chosen.sum()))


EVENTS: dict[str, Callable[[Lists], Events]] = {
    "clicked": lambda lists: _pairs(lists, lists.clicked),
    "wanted": _wanted,
    "typed": lambda lists: _typed(np.ones(len(lists), bool)),
    "music": lambda lists: _typed(lists.intent == MUSIC),
    "podcast": lambda lists: _typed(lists.intent == PODCAST),
}


class Period(NamedTuple):
    """Some lists, and the moment whose counts they get."""

    lists: Int[np.ndarray, " chosen"]
    split: int
    now: float
    hidden: Bool[np.ndarray, " lists"] | None = None
    """Lists that are not counted, though they came before."""


class Timeline:
    """A log's counts at any moment. A session's lists are together, and in order.

    The clock runs from 0 to 1 through the log's lists. Without times, it is the split's number.
    """

    def __init__(
        self, lists: Lists, split: Int[np.ndarray, " lists"], catalog: Catalog, has_time: bool
    ) -> None:
        self._catalog, self._split, self._has_time = catalog, split, has_time
        self._session = lists.session
        by_split: np.ndarray = split.astype(np.float64)
        self._started, ended = _on_the_clock(lists) if has_time else (by_split, by_split)
        self._end = 1.0 if has_time else TEST + 1.0
        self._prefixes, prefix = _numbered_prefixes(lists)
        self._counters: dict[str, tuple[Counter, Int[np.ndarray, " events"]]] = {}
        of_any_type = ~is_by_type(lists.filter)
        for name, count in COUNTS.items():
            events = EVENTS[count.events](lists)
            if "prefix" in count.by:  # A choice within a type says little of the prefix alone.
                events = events.where(of_any_type[events.owner])
            key = count_key(count.by, prefix=prefix[events.owner], item=events.item)
            first = _first_of_each_person(key, lists.person[events.owner], ended[events.owner])
            owner, _, amount = events.where(first)
            self._counters[name] = Counter(key[first], ended[owner], amount), owner

    def periods(self, in_training: int) -> list[Period]:
        """The training split in about that many parts, then validation, then test."""
        held_out = [self._period(self._split == each, each) for each in (VALIDATION, TEST)]
        return [each for each in [*self._training(in_training), *held_out] if len(each.lists)]

    def counts(self, period: Period | None = None) -> ClickCounts:
        """What the period's lists may see. Without a period, the counts of the whole log."""
        now, hidden = (period.now, period.hidden) if period else (self._end, None)
        totals = {}
        for name, (counter, owner) in self._counters.items():
            half_life = COUNTS[name].half_life if self._has_time else None
            totals[name] = counter.before(now, half_life, None if hidden is None else hidden[owner])
        totals = _with_no_query_ruling(totals, len(self._catalog))
        return self._without_rare_prefixes(totals)

    def _training(self, parts: int) -> Iterator[Period]:
        is_training = self._split == TRAIN
        if self._has_time:
            edges = np.quantile(self._started[is_training], np.arange(1, parts) / parts)
            part = np.searchsorted(edges, self._started, "right")
            for number in range(parts):
                yield self._period(is_training & (part == number), TRAIN)
        else:  # Nothing is earlier than anything else, so each fold of sessions sees the others.
            fold = (hashing.uniform(self._session, 1) * FOLDS).astype(int)
            for number in range(FOLDS):
                own = is_training & (fold == number)
                yield Period(np.flatnonzero(own), TRAIN, now=VALIDATION, hidden=own)

    def _period(self, chosen: Bool[np.ndarray, " lists"], split: int) -> Period:
        return Period(np.flatnonzero(chosen), split, self._started[chosen].min(initial=self._end))

    def _without_rare_prefixes(self, totals: dict[str, Totals]) -> ClickCounts:
        typists = totals["prefix_lists"]
        common = typists.keys[typists.sums >= MIN_PEOPLE]
        row_of = np.full(len(self._prefixes), -1)
        row_of[common] = np.arange(len(common))
        for name, total in totals.items():
            by = COUNTS[name].by
            if "prefix" in by:
                parts = key_parts(by, total.keys)
                parts["prefix"] = row_of[parts["prefix"]]
                renumbered = Totals(count_key(by, **parts), total.sums)
                totals[name] = renumbered.where(parts["prefix"] >= 0)
        return ClickCounts(self._catalog.item_id, [self._prefixes[row] for row in common], totals)


def with_counts(
    lists: Lists,
    catalog: Catalog,
    counted: Iterable[tuple[Int[np.ndarray, " chosen"], ClickCounts]],
) -> Lists:
    """The lists with their built-in features, each from the counts that it is listed with."""
    bare = replace(lists, request_features={}, pair_features={})

    def parts() -> Iterator[tuple[Int[np.ndarray, " chosen"], Lists]]:
        for indices, counts in counted:
            for chosen in np.array_split(indices, 1 + len(indices) // LISTS_AT_ONCE):
                yield chosen, featurized(bare.take(chosen), catalog, counts)

    return filled(lists, parts())


def filled(lists: Lists, parts: Iterable[tuple[Int[np.ndarray, " chosen"], Lists]]) -> Lists:
    """The lists with the features of `parts`, which are some of them. The others have 0."""
    request: dict[str, np.ndarray] = {}
    pair: dict[str, np.ndarray] = {}
    for chosen, part in parts:
        _fill(request, len(lists), chosen, part.request_features)
        _fill(pair, len(lists.item), lists.pairs_of(chosen), part.pair_features)
    return lists.with_features(request, pair)


def _fill(
    whole: dict[str, np.ndarray], size: int, rows: Int[np.ndarray, " rows"], part: Features
) -> None:
    for name, values in part.items():
        if name not in whole:
            whole[name] = np.zeros((size, *values.shape[1:]), values.dtype)
        whole[name][rows] = values


def _first_of_each_person(
    key: Int[np.ndarray, " events"], person: np.ndarray, time: Float[np.ndarray, " events"]
) -> Int[np.ndarray, " first"]:
    """A person counts once for a key, from the first time that they did it."""
    order = np.lexsort((time, person, key))
    return order[changes(key[order], person[order])]


def _on_the_clock(lists: Lists) -> tuple[Float[np.ndarray, " lists"], Float[np.ndarray, " lists"]]:
    """When each list's session started, and when its search ended."""
    clock = np.searchsorted(np.sort(lists.time), lists.time) / len(lists)
    search_starts = changes(lists.session, lists.search)
    search_ends = np.maximum.reduceat(clock, np.flatnonzero(search_starts))
    return clock[latest(changes(lists.session))], search_ends[np.cumsum(search_starts) - 1]


def _numbered_prefixes(lists: Lists) -> tuple[list[str], Int[np.ndarray, " lists"]]:
    key_of = {prefix: prefix_key(prefix) for prefix in set(lists.prefix)}
    keys = sorted(set(key_of.values()))
    row_of = {key: row for row, key in enumerate(keys)}
    return keys, np.array([row_of[key_of[prefix]] for prefix in lists.prefix], np.int64)


def _with_no_query_ruling(totals: dict[str, Totals], items: int) -> dict[str, Totals]:
    """Clicks after one query lift an item for that query, and hardly at all for any other.

    In an item's count, its commonest query weighs no more than all its others together, or than
    MIN_PEOPLE. Nor can the item be wanted for an unclicked prefix more often than that count.
    """
    clicks, by_query, wanted = totals["item_clicks"], totals["pair_clicks"], totals["pair_relevant"]
    commonest = np.zeros(items, np.float32)
    np.maximum.at(commonest, split_key(by_query.keys)[1], by_query.sums)
    others = (clicks.sums - commonest[clicks.keys]).clip(min=0)
    fair = Totals(clicks.keys, np.minimum(clicks.sums, others + np.maximum(others, MIN_PEOPLE)))

    for name, total in totals.items():
        if COUNTS[name].by == ("item",):
            share = fair.of(total.keys) / clicks.of(total.keys).clip(min=1)
            totals[name] = Totals(total.keys, total.sums * share)
    most = by_query.of(wanted.keys) + fair.of(split_key(wanted.keys)[1])
    return totals | {"pair_relevant": Totals(wanted.keys, np.minimum(wanted.sums, most))}
