"""What one person searches for, given what they have played."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from nis_jax.simulation.listening import DAY, HOUR, MINUTE, PLAY_SECONDS, YEAR, Plays
from nis_jax.simulation.shelves import Items, draw
from nis_jax.simulation.tastes import Taste, Tastes

SEARCH_DAYS = 90
"""Searches are at the end of the year, so that most of the plays come before them."""
MUSIC_TYPES = {"track": 0.53, "artist": 0.265, "playlist": 0.123, "album": 0.072}
PODCAST_TYPES = {"show": 0.7, "episode": 0.3}
RECENCIES = (0, HOUR, DAY, 7 * DAY, 30 * DAY, YEAR)


class Habit(NamedTuple):
    """How people come to choose an item of one type. Each chance applies if the ones above fail."""

    again: float
    """The chance of an item that they chose in an earlier search."""
    played: float
    """The chance of an item that they have played."""
    known_creator: float
    """The chance of something by a creator whom they have played. Otherwise it is a new one."""
    recency: tuple[float, ...]
    """The shares of played choices whose last play is between each two of `RECENCIES` ago."""
    loyalty: float
    """Among those, the chance grows as this power of the number of plays."""


_TRACK = Habit(0.14, 0.51, 0.47, (0.03, 0.175, 0.255, 0.22, 0.32), 0.76)
_CREATOR = Habit(0.21, 0, 0.80, (0.093, 0.2, 0.24, 0.2, 0.267), 1.3)
HABITS = {
    "track": _TRACK,
    "artist": _CREATOR,
    "album": _CREATOR._replace(again=0.2, known_creator=0.72),
    "playlist": _CREATOR._replace(again=0.25, known_creator=0),
    "show": _CREATOR,
    "episode": _CREATOR._replace(again=0.05),
}
PLAYS_IT, LATER_PLAYS, LATER_DAYS = 0.9, 1.5, 7
TRIES = 8


class _Past:
    """When, and how often, each item or each creator had been played."""

    def __init__(self, key: Items, second: Int[np.ndarray, " items"]) -> None:
        self._key, self._second = key, second
        order = np.argsort(key * len(key) + np.arange(len(key)))  # By key, and then by time.
        is_first = np.diff(key[order], prepend=-1) != 0
        firsts = np.flatnonzero(is_first)
        self._first = dict(
            zip(key[order[firsts]].tolist(), second[order[firsts]].tolist(), strict=True)
        )

        # For each play, the number of plays that it makes, and the time of the next one.
        self._count, self._next = np.empty_like(order), np.empty_like(second)
        self._count[order] = 1 + np.arange(len(key)) - firsts[is_first.cumsum() - 1]
        self._next[order] = np.where(np.roll(is_first, -1), 2 * YEAR, np.roll(second[order], -1))

    def has(self, key: int, now: int) -> bool:
        return self._first.get(key, now) < now

    def recall(self, now: int, habit: Habit, rng: np.random.Generator) -> list[int]:
        """A few keys that were last played about equally long ago, if there are any."""
        [span] = draw(np.array(habit.recency), 1, rng)
        first, end = self._second.searchsorted([now - RECENCIES[span + 1], now - RECENCIES[span]])
        last_plays = first + np.flatnonzero(self._next[first:end] >= now)
        if not len(last_plays):
            return []
        drawn = draw(self._count[last_plays] ** habit.loyalty, TRIES, rng)
        return self._key[last_plays[drawn]].tolist()


class _Searcher:
    def __init__(
        self, tastes: Tastes, taste: Taste, plays: Plays, rng: np.random.Generator
    ) -> None:
        self._tastes, self._taste, self._rng = tastes, taste, rng
        self._items = _Past(plays.item, plays.second)
        self._creators = _Past(tastes.creator[plays.item], plays.second)
        self._earlier: dict[str, list[int]] = {kind: [] for kind in HABITS}
        self._discoveries: dict[str, list[int]] = {kind: [] for kind in HABITS}

    def choose(self, kind: str, now: int) -> int:
        habit, earlier = HABITS[kind], self._earlier[kind]
        again, played, known_creator = self._rng.random(3)
        found = []
        if earlier and again < habit.again:
            found = [earlier[int(len(earlier) * self._rng.random() ** 0.5)]]  # Later ones more.
        if not found and played < habit.played:
            found = self._played(kind, now)
        if not found and known_creator < habit.known_creator:
            found = self._by_known_creator(kind, now)
        item = found[0] if found else self._discovery(kind, now)
        earlier.append(item)
        return item

    def _played(self, kind: str, now: int) -> list[int]:
        on_shelf, creator = self._tastes.shelves[kind].weight, self._tastes.creator
        for _ in range(TRIES):
            recalled = self._items.recall(now, HABITS[kind], self._rng)
            if found := [item for item in recalled if on_shelf[creator[item]]]:
                return found
        return []

    def _by_known_creator(self, kind: str, now: int) -> list[int]:
        shelf, habit = self._tastes.shelves[kind], HABITS[kind]
        for _ in range(TRIES):
            creators = np.array(self._creators.recall(now, habit, self._rng), np.int64)
            found = shelf.one_by(creators[shelf.weight[creators] > 0], self._rng).tolist()
            if kind in ("track", "episode"):
                found = [item for item in found if not self._items.has(item, now)]
            if found:
                return found
        return []

    def _discovery(self, kind: str, now: int) -> int:
        """Something to their taste by a creator who is new to them, if one turns up."""
        shelf, waiting = self._tastes.shelves[kind], self._discoveries[kind]
        for _ in range(4 * TRIES):
            if not waiting:  # Each draw costs a pass over all creators, so make many at once.
                creators = draw(shelf.weight * self._taste.liking, 200, self._rng)
                waiting += shelf.one_by(creators, self._rng).tolist()
            item = waiting.pop()
            if not self._creators.has(self._tastes.creator[item], now):
                break
        return item


def choices(
    tastes: Tastes, taste: Taste, plays: Plays, count: int, rng: np.random.Generator
) -> Plays:
    """The items that a person chooses in that many searches, in order of time."""
    if not count:
        return Plays(plays.item[:0], plays.second[:0])
    # People search while they listen.
    lately = plays.second[plays.second >= plays.second[-1] - SEARCH_DAYS * DAY]
    seconds = np.sort(rng.choice(lately, count) + rng.integers(1, 20 * MINUTE, count))
    seconds = np.minimum(seconds, YEAR - 1)

    shares = {kind: share * (1 - taste.podcast_lean) for kind, share in MUSIC_TYPES.items()}
    shares |= {kind: share * taste.podcast_lean for kind, share in PODCAST_TYPES.items()}
    kinds = list(tastes.shelves)
    drawn = draw(np.array([shares[kind] for kind in kinds]), count, rng)
    searcher = _Searcher(tastes, taste, plays, rng)
    items = [searcher.choose(kinds[k], now) for k, now in zip(drawn, seconds.tolist(), strict=True)]
    return Plays(np.array(items, np.int64), seconds)


def plays_after(chosen: Plays, tastes: Tastes, rng: np.random.Generator) -> Plays:
    """Most choices are played at once, and some again in the next days.

    For an artist, an album or a show, what is played is by that creator.
    """
    times = rng.geometric(1 / (1 + LATER_PLAYS), len(chosen.item))
    times *= rng.random(len(times)) < PLAYS_IT
    search = np.repeat(np.arange(len(times)), times)
    item = chosen.item[search]
    item = np.where(
        tastes.is_playable[item], item, tastes.playable.one_by(tastes.creator[item], rng)
    )

    is_first = np.diff(search, prepend=-1) != 0
    later = PLAY_SECONDS + rng.exponential(LATER_DAYS * DAY, len(search)).astype(np.int64)
    second = chosen.second[search] + np.where(is_first, rng.integers(2, 20, len(search)), later)
    return Plays(item[second < YEAR], second[second < YEAR])
