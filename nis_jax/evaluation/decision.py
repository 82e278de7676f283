"""The parts of a result that a decision to ship rests on: the gate, and where a run loses."""

from typing import Any

import numpy as np

from nis_jax.core.lists import WEIGHT
from nis_jax.evaluation import gate
from nis_jax.evaluation.comparison import Measured, compare, extremes
from nis_jax.evaluation.selection import Selection
from nis_jax.metrics.ranking import rank_corrected
from nis_jax.metrics.significance import Resampler


def add_decision(
    result: dict[str, Any],
    measured: Measured,
    selection: Selection,
    resampler: Resampler,
    runs: int,
    old: str | None,
) -> None:
    """The first `runs` rankers are runs. `old` names the gate's ranker.

    Where the log shows position bias, the corrected figures decide: the others favour whatever
    ranker made the log.
    """
    lists, judged = selection.lists, result
    if WEIGHT in lists.request_features:
        measured = {
            name: {metric: rank_corrected(values, lists.weight) for metric, values in own.items()}
            for name, own in measured.items()
        }
        everything = {"all": np.ones(len(lists), bool)}
        judged = result["corrected"] = compare(measured, everything, resampler)["all"]

    first, *others = measured
    metric = next(iter(measured[first]))
    if others:
        rivals = others[runs - 1 :] or others
        rival = old or max(rivals, key=lambda name: judged["rankers"][name][metric])
        gain = measured[first][metric] - measured[rival][metric]
        result["prefixes"] = {"against": rival} | extremes(lists, selection.catalog, gain)
    if old:
        gain = measured[first][metric] - measured[old][metric]
        result["gate"] = gate.verdict(first, old, gain, resampler) | {"metric": metric}
        if old != first:  # The one planned test needs no correction, and its mark must agree.
            judged["rankers"][old]["p"][metric] = result["gate"]["p"]
