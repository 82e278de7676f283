"""The one interface through which evaluation sees any ranker."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from nis_jax.features.lists import Lists


class Prediction(NamedTuple):
    relevance: Float[np.ndarray, " pairs"]
    podcast: Float[np.ndarray, " lists"] | None = None
    """A logit, from rankers that predict intent."""


Ranker = Callable[[Lists], Prediction]
"""Made for one catalog: the one that the lists' items index."""


def logged_order(lists: Lists) -> Prediction:
    return Prediction(-lists.position.astype(np.float64))
