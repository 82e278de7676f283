"""Gives lists and items their features. Preparing, evaluation and serving all come here."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from nis_jax.core.catalog import Catalog
from nis_jax.core.lists import Features, Lists
from nis_jax.core.request import Request
from nis_jax.features.built_in import BUILT_IN
from nis_jax.features.counts import ClickCounts
from nis_jax.features.schema import Level, Provider, Schema
from nis_jax.features.signals import given_values, raw_values


def featurized(
    lists: Lists, catalog: Catalog, counts: ClickCounts, item_rows: np.ndarray | None = None
) -> Lists:
    """The lists, whose items index `catalog`, with their built-in features as of `counts`.

    `item_rows` are the pairs' rows in `counts`, if the caller has looked them up.
    """
    if item_rows is None and counts.item_ids is catalog.item_id:
        item_rows = lists.item
    elif item_rows is None:
        items, item_of = np.unique(lists.item, return_inverse=True)
        item_rows = counts.item_rows([catalog.item_id[item] for item in items.tolist()])[item_of]
    lists = counts.added_to(lists, item_rows)
    for name, built_in in BUILT_IN.items():
        if built_in.of_lists:
            values = {name: built_in.of_lists(lists, catalog)}
            lists = lists.with_features(**{built_in.feature.level.value: values})
    return lists


def item_features(catalog: Catalog, schema: Schema) -> Features:
    """Raw values. A column that the catalog lacks is left out, and so is missing."""
    raw = {}
    for feature in schema:
        if feature.source == Provider.CATALOG and feature.name in catalog.fields:
            raw[feature.name] = raw_values(feature, catalog.fields[feature.name])
        elif not feature.is_own and (compute := BUILT_IN[feature.name].of_items):
            raw[feature.name] = compute(catalog)
    return raw


def given_features(schema: Schema, level: Level, rows: Sequence[Mapping[str, Any]]) -> Features:
    """The log's columns of one level, from a caller's dicts."""
    own = [
        feature for feature in schema if (feature.source, feature.level) == (Provider.LOG, level)
    ]
    return {feature.name: raw_values(feature, given_values(feature, rows)) for feature in own}


def unanswered(requests: Sequence[Request], schema: Schema) -> Lists:
    """A list with no candidates yet for each request."""
    return Lists.of(
        given_features(schema, Level.REQUEST, [request.context for request in requests]),
        prefix=[request.prefix for request in requests],
        filter=[request.filter for request in requests],
        time=[request.time for request in requests],
        length=[0] * len(requests),
    )
