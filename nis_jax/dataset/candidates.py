"""Lists whose candidates come from retrieval, in place of those that were shown."""

import functools
import itertools
import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from nis_jax import hashing, storage
from nis_jax.catalog import Catalog
from nis_jax.dataset.counting import Period
from nis_jax.features.lists import Lists, recounted
from nis_jax.logs.searches import labelled
from nis_jax.retrieval.clicks import Clicks
from nis_jax.retrieval.demand import demand
from nis_jax.retrieval.index import build_index
from nis_jax.retrieval.retriever import Retriever

MOST_ENGINE_LISTS = 60_000


def retrieved(logged: Lists, search: Callable[[str], Iterable[int]], carry_clicks: bool) -> Lists:
    """The clicked item is not added where retrieval misses it: it would stand out as the answer."""
    found = [list(search(prefix)) for prefix in logged.prefix]
    item = np.fromiter(itertools.chain.from_iterable(found), np.int32)
    length, blank = np.array(list(map(len, found)), np.int32), np.zeros(len(item), bool)
    counts = np.empty((len(item), 0), np.float16)
    lists = replace(logged, length=length, item=item, clicked=blank, label=blank, counts=counts)
    return labelled(lists, logged, carry_clicks)


def engine_lists(
    lists: Lists, periods: Sequence[Period], catalog: Catalog, carry_clicks: bool
) -> Lists:
    """A sample of the training sessions again, with the candidates that the engine would have had.

    Those include matches and typos that the logging ranker never showed. Retrieval and the counts
    know only the clicks that each period may see.
    """
    share = MOST_ENGINE_LISTS / sum(len(period.lists) for period in periods)
    clicks = [Clicks(period.counts, catalog) for period in periods]
    demands = [demand(catalog, each.by_item) for each in clicks]

    def part(number: int, period: Period) -> Lists:
        search = functools.cache(Retriever(index, number, clicks[number], demands[number]).search)
        sampled = period.lists[hashing.uniform(lists.session[period.lists], 2) < share]
        return recounted(
            retrieved(lists.take(sampled), search, carry_clicks), catalog, period.counts
        )

    # Tantivy searches without Python's lock.
    with storage.scratch() as folder, ThreadPoolExecutor(min(os.cpu_count() or 1, 4)) as pool:
        index = build_index(catalog, demands, folder)
        return Lists.concatenate(list(pool.map(part, itertools.count(), periods)))
