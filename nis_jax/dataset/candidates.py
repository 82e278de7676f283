"""Logged requests again, with the candidates that the search engine would have served."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Bool, Int

from nis_jax.core.catalog import Catalog
from nis_jax.core.lists import Lists
from nis_jax.dataset.counting import with_counts
from nis_jax.dataset.labels import relabelled
from nis_jax.dataset.people import People
from nis_jax.features.counts import ClickCounts
from nis_jax.matching.kept import kept_index
from nis_jax.retrieval.retriever import Retriever
from nis_jax.retrieval.shelf import Shelf
from nis_jax.search.path import as_matched, with_found

SINGLE_CANDIDATE_SHARE = 0.9


def lacks_candidates(logged: Lists) -> bool:
    """Whether the log holds only clicks, or one item for nearly every prefix."""
    shown = logged.length[logged.length > 0]
    is_single = (shown == 1).sum() >= SINGLE_CANDIDATE_SHARE * len(shown)
    return len(shown) > 0 and bool(logged.clicked.all() or is_single)


def retrieved(
    logged: Lists,
    counted: Sequence[tuple[Int[np.ndarray, " chosen"], ClickCounts]],
    catalog: Catalog,
    people: People,
    known: Bool[np.ndarray, " lists"] | None = None,
) -> tuple[Lists, Catalog]:
    """Each list knows only the counts that it is listed with and, if `known`, its person's past.

    `catalog` begins with the served one, and comes back with the rows that `as_matched` adds.
    """
    index = kept_index(people.served, people.served.texts)
    retrievers = [Retriever(Shelf(people.audience, index, counts)) for _, counts in counted]
    part_of = np.empty(len(logged), int)
    for part, (chosen, _) in enumerate(counted):
        part_of[chosen] = part

    requests = logged.requests()
    found: list[Any] = [None] * len(logged)
    for chosen, listeners in people.listeners(logged, known):
        for number, listener in zip(chosen.tolist(), listeners, strict=True):
            personal = retrievers[part_of[number]].retrieve(requests[number], listener)
            found[number] = personal._replace(offered={})
    # In order of what was typed, so that each prefix is matched once.
    for number in np.argsort(logged.prefix, kind="stable").tolist():
        if found[number] is None:
            found[number] = (
                retrievers[part_of[number]].retrieve(requests[number])._replace(offered={})
            )

    lists = with_counts(with_found(logged, found), catalog, counted)
    lists = people.featurized(lists, catalog, known)
    return as_matched(relabelled(lists, logged, people.served), catalog)
