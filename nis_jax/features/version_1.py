"""Reads the features of datasets and models in format 1, which had no schema."""

import io
import json
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from nis_jax.core.lists import Lists
from nis_jax.features.built_in import BUILT_IN
from nis_jax.features.counter import Totals
from nis_jax.features.counts import ClickCounts
from nis_jax.features.schema import Level

_COUNTS = (
    "item_clicks",
    "item_recent_clicks",
    "prefix_lists",
    "prefix_music",
    "prefix_podcast",
    "prefix_unknown",
    "pair_relevant",
    "pair_clicks",
    "all_clicks",
)
SCHEMA = tuple(BUILT_IN[name].feature for name in (*_COUNTS, "type", "popularity"))


def click_counts(data: bytes) -> ClickCounts:
    """Each table had a column for each count, and a last row of zeros."""
    with np.load(io.BytesIO(data), allow_pickle=False) as file:
        names, by_item, by_prefix, pairs, by_pair = file.values()
    item_ids, prefixes = json.loads(names.tobytes())
    tables = (
        (_COUNTS[0:2], np.arange(len(item_ids)), by_item),
        (_COUNTS[2:5], np.arange(len(prefixes)), by_prefix),
        (_COUNTS[6:8], pairs, by_pair),
    )
    totals = {}
    for counts, keys, table in tables:
        for name, sums in zip(counts, table[:-1].T, strict=True):
            totals[name] = Totals(keys, sums.astype(np.float32)).where(sums > 0)
    return ClickCounts(item_ids, prefixes, totals)


def block(columns: Mapping[str, np.ndarray]) -> Lists:
    """Every count was stored with every pair, the request's own too."""
    counts = columns["counts"].reshape(-1, len(_COUNTS))
    lists = Lists.from_columns({name: x for name, x in columns.items() if name != "counts"})
    request, pair = {}, {}
    for name, values in zip(_COUNTS, counts.T, strict=True):
        if BUILT_IN[name].feature.level == Level.PAIR:
            pair[name] = values.copy()
        else:
            request[name] = np.zeros(len(lists), np.float16)
            request[name][lists.owner] = values
    return replace(lists, request_features=request, pair_features=pair)
