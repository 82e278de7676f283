"""nis-jax's own training step and scorer, as the benchmarks call them."""

import functools
import itertools
from collections.abc import Callable
from dataclasses import replace

import jax
import numpy as np

from nis_jax.dataset.batches import Batch
from nis_jax.features.vocabulary import ItemTable
from nis_jax.model.scorer import Params, Scores, jitted_score
from nis_jax.model.speed.buckets import with_buckets
from nis_jax.runtime import devices
from nis_jax.training.config import Config
from nis_jax.training.step import in_passes, init_state, train_step


class Ours:
    """On all of this host's devices, with the buckets that training would fit to `sample`."""

    def __init__(self, config: Config, table: ItemTable, sample: Batch, lists: int) -> None:
        model = replace(config.model, features=table.schema, dtype=devices.compute_dtype())
        self._passes, slots = in_passes(lists // jax.local_device_count(), model)
        model = with_buckets(model, sample.inputs(table.items), slots)
        self.config = Config(model, replace(config.training, steps=10**6))
        self._items, self._rows = devices.replicate(table.items), table.vocabulary.item_rows

    def trainer(self, *batches: Batch, params: Params | None = None) -> Callable[[], float]:
        """Each call is one update, on the next of `batches` in turn, and gives its loss."""
        step = devices.on_all_devices(
            functools.partial(train_step, config=self.config, passes=self._passes)
        )
        state = init_state(self.config, self._rows)
        state = devices.replicate(state._replace(params=params or state.params))
        requests = np.zeros((jax.local_device_count(), 2), np.int32)
        arguments = itertools.cycle([devices.placed((batch, requests)) for batch in batches])

        def run() -> float:
            nonlocal state
            state, outcome = step(state, self._items, *next(arguments))
            return float(sum(devices.first_replica(outcome.losses)))

        return run

    def scorer(self, batch: Batch, params: Params) -> Callable[[], list[Scores]]:
        """A few lists at a time, as evaluation scores them."""
        score = devices.on_local_devices(functools.partial(jitted_score, config=self.config.model))
        split = (np.split(array, self._passes) for array in batch)
        parts = [
            devices.placed(Batch(*part)).inputs(self._items) for part in zip(*split, strict=True)
        ]
        params = devices.replicate(params)
        return lambda: jax.block_until_ready([score(params, part) for part in parts])
