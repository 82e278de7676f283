"""The steps before the scorer. Serving, training's candidates and evaluation all take them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nis_jax.core import text
from nis_jax.core.catalog import Catalog
from nis_jax.core.lists import Lists
from nis_jax.features.built_in import Match
from nis_jax.features.compute import featurized
from nis_jax.features.counts import ClickCounts
from nis_jax.retrieval.retriever import Found, Retriever


def retrieve(asked: Lists, retriever: Retriever) -> list[list[Found]]:
    """The candidates for each of the lists' requests."""
    known: dict[tuple[str, str], list[Found]] = {}
    found = []
    for request in asked.requests():
        key = request.prefix, request.filter
        if key not in known:
            known[key] = retriever.retrieve(request)
        found.append(known[key])
    return found


def featurize(
    asked: Lists, found: Sequence[Sequence[Found]], catalog: Catalog, counts: ClickCounts
) -> Lists:
    """The same requests with what was found for them, and its features."""
    pairs = [pair for each in found for pair in each]
    match = np.empty((len(pairs), 2), np.float16)
    match[:, 0] = [pair.match for pair in pairs]
    match[:, 1] = [pair.other_name or np.nan for pair in pairs]
    items = [pair.item for pair in pairs]
    lists = asked.with_candidates(list(map(len, found)), items, {"match": match})
    return featurized(lists, catalog, counts)


def as_matched(lists: Lists, catalog: Catalog) -> tuple[Lists, Catalog]:
    """The lists as a ranker reads them, and the catalog with the rows that this takes.

    A ranker matches characters. So an item that was found by an alias, or in another script or
    spelling, gets a row of its own, whose title is spelled the way that it was typed.
    """
    if "match" not in lists.pair_features:
        return lists, catalog
    match, other_name = lists.pair_features["match"].T
    item = lists.item.copy()
    rows: dict[tuple[int, str], int] = {}
    for pair in np.flatnonzero(~np.isnan(other_name)).tolist():
        typed = text.plain(lists.prefix[lists.owner[pair]])
        rest = text.plain_name(catalog.title[item[pair]])[len(typed) :]
        title = typed if match[pair] == Match.EXACT else typed + rest
        item[pair] = rows.setdefault((int(item[pair]), title), len(catalog) + len(rows))
    if not rows:
        return lists, catalog
    longer = catalog.take([*range(len(catalog)), *(original for original, _ in rows)])
    titles = [*catalog.title, *(title for _, title in rows)]
    return replace(lists, item=item), replace(longer, title=titles)
