"""Gives each list the click counts that a server would have had when it was shown.

Counts never include the list's own session or, where there are times, anything later. Subtracting
a list's own click from a total would not do: the item embedding can learn the total and undo it.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from nis_jax import hashing
from nis_jax.catalog import MUSIC, PODCAST, Catalog
from nis_jax.features.counts import (
    COUNTS,
    UNSEEN,
    ClickCounts,
    CountTable,
    longest_known,
    prefix_key,
)
from nis_jax.features.lists import Lists, changes, latest

MIN_PEOPLE = 5
"""A prefix is counted only once this many people have typed it, since models get passed around."""
TIME_BLOCKS = 64
BLOCKS_IN_PERIOD = 8
FOLDS = 5
HALF_LIFE = 0.25
"""For recent clicks, as a share of the log's lists."""
LISTS_AT_ONCE = 200_000


class Period(NamedTuple):
    """Training lists, and counts that hold neither their sessions nor their future."""

    lists: Int[np.ndarray, " chosen"]
    counts: ClickCounts


class Counted(NamedTuple):
    lists: Lists
    counts: dict[str, ClickCounts]
    """Those `before_test`, and those over `everything`."""
    periods: list[Period]


def with_counts(
    lists: Lists,
    split: Int[np.ndarray, " lists"],
    catalog: Catalog,
    has_time: bool,
    blank: bool = False,
) -> Counted:
    """Validation and test lists get the counts as they stood at the start of their split.

    With `blank`, nothing is counted.
    """
    tally, periods = _Tally(lists, catalog, has_time, blank), list[Period]()
    counts = np.zeros((len(lists.item), len(COUNTS)), np.float16)

    def fill(chosen: Bool[np.ndarray, " lists"], table: CountTable) -> None:
        for part in _parts(chosen):
            pairs = lists.pairs_of(part)
            prefix = np.repeat(tally.prefix_rows(part, table), lists.length[part], axis=0)
            counts[pairs] = table.look_up(prefix, lists.item[pairs])

    if has_time:
        started = lists.time[latest(changes(lists.session))]
        search = np.cumsum(changes(lists.session, lists.search)) - 1
        ended = np.maximum.reduceat(lists.time, np.flatnonzero(changes(search)))[search]
        edges = np.quantile(started[split == 0], np.arange(1, TIME_BLOCKS) / TIME_BLOCKS)
        block = np.where(split == 0, np.searchsorted(edges, started, "right"), TIME_BLOCKS + split)
        for index in np.unique(block):
            chosen = block == index
            table = tally.table(ended < started[chosen].min())
            fill(chosen, table)
            period = np.flatnonzero(block // BLOCKS_IN_PERIOD == index // BLOCKS_IN_PERIOD)
            if index < TIME_BLOCKS and index == block[period].min():
                periods.append(Period(period, tally.named(table)))
    else:
        fold = (hashing.uniform(lists.session, 1) * FOLDS).astype(int)
        for index in range(FOLDS):
            chosen, table = (
                (split == 0) & (fold == index),
                tally.table((split == 0) & (fold != index)),
            )
            fill(chosen, table)
            periods.append(Period(np.flatnonzero(chosen), tally.named(table)))
        fill(split == 1, tally.table(split < 1))
        table = tally.table(split < 2)
        fill(split == 2, table)
    everything = tally.table(np.ones(len(lists), bool))
    named = {"before_test": tally.named(table), "everything": tally.named(everything)}
    return Counted(replace(lists, counts=counts), named, periods)


def _parts(chosen: Bool[np.ndarray, " lists"]) -> list[Int[np.ndarray, " part"]]:
    indices = np.flatnonzero(chosen)
    return np.array_split(indices, 1 + len(indices) // LISTS_AT_ONCE)


class _Tally:
    """Counts over any subset of the lists."""

    def __init__(self, lists: Lists, catalog: Catalog, has_time: bool, blank: bool) -> None:
        self._catalog, self._intent, self._blank = catalog, lists.intent, blank
        keys = {prefix: prefix_key(prefix) for prefix in set(lists.prefix)}
        self._keys = sorted(set(keys.values()))
        index = {key: row for row, key in enumerate(self._keys)}
        self.prefix = np.array([index[keys[prefix]] for prefix in lists.prefix], np.int64)

        self._length = np.array([*map(len, self._keys), 0])
        self._parent = np.array(
            [*(longest_known(key[:-1], index)[0] for key in self._keys), UNSEEN]
        )

        person = np.where(lists.user != 0, lists.user, lists.session)
        order = np.lexsort((person, self.prefix))
        first = changes(self.prefix[order], person[order])
        self._typist = np.empty(len(lists), np.int64)  # Numbers each (prefix, person).
        self._typist[order] = np.cumsum(first) - 1
        self._typist_prefix = self.prefix[order][first]

        # A click's weight doubles every half-life; a table rescales so that the newest weighs 1.
        age = np.searchsorted(np.sort(lists.time), lists.time) / len(lists) * has_time
        self._growth: Float[np.ndarray, " lists"] = 2 ** (age / HALF_LIFE)
        relevant = np.flatnonzero(lists.label)
        self._relevant_owner = np.searchsorted(lists.start, relevant, "right") - 1
        key = self.prefix[self._relevant_owner] << 32 | lists.item[relevant]
        self._pairs, self._relevant_pair = np.unique(key, return_inverse=True)
        self._relevant_item = lists.item[relevant]
        self._is_click = lists.clicked[relevant]

    def prefix_rows(
        self, part: Int[np.ndarray, " part"], table: CountTable
    ) -> Int[np.ndarray, "part 2"]:
        """What `ClickCounts.prefix_rows` gives, without building its dictionary for each table."""
        row = self.prefix[part]
        while (climbing := (row != UNSEEN) & (table.by_prefix[row, 0] == 0)).any():
            row[climbing] = self._parent[row[climbing]]
        return np.stack([row, self._length[self.prefix[part]] - self._length[row]], axis=1)

    def table(self, counted: Bool[np.ndarray, " lists"]) -> CountTable:
        counted = counted & (not self._blank)
        rows, counted_pairs = len(self._catalog) + 1, counted[self._relevant_owner]
        clicks = counted_pairs & self._is_click
        item, growth = self._relevant_item[clicks], self._growth[self._relevant_owner[clicks]]
        recent = np.bincount(item, growth / growth.max(initial=1), rows)
        by_item = np.stack([np.bincount(item, minlength=rows), recent], axis=1)

        has_typed = np.zeros(len(self._typist_prefix), bool)
        has_typed[self._typist[counted]] = True
        people = np.bincount(self._typist_prefix[has_typed], minlength=len(self._keys) + 1)
        kinds = counted, counted & (self._intent == MUSIC), counted & (self._intent == PODCAST)
        by_prefix = np.stack([np.bincount(self.prefix[k], minlength=len(people)) for k in kinds], 1)
        by_prefix[people < MIN_PEOPLE] = 0
        by_pair, pair_clicks = (
            np.bincount(self._relevant_pair[chosen], minlength=len(self._pairs))
            for chosen in (counted_pairs, clicks)
        )
        kept = (by_pair > 0) & (people[self._pairs >> 32] >= MIN_PEOPLE)
        return CountTable(
            by_item.astype(np.float32),
            by_prefix.astype(np.float32),
            self._pairs[kept],
            np.pad(np.stack([by_pair, pair_clicks], 1)[kept], ((0, 1), (0, 0))).astype(np.float32),
        )

    def named(self, table: CountTable) -> ClickCounts:
        """Without the rows that are zero, so that no rare prefix is stored."""
        items, prefixes = (
            np.flatnonzero(table.by_item.any(axis=1)),
            np.flatnonzero(table.by_prefix[:, 0]),
        )
        pairs = np.searchsorted(prefixes, table.pairs >> 32) << 32
        pairs |= np.searchsorted(items, table.pairs & 0xFFFFFFFF)
        return ClickCounts(
            [self._catalog.item_id[item] for item in items],
            [self._keys[prefix] for prefix in prefixes],
            CountTable(
                table.by_item[np.append(items, UNSEEN)],
                table.by_prefix[np.append(prefixes, UNSEEN)],
                pairs,
                table.by_pair,
            ),
        )
