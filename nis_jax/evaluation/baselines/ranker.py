"""The one interface through which evaluation sees any ranker."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from nis_jax.core.catalog import Catalog
from nis_jax.core.lists import Lists
from nis_jax.features.vocabulary import ItemTable
from nis_jax.model.model import Model
from nis_jax.model.speed.list_scorer import ListScorer
from nis_jax.runtime import devices


class Prediction(NamedTuple):
    relevance: Float[np.ndarray, " pairs"]
    podcast: Float[np.ndarray, " lists"] | None = None
    """A logit, from rankers that predict intent."""


Ranker = Callable[[Lists], Prediction]
"""Made for one catalog: the one that the lists' items index."""


def logged_order(lists: Lists) -> Prediction:
    return Prediction(-lists.position.astype(np.float64))


def model_ranker(model: Model, catalog: Catalog, embeddings: np.ndarray | None = None) -> Ranker:
    """`embeddings` is the table that the lists' features index, if it is not the model's own."""
    embeddings = model.taste.vectors if embeddings is None else embeddings
    table = ItemTable.of(catalog, model.vocabulary, model.config.features, embeddings)
    scorer = ListScorer(model.config, table, devices.replicate(table.items))
    params = devices.replicate(model.params)

    def ranker(lists: Lists) -> Prediction:
        relevance, podcast = scorer(params, lists)
        return Prediction(relevance, podcast if model.config.intent else None)

    return ranker
