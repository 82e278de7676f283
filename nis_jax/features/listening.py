"""What a request's own person has played before it, as features and for retrieval."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from jaxtyping import Bool, Float, Int

from nis_jax.core.catalog import PODCAST, Catalog
from nis_jax.core.creators import NO_CREATOR, Creators
from nis_jax.core.history import NO_TIME, History, Plays
from nis_jax.core.lists import Lists, pair_key, split_key
from nis_jax.core.times import DAY_MS
from nis_jax.features.built_in import PERSONAL_COUNTS
from nis_jax.features.counter import Counter
from nis_jax.features.counts import as_stored
from nis_jax.features.taste import NO_EMBEDDING, POOLED, Taste, liking

TASTE_HALF_LIFE = 180.0 * DAY_MS


@dataclass(frozen=True, eq=False)
class Audience:
    """What histories are read against: one catalog, and the embeddings of its creators."""

    catalog: Catalog
    tastes: Sequence[Taste]
    """The first is the model's own. Training has more, each learned without some people."""

    @cached_property
    def creators(self) -> Creators:
        return Creators.of(self.catalog)

    @cached_property
    def taste_rows(self) -> list[Int[np.ndarray, " creators+1"]]:
        return [taste.rows(self.creators) for taste in self.tastes]

    def listener(self, history: History, time: int) -> "Listener":
        if self not in history.prepared:
            history.prepared[self] = self._prepared(history)
        listening, other_ids = history.prepared[self]
        return Listener(listening, person=0, time=time, other_ids=other_ids)

    def _prepared(self, history: History) -> tuple["Listening", dict[str, int]]:
        """Items that the catalog lacks get numbers past its end."""
        index = self.catalog.index
        unknown = [item_id for item_id in history.item_ids if item_id not in index]
        other_ids = {item_id: len(self.catalog) + n for n, item_id in enumerate(unknown)}
        rows = np.array([index.get(i, other_ids.get(i)) for i in history.item_ids], np.int32)
        alone = np.zeros(1, np.uint64), np.array([len(history)])
        plays = Plays(*alone, rows[history.item], history.time, history.count)
        return Listening(self.catalog, self.creators, plays), other_ids


class Listening:
    """Counters over some people's plays. A person is their place in `plays.people`.

    In training, a play with no time may be the very one that a click led to. Unless
    `trusts_untimed`, it reaches only the taste, which leaves each candidate's own creator out.
    """

    def __init__(
        self, catalog: Catalog, creators: Creators, plays: Plays, trusts_untimed: bool = True
    ) -> None:
        is_listed = plays.item < len(catalog)
        listed = plays.item[is_listed]
        creator, is_podcast = np.full(len(plays), NO_CREATOR, np.int32), np.zeros(len(plays), bool)
        creator[is_listed] = creators.of_item[listed]
        is_podcast[is_listed] = catalog.intent[listed] == PODCAST
        person, time = plays.owner, plays.time.astype(np.float64)
        counted = plays.count * (trusts_untimed | (plays.time != NO_TIME))
        keys = _keys(person, plays.item, creator)
        amounts = {
            "played": counted,
            "listed": counted * is_listed,
            "podcast": counted * is_podcast,
        }
        kinds = dict.fromkeys((count.by, count.events) for count in PERSONAL_COUNTS.values())
        self._counters = {(by, of): Counter(keys[by], time, amounts[of]) for by, of in kinds}
        self.by_item = self._counters[("person", "item"), "played"]
        self.by_creator = self._for_taste = self._counters[("person", "creator"), "listed"]
        if not np.array_equal(counted, plays.count):
            self._for_taste = Counter(keys["person", "creator"], time, plays.count * is_listed)
        self._creator_count = len(creators)
        self._known: tuple[int, Bool[np.ndarray, " creators"]] | None = None
        self._pooled: tuple[int, int, np.ndarray, np.ndarray] | None = None

    def counts(
        self, by_list: dict[str, np.ndarray], by_pair: dict[str, np.ndarray]
    ) -> dict[str, Float[np.ndarray, " n"]]:
        """Each of `PERSONAL_COUNTS`. Both have `person` and `time`; pairs `item` and `creator`."""
        found: dict[str, np.ndarray] = {}
        pair_keys = _keys(by_pair["person"], by_pair["item"], by_pair["creator"])
        for (by, events), counter in self._counters.items():
            names = [n for n, c in PERSONAL_COUNTS.items() if (c.by, c.events) == (by, events)]
            keys, rows = (
                (by_list["person"], by_list) if by == ("person",) else (pair_keys[by], by_pair)
            )
            half_lives = [PERSONAL_COUNTS[name].half_life for name in names]
            found |= zip(names, counter.at(keys, rows["time"], half_lives), strict=True)
        return found

    def keys_of(self, counter: Counter, person: int) -> Int[np.ndarray, " keys"]:
        """All that the person has in the counter, at any time."""
        first, end = counter.keys.searchsorted([person << 32, person + 1 << 32])
        return counter.keys[first:end]

    def ever_plays(self, person: int) -> Bool[np.ndarray, " creators"]:
        """It only narrows what is looked up, so it may hold the future."""
        known = self._known
        if known is None or known[0] != person:
            marks = np.zeros(self._creator_count + 1, bool)
            marks[split_key(self.keys_of(self.by_creator, person))[1] - 1] = True
            known = self._known = person, marks
        return known[1]

    def pool(
        self, person: int, time: int, taste_rows: Int[np.ndarray, " creators+1"]
    ) -> Float[np.ndarray, "2 pooled"]:
        """The embeddings' rows for the person's most played creators, and their weights."""
        last = self._pooled
        if last is None or last[:2] != (person, time) or last[2] is not taste_rows:
            last = self._pooled = person, time, taste_rows, self._pool(person, time, taste_rows)
        return last[3]

    def _pool(self, person: int, time: int, taste_rows: np.ndarray) -> np.ndarray:
        keys = self.keys_of(self._for_taste, person)
        rows = taste_rows[split_key(keys)[1] - 1]
        keys, rows = keys[rows != NO_EMBEDDING], rows[rows != NO_EMBEDDING]
        ever, lately = self._for_taste.at(keys, time, [None, TASTE_HALF_LIFE])
        weights = liking(ever) + liking(lately)
        best = np.argsort(-weights, kind="stable")[:POOLED]
        best = best[weights[best] > 0]
        pool = np.zeros((2, POOLED), np.float32)
        pool[:, : len(best)] = rows[best], weights[best] / weights[best].sum()
        return pool


@dataclass(frozen=True)
class Listener:
    """One person at one moment."""

    listening: Listening
    person: int
    time: int
    other_ids: dict[str, int] | None = None
    taste: int = 0
    """Which of the audience's tastes is theirs."""

    def plays_of(
        self, item: Int[np.ndarray, " n"], creator: Int[np.ndarray, " n"], half_lives: list[Any]
    ) -> tuple[Float[np.ndarray, "half_lives n"], Float[np.ndarray, "half_lives n"]]:
        """Of each item, and of its creator."""
        keys = _keys(np.full(len(item), self.person), item, creator)
        return (
            self.listening.by_item.at(keys["person", "item"], self.time, half_lives),
            self.listening.by_creator.at(keys["person", "creator"], self.time, half_lives),
        )

    def item_numbers(self, item_ids: Sequence[str], catalog: Catalog) -> Int[np.ndarray, " items"]:
        """As its counters number them. One that neither it nor the catalog has gets no key."""
        others, unplayed = self.other_ids or {}, np.iinfo(np.int32).max
        return np.array([catalog.index.get(i, others.get(i, unplayed)) for i in item_ids], np.int64)

    def recent(self) -> Int[np.ndarray, " items"]:
        """What the person has played, latest first, and then most played first."""
        counter = self.listening.by_item
        keys = self.listening.keys_of(counter, self.person)
        [plays] = counter.at(keys, self.time, [None])
        order = np.lexsort((-plays, -counter.last_times(keys, self.time)))
        return split_key(keys[order[plays[order] > 0]])[1]

    def pool(self, audience: Audience) -> Float[np.ndarray, "2 pooled"]:
        return self.listening.pool(self.person, self.time, audience.taste_rows[self.taste])


def _keys(
    person: Int[np.ndarray, " n"], item: Int[np.ndarray, " n"], creator: Int[np.ndarray, " n"]
) -> dict[tuple[str, ...], Int[np.ndarray, " n"]]:
    """Creators count from 1 here, so that NO_CREATOR has a key."""
    return {
        ("person",): person,
        ("person", "item"): pair_key(person, item),
        ("person", "creator"): pair_key(person, creator + 1),
    }


def with_history(
    lists: Lists,
    item: Int[np.ndarray, " pairs"],
    creator: Int[np.ndarray, " pairs"],
    listeners: Sequence[Listener],
    audience: Audience,
) -> Lists:
    """The lists with their people's features. The `listeners`, one for each, share a `Listening`.

    `item` and `creator` are each pair's, in the audience's numbering.
    """
    person = np.array([listener.person for listener in listeners])
    time = np.array([listener.time for listener in listeners], np.float64)
    by_pair = {"person": person[lists.owner], "time": time[lists.owner]}
    counts = listeners[0].listening.counts(
        {"person": person, "time": time}, by_pair | {"item": item, "creator": creator}
    )
    request: dict[str, np.ndarray] = {}
    pair: dict[str, np.ndarray] = {}
    for name, values in counts.items():
        (request if PERSONAL_COUNTS[name].by == ("person",) else pair)[name] = as_stored(values)
    if audience.tastes[0].keys:
        pools = np.stack([listener.pool(audience) for listener in listeners])
        rows = np.empty(len(item), np.float32)
        for number, taste in enumerate(audience.tastes):
            uses_it = np.array([listener.taste == number for listener in listeners])
            pools[uses_it, 0] += taste.first_row
            pairs = uses_it[lists.owner]
            rows[pairs] = audience.taste_rows[number][creator[pairs]] + taste.first_row
        request["taste_pool"], pair["taste"] = pools.reshape(len(lists), -1), rows
    return lists.with_features(request, pair)
