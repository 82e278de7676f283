"""Starting from an earlier model's weights."""

import copy

import jax
import numpy as np

from nis_jax.core import text
from nis_jax.core.errors import NisError
from nis_jax.features.schema import Kind
from nis_jax.features.vocabulary import Vocabulary
from nis_jax.model.config import ModelConfig
from nis_jax.model.head_inputs import last_rows
from nis_jax.model.model import Model
from nis_jax.model.scorer import Params, init_params


def changes_of_shape(earlier: ModelConfig, config: ModelConfig) -> list[str]:
    """History and the user's own signals only add features, whose weights can start at zero."""
    before, now = earlier.settings(), config.settings()
    names = [name for name in now if name not in ("history", "signals")]
    return [f"{k} was {before[k]}, now {now[k]}" for k in names if before[k] != now[k]]


def check_same_shape(earlier: ModelConfig, config: ModelConfig) -> None:
    if changed := changes_of_shape(earlier, config):
        raise NisError(
            f"--init-from needs a model of the same shape: {'; '.join(changed)}. "
            "Use that run's --preset and --config."
        )


def remapped(earlier: Model, config: ModelConfig, vocabulary: Vocabulary) -> Params:
    """Rows follow their items, characters and features.

    A new item or character starts from the row that it shared, and a new feature from zero.
    """
    params = copy.deepcopy(jax.device_get(earlier.params))
    params["network"] = _with_features_moved(params["network"], earlier, config, vocabulary)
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


def _with_features_moved(
    network: Params, earlier: Model, config: ModelConfig, vocabulary: Vocabulary
) -> Params:
    """A layer that the earlier model did not have starts afresh."""
    before = last_rows(earlier.config.features, earlier.vocabulary.scales)
    now = last_rows(config.features, vocabulary.scales)
    if before == now:
        return network
    fresh = jax.device_get(init_params(jax.random.key(0), config, 1))["network"]
    moved = {name: network.get(name, layer) for name, layer in fresh.items()}
    for name in now.keys() & network.keys() & fresh.keys():
        kernel = network[name]["kernel"]
        first = len(kernel) - len(before[name])
        row_of = dict(zip(before[name], kernel[first:], strict=True))
        # A category that is new starts from the row that it shared.
        shared = {f: row for (f, part), row in row_of.items() if part == (Kind.CATEGORY, "other")}
        blank = np.zeros_like(kernel[0])
        rows = [row_of.get(row, shared.get(row[0], blank)) for row in now[name]]
        moved[name] = network[name] | {"kernel": np.vstack([kernel[:first], *rows])}
    return moved
