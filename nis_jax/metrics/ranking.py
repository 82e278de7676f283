"""Ranking metrics as trec_eval defines them, for binary labels."""

import numpy as np
from jaxtyping import Bool, Float, Int

from nis_jax.core import hashing
from nis_jax.core.lists import Lists

METRICS = {"ndcg@10": "NDCG@10", "rprec": "R-precision", "mrr": "MRR", "map": "MAP"}
ENGINE_METRICS = {"mrr@10": "MRR@10", "ndcg@10": "NDCG@10", "recall": "Recall"}
TITLES = METRICS | ENGINE_METRICS
CUTOFF = 10
TIE_SEED = 0


def is_measurable(lists: Lists) -> Bool[np.ndarray, " lists"]:
    """Lists with a relevant item and something to rank it against, and retrieval's misses."""
    return ((lists.count(lists.label) > 0) & (lists.length > 1)) | (lists.missed > 0)


def rank_corrected(
    values: Float[np.ndarray, " lists"], weight: Float[np.ndarray, " lists"]
) -> Float[np.ndarray, " lists"]:
    """Scaled so that their mean is the weighted one."""
    is_measured = ~np.isnan(values)
    return values * weight * is_measured.sum() / max(weight[is_measured].sum(), 1e-9)


def ranked_order(lists: Lists, scores: Float[np.ndarray, " pairs"]) -> Int[np.ndarray, " pairs"]:
    """Each list's pairs, best first. Ties break by a hash: stored order can give labels away."""
    owner = lists.owner
    ties = hashing.uniform(TIE_SEED, lists.session[owner], lists.turn[owner], lists.item)
    return np.lexsort((ties, -scores, owner))


def ranking_metrics(
    lists: Lists, scores: Float[np.ndarray, " pairs"]
) -> dict[str, Float[np.ndarray, " lists"]]:
    """Each metric for each list; NaN where the list is not measurable.

    With R relevant items, of which those among the candidates have ranks r_1 < r_2 < ...:

        NDCG@10 = Σ_{r_k ≤ 10} 1 / log2(1 + r_k), over the same sum for ranks 1 to R
        R-precision = |{k: r_k ≤ R}| / R        MRR = 1 / r_1        MAP = Σ (k / r_k) / R
    """
    hits = np.flatnonzero(lists.label[ranked_order(lists, scores)])
    owner, rank = lists.owner[hits], lists.position[hits] + 1
    found = np.bincount(owner, minlength=len(lists))
    k = np.arange(1, len(hits) + 1) - (np.cumsum(found) - found)[owner]
    relevant = np.maximum(found + lists.missed, 1)
    ideal = np.cumsum(1 / np.log2(np.arange(2, CUTOFF + 2)))[np.minimum(relevant, CUTOFF) - 1]
    gains = {
        "ndcg@10": (rank <= CUTOFF) / np.log2(1 + rank) / ideal[owner],
        "rprec": (rank <= relevant[owner]) / relevant[owner],
        "mrr": (k == 1) / rank,
        "map": k / rank / relevant[owner],
    }
    measurable = is_measurable(lists)
    return {
        name: np.where(measurable, np.bincount(owner, gain, len(lists)), np.nan)
        for name, gain in gains.items()
    }
