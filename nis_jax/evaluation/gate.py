"""`--gate`: whether a new run is worse than what it would replace."""

from typing import Any

import numpy as np
from jaxtyping import Float

from nis_jax.metrics.ranking import TITLES
from nis_jax.metrics.significance import FEWEST_TO_TEST, LEVEL, Resampler, interval

NEGLIGIBLE = 0.01
"""A pass is conclusive if the interval rules out losing more than this."""


def verdict(
    new: str, old: str, gain: Float[np.ndarray, " lists"], resampler: Resampler
) -> dict[str, Any]:
    """One planned test, on each list's gain.

    Where there are too few people for any loss to be significant, a loss does not pass.
    """
    change, p = float(np.nanmean(gain)), resampler.p_value(gain)
    ends = interval(resampler.means(gain))
    testable = resampler.groups_with(~np.isnan(gain)) >= FEWEST_TO_TEST
    worse = change < 0 and p < LEVEL
    no_worse = testable and ends is not None and ends[0] >= -NEGLIGIBLE
    return {
        "new": new,
        "old": old,
        "change": change,
        "interval": ends,
        "p": p,
        "passed": change >= 0 or (testable and not worse),
        "conclusive": worse or no_worse,
    }


def in_words(gate: dict[str, Any]) -> str:
    metric = TITLES[gate["metric"]]
    sentence = (
        f"Gate {'passed' if gate['passed'] else 'FAILED'}: {gate['new']} changes {metric} "
        f"by {gate['change']:+.4f} against {gate['old']} (p = {gate['p']:.4f})."
    )
    if gate["conclusive"]:
        return sentence
    if not gate["passed"]:
        return f"{sentence} There is too little data to test that loss. Give more with --data."
    if gate["interval"] and gate["interval"][0] < -NEGLIGIBLE:
        loss = -gate["interval"][0]
        return f"{sentence} There is too little data to rule out a loss of up to {loss:.4f}."
    return f"{sentence} There is too little data to rule out a loss."
