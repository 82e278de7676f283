"""A hit's features as a person would read them."""

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np

from nis_jax.core.catalog import Catalog
from nis_jax.core.lists import Lists
from nis_jax.features.built_in import BUILT_IN
from nis_jax.features.compute import item_features
from nis_jax.features.inputs import pad_rows, padded_size
from nis_jax.features.schema import Feature, Kind, Level, Provider, Schema
from nis_jax.features.signals import given_values
from nis_jax.model.head_inputs import affinity


def feature_values(
    schema: Schema,
    lists: Lists,
    items: Catalog,
    embeddings: np.ndarray,
    context: Mapping[str, Any],
    candidates: Sequence[Mapping[str, Any]] = (),
) -> list[dict[str, Any]]:
    """For each pair of one list, whose items are `items` in order. None is a missing value."""
    raw = {**lists.request_features, **lists.pair_features, **item_features(items, schema)}
    columns = {}
    for feature in schema:
        if feature.kind == Kind.POOL:
            continue
        values: list[Any] = []
        if feature.kind == Kind.EMBEDDED:
            values = _affinities(lists, embeddings)
        elif feature.source == Provider.CATALOG:
            values = list(items.fields.get(feature.name, []))
        elif feature.source == Provider.LOG:
            values = given_values(feature, candidates if feature.level == Level.PAIR else [context])
        elif feature.name in raw:
            values = [_readable(feature, value) for value in raw[feature.name]]
        if feature.level == Level.REQUEST:
            values *= len(items)
        columns[feature.name] = values or [None] * len(items)
    return [{name: values[pair] for name, values in columns.items()} for pair in range(len(items))]


def _affinities(lists: Lists, embeddings: np.ndarray) -> list[Any]:
    """The cosine of each item's embedding with the taste, as the scorer works it out."""
    if "taste" not in lists.pair_features:
        return []
    row, pool = lists.pair_features["taste"], lists.request_features["taste_pool"]
    padded = pad_rows(row, padded_size(len(row), 64))  # Each length would compile again.
    values = np.asarray(jax.jit(affinity)(embeddings, pool, padded[None]))[0, : len(row)]
    return [round(float(cosine) / 2, 3) if is_known else None for is_known, cosine, *_ in values]


def _readable(feature: Feature, raw: np.ndarray) -> Any:
    if feature.kind == Kind.CATEGORY:
        labels = ("other", *BUILT_IN[feature.name].labels)
        return "|".join(labels[int(code)] for code in raw[~np.isnan(raw)]) or None
    if np.isnan(raw):
        return None
    if feature.kind == Kind.COUNT:  # Its log is stored with three digits.
        return float(f"{np.expm1(float(raw)):.2g}")
    return float(raw)
