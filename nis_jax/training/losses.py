"""L = L_ranking + L_intent."""

from typing import NamedTuple

import jax.numpy as jnp
import optax
from jaxtyping import Array, Float

from nis_jax.catalog import PODCAST, UNKNOWN_INTENT
from nis_jax.dataset.batches import Batch
from nis_jax.model.config import ModelConfig
from nis_jax.model.scorer import Scores


class Losses(NamedTuple):
    ranking: Float[Array, ""]
    intent: Float[Array, ""]


def summed_losses(
    scores: Scores, batch: Batch, weight: Float[Array, " lists"], config: ModelConfig
) -> Losses:
    """Σ_lists weight · Σ_candidates BCE(relevance, label) and Σ_lists weight · BCE(intent)."""
    pairs = optax.sigmoid_binary_cross_entropy(scores.relevance, jnp.asarray(batch.label))
    intent = optax.sigmoid_binary_cross_entropy(scores.podcast, jnp.equal(batch.intent, PODCAST))
    has_intent = jnp.not_equal(batch.intent, UNKNOWN_INTENT) & config.intent
    return Losses(
        ranking=jnp.sum(weight[:, None] * batch.pair_weight * pairs),
        intent=jnp.sum(weight * has_intent * intent),
    )
