"""nis-jax's own training step and scorer, as the benchmarks call them."""

import itertools
from collections.abc import Callable
from dataclasses import replace

import jax
import numpy as np

from nis_jax.core.lists import Lists
from nis_jax.dataset.batches import Batch
from nis_jax.features.vocabulary import ItemTable
from nis_jax.model.scorer import Params
from nis_jax.model.speed.list_scorer import ListScorer
from nis_jax.runtime import devices
from nis_jax.training.config import Config
from nis_jax.training.sized_step import SizedStep
from nis_jax.training.step import init_state


class Ours:
    """On all of this host's devices, sized as training would size it for `sample`."""

    def __init__(self, config: Config, table: ItemTable, sample: Batch, lists: int) -> None:
        model = replace(config.model, features=table.schema, dtype=devices.compute_dtype())
        self._config = Config(model, replace(config.training, steps=10**6, batch_size=lists))
        self._table, self._sample, self._items = table, sample, devices.replicate(table.items)

    def trainer(self, *batches: Batch, params: Params | None = None) -> Callable[[], float]:
        """Each call is one update, on the next of `batches` in turn, and gives its loss."""
        state = init_state(self._config, self._table.vocabulary.item_rows)
        state = devices.replicate(state._replace(params=params or state.params))
        step = SizedStep(self._config, self._sample, self._table.items, state, self._items)
        each = itertools.cycle(batches)

        def run() -> float:
            nonlocal state
            state, outcome = step(state, next(each))
            return float(sum(devices.first_replica(outcome.losses)))

        return run

    def scorer(self, lists: Lists, params: Params) -> Callable[[], tuple[np.ndarray, np.ndarray]]:
        """As evaluation scores them, from lists that are not yet arrays."""
        scorer = ListScorer(self._config.model, self._table, self._items)
        params = devices.replicate(jax.device_get(params))
        return lambda: scorer(params, lists)
