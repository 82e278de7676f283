"""Scores many lists on this host's devices, for validation and evaluation."""

import functools
from typing import Any

import jax
import numpy as np
from jaxtyping import Float

from nis_jax.core import bundles
from nis_jax.core.catalog import NO_ITEM
from nis_jax.core.lists import Lists
from nis_jax.features.inputs import Inputs, Items, pad_rows
from nis_jax.features.vocabulary import ItemTable
from nis_jax.model.config import ModelConfig
from nis_jax.model.scorer import Params, jitted_score
from nis_jax.model.speed import passes
from nis_jax.model.speed.bucket_sizes import tokens_per_list, with_buckets
from nis_jax.runtime import devices

WIDEST_ROW = 32
SAMPLE_ROWS = MOST_ROWS = 4096
MOST_ROWS_ON_A_CPU = 256


class ListScorer:
    """One compiled shape, fitted to the first lists that it is given.

    Pairs are scored independently, so a list too long for one row of that shape takes several.
    """

    def __init__(self, config: ModelConfig, table: ItemTable, on_devices: Items) -> None:
        self._config, self._table, self._on_devices = config, table, on_devices
        self._row_width = self._rows_per_device = 0
        self._score: Any = None

    def __call__(
        self, replicated_params: Params, lists: Lists
    ) -> tuple[Float[np.ndarray, " pairs"], Float[np.ndarray, " lists"]]:
        """Relevance logits and podcast logits."""
        if not len(lists):
            return np.zeros(0, np.float32), np.zeros(0, np.float32)
        width = self._row_width = self._row_width or int(np.clip(lists.length.max(), 1, WIDEST_ROW))
        order, _ = bundles.evenly_bundled(lists, bundles.LARGEST, np.random.default_rng(0))
        rows = np.maximum(-(-lists.length[order] // width), 1)
        first_row = np.empty(len(lists), np.int64)
        first_row[order] = np.cumsum(rows) - rows
        cells = first_row[lists.owner] * width + lists.position
        list_of_row = np.repeat(order, rows)
        inputs = self._table.inputs(lists, list_of_row, cells, width)
        if self._score is None:
            self._fit(replicated_params, _rows(inputs, 0, min(len(list_of_row), SAMPLE_ROWS)))

        size = self._rows_per_device * jax.local_device_count()
        results = [
            self._score(replicated_params, self._sharded(_rows(inputs, start, size)))
            for start in range(0, len(list_of_row), size)
        ]
        relevance, podcast = (
            np.concatenate(part, axis=None) for part in zip(*results, strict=True)
        )
        return relevance[cells], podcast[first_row]

    def _fit(self, replicated_params: Params, sample: Inputs) -> None:
        @functools.cache
        def scorer(rows: int) -> Any:
            config = with_buckets(self._config, sample, rows)
            return devices.on_local_devices(functools.partial(jitted_score, config=config))

        def compiled(rows: int) -> Any:
            inputs = self._sharded(_rows(sample, 0, rows * jax.local_device_count()))
            return scorer(rows).lower(replicated_params, inputs).compile()

        most = MOST_ROWS
        if not devices.is_accelerated():
            tokens = tokens_per_list(self._config, sample)
            most = min(passes.lists_for_the_cache(tokens, self._config), MOST_ROWS_ON_A_CPU)
        self._rows_per_device = passes.lists_that_fit(most, compiled, devices.memory_limit())
        self._score = scorer(self._rows_per_device)

    def _sharded(self, inputs: Inputs) -> Inputs:
        return Inputs._make([*devices.shard(inputs[:-1]), self._on_devices])


def _rows(inputs: Inputs, start: int, count: int) -> Inputs:
    """Rows past the end have no candidates."""
    part = Inputs._make([*(array[start : start + count] for array in inputs[:-1]), inputs.items])
    padded = Inputs._make([*(pad_rows(array, count) for array in part[:-1]), inputs.items])
    return padded._replace(candidates=pad_rows(part.candidates, count, NO_ITEM))
