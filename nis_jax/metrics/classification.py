"""How good a probability is: for the intent, and for each candidate's relevance."""

from typing import Any

import numpy as np
from jaxtyping import Bool, Float

from nis_jax.core.catalog import PODCAST, UNKNOWN_INTENT
from nis_jax.core.lists import Lists
from nis_jax.features.inputs import sigmoid

CALIBRATION_EDGES = np.array([0, 0.01, 0.03, 0.1, 0.2, 0.4, 0.6, 0.8, 1])


def intent_correct(
    lists: Lists, podcast: Float[np.ndarray, " lists"]
) -> Float[np.ndarray, " lists"]:
    """Whether the logit has the right sign; NaN without an intent or candidates."""
    correct = (podcast > 0) == (lists.intent == PODCAST)
    return np.where((lists.intent == UNKNOWN_INTENT) | (lists.length == 0), np.nan, correct)


def auc(scores: Float[np.ndarray, " n"], positive: Bool[np.ndarray, " n"]) -> float | None:
    """The chance that a positive outscores a negative, a tie counting half."""
    if positive.all() or not positive.any():
        return None
    negatives, positives = np.sort(scores[~positive]), scores[positive]
    beaten = np.searchsorted(negatives, positives) + np.searchsorted(negatives, positives, "right")
    return float(beaten.mean() / 2 / len(negatives))


def calibration(logits: Float[np.ndarray, " n"], label: Bool[np.ndarray, " n"]) -> dict[str, Any]:
    """Predicted and observed rates by band of score. `error` is their mean gap over all pairs."""
    probability = sigmoid(logits)
    band = np.digitize(probability, CALIBRATION_EDGES[1:-1])
    pairs, predicted, observed = (np.bincount(band, x) for x in (None, probability, label))
    bands = [
        {
            "scores": CALIBRATION_EDGES[i : i + 2].tolist(),
            "pairs": int(pairs[i]),
            "predicted": predicted[i] / pairs[i],
            "observed": observed[i] / pairs[i],
        }
        for i in np.flatnonzero(pairs)
    ]
    return {"error": float(np.abs(predicted - observed).sum() / max(len(label), 1)), "bands": bands}
