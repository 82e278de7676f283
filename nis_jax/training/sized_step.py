"""The training step on all devices, with its passes and buckets sized to them and to the data."""

import functools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from nis_jax.dataset.batches import Batch
from nis_jax.features.inputs import Items, pad_rows
from nis_jax.model.speed.bucket_sizes import tokens_per_list, with_buckets
from nis_jax.model.speed.passes import lists_for_the_cache, lists_that_fit
from nis_jax.runtime import devices, hosts
from nis_jax.training.config import Config
from nis_jax.training.step import Outcome, State, train_step

NO_REQUESTS = (False, False)


class SizedStep:
    """`sample` has lists that follow each other as a batch's do. `state` is only looked at."""

    def __init__(
        self, config: Config, sample: Batch, items: Items, state: State, on_devices: Items
    ) -> None:
        self._on_devices, inputs = on_devices, sample.inputs(items)
        lists = math.ceil(config.training.batch_size / jax.device_count())

        @functools.cache
        def in_passes_of(most: int) -> tuple[Any, int]:
            passes = math.ceil(lists / most)
            slots = math.ceil(lists / passes)
            sized = replace(config, model=with_buckets(config.model, inputs, slots))
            step = functools.partial(train_step, config=sized, passes=passes)
            return devices.on_all_devices(step), passes * slots

        def compiled(most: int) -> Any:
            step, slots = in_passes_of(most)
            blank = Batch._make(pad_rows(x[:0], slots * jax.local_device_count()) for x in sample)
            return step.lower(state, *self._arguments(blank, NO_REQUESTS)).compile()

        most = lists
        if not devices.is_accelerated():
            tokens = tokens_per_list(config.model, inputs)
            most = min(most, lists_for_the_cache(tokens, config.model))
        limit = hosts.least(devices.memory_limit())  # All hosts must compile the same programs.
        self._step, self.lists_per_device = in_passes_of(lists_that_fit(most, compiled, limit))

    def __call__(
        self, state: State, batch: Batch, requests: Sequence[bool] = NO_REQUESTS
    ) -> tuple[State, Outcome]:
        result: tuple[State, Outcome] = self._step(state, *self._arguments(batch, requests))
        return result

    def _arguments(self, batch: Batch, requests: Sequence[bool]) -> tuple[Items, Batch, np.ndarray]:
        asked = np.tile(np.array(requests, np.int32), (jax.local_device_count(), 1))
        return self._on_devices, devices.shard(batch), asked
