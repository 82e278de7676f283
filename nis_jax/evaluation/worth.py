"""What each of the user's own signals is worth to a model."""

from dataclasses import replace

import numpy as np

from nis_jax.core.catalog import Catalog
from nis_jax.core.lists import Lists
from nis_jax.features.schema import Feature, Level


def with_signal_shuffled(
    feature: Feature, lists: Lists, catalog: Catalog
) -> tuple[Lists, Catalog] | None:
    """Its values are dealt out at random, so that it looks as usual and says nothing.

    Nothing, if these lists do not have it.
    """
    rng = np.random.default_rng(0)
    if feature.level == Level.ITEM:
        if not (values := catalog.fields.get(feature.name)):
            return None
        shuffled = [values[row] for row in rng.permutation(len(values))]
        return lists, replace(catalog, fields={**catalog.fields, feature.name: shuffled})
    stored = lists.request_features if feature.level == Level.REQUEST else lists.pair_features
    if feature.name not in stored:
        return None
    dealt = {feature.name: rng.permutation(stored[feature.name])}
    return lists.with_features(**{feature.level.value: dealt}), catalog
