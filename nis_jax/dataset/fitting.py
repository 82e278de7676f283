"""Fits the features to the training split: numbers' quantiles, and which categories get a code."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from nis_jax.core.catalog import Catalog
from nis_jax.core.lists import Features, Lists, pair_key, split_key
from nis_jax.core.times import DAY_MS
from nis_jax.dataset.counting import MIN_PEOPLE
from nis_jax.features.compute import item_features
from nis_jax.features.schema import (
    MOST_QUANTILES,
    Feature,
    Kind,
    Level,
    Provider,
    Schema,
    quantiles,
)

MOST_CATEGORIES = 255
MIN_ITEMS = 2
"""A category of one item would only be its ID again."""


class Fitted(NamedTuple):
    schema: Schema
    scales: dict[str, list[float]]


def fitted(schema: Schema, lists: Lists, shown: Catalog) -> Fitted:
    """`lists` are from the training split, and `shown` the items that training shows."""
    of_items = item_features(shown, schema)
    features, scales = [], {}
    for feature in schema:
        raw, holder = _values(feature, lists, of_items, len(shown))
        is_of_request = feature.level == Level.REQUEST and feature.is_own
        if feature.kind == Kind.NUMBER:
            scales[feature.name] = _pooled(raw, holder) if is_of_request else quantiles(raw)
        elif feature.kind == Kind.CATEGORY and feature.is_own:
            fewest = MIN_PEOPLE if feature.source == Provider.LOG else MIN_ITEMS
            scales[feature.name] = _common_categories(raw, holder, fewest)
            feature = feature._replace(categories=1 + len(scales[feature.name]))
        elif feature.kind == Kind.DATE and not lists.time.any():
            feature = feature._replace(centre=float(np.nanmax(raw, initial=1 / DAY_MS)))
        features.append(feature._replace(for_intent=feature.for_intent or is_of_request))
    return Fitted(tuple(features), scales)


def _pooled(values: Float[np.ndarray, " n"], person: Int[np.ndarray, " n"]) -> list[float]:
    """Quantiles that are each the mean of several people's values, so that none is one's own."""
    known = ~np.isnan(values)
    one_each = np.unique(person[known], return_index=True)[1]
    ordered = np.sort(values[known][one_each]).astype(np.float64)
    count = min(len(ordered) // MIN_PEOPLE, MOST_QUANTILES)
    return [float(group.mean()) for group in np.array_split(ordered, count)] if count else []


def _values(
    feature: Feature, lists: Lists, of_items: Features, items: int
) -> tuple[np.ndarray, np.ndarray]:
    """The feature's raw values, and the item or person that each belongs to."""
    if feature.level == Level.ITEM:
        stored, holder = of_items, np.arange(items)
    elif feature.level == Level.REQUEST:
        stored, holder = lists.request_features, lists.person
    else:
        stored, holder = lists.pair_features, lists.person[lists.owner]
    return stored.get(feature.name, feature.missing(len(holder))), holder


def _common_categories(
    raw: Float[np.ndarray, "values slots"], holder: Int[np.ndarray, " values"], fewest: int
) -> list[float]:
    row, slot = np.nonzero(~np.isnan(raw))
    holder = np.unique(holder, return_inverse=True)[1]
    distinct = np.unique(pair_key(raw[row, slot].astype(np.int64), holder[row]))
    hashes, holders = np.unique(split_key(distinct)[0], return_counts=True)
    commonest = np.argsort(-holders, kind="stable")[:MOST_CATEGORIES]
    return sorted(map(float, hashes[commonest[holders[commonest] >= fewest]]))
