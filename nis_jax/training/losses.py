"""L = L_ranking + L_intent."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float

from nis_jax.core.catalog import PODCAST, UNKNOWN_INTENT
from nis_jax.dataset.batches import Batch
from nis_jax.model.scorer import Scores
from nis_jax.training.config import Config


class Losses(NamedTuple):
    ranking: Float[Array, ""]
    intent: Float[Array, ""]


def summed_losses(scores: Scores, batch: Batch, config: Config) -> Losses:
    """Σ_lists weight · Σ_candidates BCE(relevance, label) and Σ_lists weight · BCE(intent)."""
    label, pair_weight, weight = map(jnp.asarray, (batch.label, batch.pair_weight, batch.weight))
    pairs = optax.sigmoid_binary_cross_entropy(scores.relevance, label)
    if config.training.listwise:
        # A softmax over log-probabilities, unlike one over logits, agrees with the first term on
        # what the best scores are, so they stay calibrated. It takes no sampling weights: among
        # uniformly sampled candidates, the odds of being the relevant one are what they were.
        log_p = jax.nn.log_sigmoid(scores.relevance)
        log_total = jax.nn.logsumexp(log_p, axis=-1, keepdims=True)
        pairs += config.training.listwise * label * (log_total - log_p)
    intent = optax.sigmoid_binary_cross_entropy(scores.podcast, jnp.equal(batch.intent, PODCAST))
    has_intent = jnp.not_equal(batch.intent, UNKNOWN_INTENT) & config.model.intent
    return Losses(
        ranking=jnp.sum(weight[:, None] * pair_weight * pairs),
        intent=jnp.sum(weight * has_intent * intent),
    )
