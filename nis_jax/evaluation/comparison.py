"""From each ranker's predictions to means, intervals and tests."""

from collections import defaultdict
from typing import Any

import numpy as np
from jaxtyping import Float

from nis_jax.core import text
from nis_jax.core.catalog import PODCAST, Catalog
from nis_jax.core.lists import Lists
from nis_jax.evaluation.anonymity import widely_shared
from nis_jax.evaluation.slices import Slices
from nis_jax.metrics.classification import auc, intent_correct
from nis_jax.metrics.significance import Resampler, holm, interval

Measured = dict[str, dict[str, Float[np.ndarray, " lists"]]]
"""For each ranker, each metric on each list."""

EXTREME_PREFIXES = 10


def compare(measured: Measured, slices: Slices, resampler: Resampler) -> dict[str, Any]:
    """For each slice that has lists, each ranker's means, and the first ranker's lead over it.

    The p-values are corrected for all the tests made in this call.
    """
    first = next(iter(measured.values()))
    results: dict[str, Any] = {}
    tests: list[tuple[dict[str, float], str]] = []
    for label, chosen in slices.items():
        chosen = chosen & ~np.isnan(first["ndcg@10"])
        if not chosen.any():
            continue
        results[label] = {"lists": int(chosen.sum()), "rankers": {}}
        for name, metrics in measured.items():
            values = {metric: np.where(chosen, x, np.nan) for metric, x in metrics.items()}
            result: dict[str, Any] = {metric: float(np.nanmean(x)) for metric, x in values.items()}
            result["interval"] = {k: interval(resampler.means(x)) for k, x in values.items()}
            if metrics is not first:
                result["lead"] = {k: float(np.nanmean(first[k] - x)) for k, x in values.items()}
                result["p"] = {k: resampler.p_value(x - first[k]) for k, x in values.items()}
                tests += [(result["p"], metric) for metric in values]
            results[label]["rankers"][name] = result
    for (p, metric), corrected in zip(tests, holm([p[metric] for p, metric in tests]), strict=True):
        p[metric] = corrected
    return results


def intent_quality(lists: Lists, podcast: np.ndarray, slices: Slices) -> dict[str, Any]:
    """`majority` is the accuracy of always guessing the commoner intent."""
    correct, results = intent_correct(lists, podcast), {}
    for label, chosen in slices.items():
        if (known := chosen & ~np.isnan(correct)).any():
            is_podcast = lists.intent[known] == PODCAST
            results[label] = {
                "lists": int(known.sum()),
                "accuracy": float(correct[known].mean()),
                "auc": auc(podcast[known], is_podcast),
                "majority": float(max(is_podcast.mean(), 1 - is_podcast.mean())),
            }
    return results


def extremes(lists: Lists, catalog: Catalog, gain: Float[np.ndarray, " lists"]) -> dict[str, Any]:
    """The prefixes with the largest total gain and loss, each with an item that was wanted.

    Only prefixes and items that several people share are named. Prefixes are shown folded.
    """
    person, typed = lists.person, list(map(text.fold, lists.prefix))
    common_prefixes = widely_shared(typed, person)
    common_items = widely_shared(lists.item[lists.label].tolist(), person[lists.owner[lists.label]])
    by_prefix = defaultdict(list)
    for index in np.flatnonzero(~np.isnan(gain) & (lists.missed == 0)):
        if typed[index] in common_prefixes:
            by_prefix[typed[index]].append(index)
    totals = sorted((float(gain[indices].sum()), prefix) for prefix, indices in by_prefix.items())

    def described(total: float, prefix: str) -> dict[str, Any]:
        indices = np.array(by_prefix[prefix])
        most_telling_first = lists.take(indices[np.argsort(-gain[indices] * total, kind="stable")])
        wanted = most_telling_first.item[most_telling_first.label].tolist()
        return {
            "prefix": prefix,
            "lists": len(indices),
            "mean_gain": total / len(indices),
            "wanted": next((catalog.title[item] for item in wanted if item in common_items), None),
        }

    return {
        "gains": [described(*x) for x in totals[::-1][:EXTREME_PREFIXES] if x[0] > 0],
        "losses": [described(*x) for x in totals[:EXTREME_PREFIXES] if x[0] < 0],
    }
