"""Simulated people's clicked searches, typed again key by key."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from nis_jax import History
from nis_jax.simulation.people import Population


class Search(NamedTuple):
    user_id: str
    time: object
    query: str
    item_id: str

    @property
    def keys(self) -> list[str]:
        """The text in the box after each key."""
        return [self.query[:end] for end in range(1, len(self.query) + 1)]


def searches_of(people: Population, count: int) -> list[Search]:
    """That many of their searches, at random, each person's together."""
    chosen = np.random.default_rng(0).permutation(len(people.searches))[:count]
    rows = people.searches.take(chosen).select(["user_id", "timestamp", "prefix", "item_id"])
    return sorted(Search(*row.values()) for row in rows.to_pylist())


def histories_of(people: Population) -> dict[str, History]:
    """Everything that each person played or chose. A search sees only what came before it."""
    columns, rows = ["user_id", "item_id", "timestamp"], defaultdict(list)
    events = pa.concat_tables(table.select(columns) for table in (people.plays, people.searches))
    for row in events.to_pylist():
        rows[row["user_id"]].append(row)
    return {user_id: History(own) for user_id, own in rows.items()}


def ranks(searches: list[Search], find: Callable[[str, Search], Sequence[str]]) -> list[np.ndarray]:
    """For each search, the chosen item's rank after each key: from 1, or infinite."""
    by_search = []
    for search in searches:
        pages = (list(find(key, search)) for key in search.keys)
        wanted = search.item_id
        by_search.append(np.array([p.index(wanted) + 1 if wanted in p else np.inf for p in pages]))
    return by_search


def figures(by_search: list[np.ndarray]) -> np.ndarray:
    """MRR@10 over keys, the same after three keys, and the share never in the top five."""
    gains = [(each <= 10) / each for each in by_search]
    third = [each[2] for each in gains if len(each) > 2]
    never = [each.min() > 5 for each in by_search]
    return np.array([np.concatenate(gains).mean(), np.mean(third), np.mean(never)])
