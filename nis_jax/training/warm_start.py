"""Starting from an earlier model's weights."""

import copy

import jax
import numpy as np

from nis_jax import text
from nis_jax.errors import NisError
from nis_jax.features.vocabulary import Vocabulary
from nis_jax.model.config import ModelConfig
from nis_jax.model.model import Model
from nis_jax.model.scorer import Params


def check_same_shape(earlier: ModelConfig, config: ModelConfig) -> None:
    before, now = earlier.settings(), config.settings()
    if changed := [f"{k} was {before[k]}, now {v}" for k, v in now.items() if before[k] != v]:
        raise NisError(
            f"--init-from needs a model of the same shape: {'; '.join(changed)}. "
            "Use that run's --preset and --config."
        )


def remapped(earlier: Model, vocabulary: Vocabulary) -> Params:
    """Rows follow their items and characters. A new one starts from the row that it shared."""
    params = copy.deepcopy(jax.device_get(earlier.params))
    rows = np.array([0, *earlier.vocabulary.rows(vocabulary.item_ids)])
    params["item_table"] = params["item_table"][rows]

    places = np.array([earlier.vocabulary.alphabet.find(c) for c in vocabulary.alphabet], int)
    rows = np.arange(text.CHARACTER_ROWS)
    rows[text.FIRST_CHARACTER :][: len(places)] = np.where(
        places < 0, text.RARE, places + text.FIRST_CHARACTER
    )
    if embedding := params["network"].get("encoder", {}).get("embedding"):
        embedding["character"] = embedding["character"][rows]
    return params
