"""Logged requests again, with the candidates that the search engine would have served."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
from jaxtyping import Bool

from nis_jax.core.catalog import Catalog
from nis_jax.core.lists import Lists
from nis_jax.dataset.labels import relabelled
from nis_jax.features.counts import ClickCounts
from nis_jax.retrieval.retriever import Retriever, retrievers
from nis_jax.runtime import storage
from nis_jax.search.path import as_matched, featurize, retrieve

SINGLE_CANDIDATE_SHARE = 0.9


def lacks_candidates(logged: Lists) -> bool:
    """Whether the log holds only clicks, or one item for nearly every prefix."""
    shown = logged.length[logged.length > 0]
    is_single = (shown == 1).sum() >= SINGLE_CANDIDATE_SHARE * len(shown)
    return len(shown) > 0 and bool(logged.clicked.all() or is_single)


def retrieved(
    parts: Sequence[tuple[Lists, ClickCounts]],
    catalog: Catalog,
    listed: Bool[np.ndarray, " items"],
) -> tuple[Lists, Catalog]:
    """Retrieval and the features know only each part's own counts, and the `listed` items.

    The catalog comes back with the rows that `as_matched` adds.
    """
    rows = np.flatnonzero(listed).astype(np.int32)
    served = catalog.take(rows.tolist())

    def answer(part: tuple[Lists, ClickCounts], retriever: Retriever) -> Lists:
        logged, counts = part
        lists = featurize(logged, retrieve(logged, retriever), served, counts)
        return relabelled(replace(lists, item=rows[lists.item]), logged)

    # Tantivy searches without Python's lock.
    with storage.scratch() as folder, ThreadPoolExecutor(min(os.cpu_count() or 1, 4)) as pool:
        each = retrievers(served, [counts for _, counts in parts], folder)
        lists = Lists.concatenate(list(pool.map(answer, parts, each)))
    return as_matched(lists, catalog)
