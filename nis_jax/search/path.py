"""The steps between retrieval and the scorer. Serving, training and evaluation all take them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nis_jax.core import text
from nis_jax.core.catalog import Catalog
from nis_jax.core.lists import Lists
from nis_jax.features.built_in import PER
from nis_jax.features.counts import as_stored
from nis_jax.matching.matches import Match
from nis_jax.retrieval.retriever import Found


def with_found(asked: Lists, found: Sequence[Found]) -> Lists:
    """The same requests with their candidates, and with how retrieval found each."""

    def column(name: str) -> np.ndarray:
        return np.concatenate([np.zeros(0, np.int8), *(getattr(each, name) for each in found)])

    match = np.stack([column("match"), column("other_name")], axis=1).astype(np.float16)
    match[match == 0] = np.nan
    features = {
        "match": match,
        "match_likelihood": as_stored(PER * column("likelihood")),
        "match_share": as_stored(PER * column("share")),
        "own_share": as_stored(PER * column("own_share")),
    }
    return asked.with_candidates([len(each.item) for each in found], column("item"), features)


def as_matched(lists: Lists, catalog: Catalog) -> tuple[Lists, Catalog]:
    """The lists as a ranker reads them, and the catalog with the rows that this takes.

    A ranker matches characters. So an item that was found by an alias, or in another script or
    spelling, gets a row of its own, whose title is spelled the way that it was typed.
    """
    match, other_name = lists.pair_features["match"].T
    is_respelled = np.isin(other_name, _RESPELLED) & (match >= Match.CLEAN.value)
    item = lists.item.copy()
    rows: dict[tuple[int, str], int] = {}
    for pair in np.flatnonzero(is_respelled).tolist():
        typed = text.plain(lists.prefix[lists.owner[pair]])
        rest = text.plain_name(catalog.title[item[pair]])[len(typed) :]
        title = typed if match[pair] == Match.EXACT else typed + rest
        item[pair] = rows.setdefault((int(item[pair]), title), len(catalog) + len(rows))
    if not rows:
        return lists, catalog
    longer = catalog.take([*range(len(catalog)), *(original for original, _ in rows)])
    titles = [*catalog.title, *(title for _, title in rows)]
    return replace(lists, item=item), replace(longer, title=titles)


_RESPELLED = np.array([Match.ALIAS, Match.SCRIPT, Match.SPELLING], np.float16)
