"""Scores many lists on this host's devices, for validation and evaluation."""

import jax
import numpy as np
from jaxtyping import Float

from nis_jax.core.lists import Lists
from nis_jax.features.inputs import Inputs, Items, pad_rows
from nis_jax.features.vocabulary import ItemTable
from nis_jax.model.config import ModelConfig
from nis_jax.model.scorer import Params, jitted_score
from nis_jax.model.speed.buckets import with_buckets
from nis_jax.runtime import devices

WIDEST_ROW = 32
SAMPLE_ROWS = 4096


def lists_at_once(config: ModelConfig) -> int:
    """On each device: few enough for their arrays to fit a CPU's cache, or a card's memory."""
    if devices.is_accelerated():
        return 4096 if config.width * config.layers <= 128 else 512
    return 128 if config.layers == 1 else 16


class ListScorer:
    """One compiled shape, fitted to the first lists that it is given.

    Pairs are scored independently, so a list too long for one row of that shape takes several.
    """

    def __init__(self, config: ModelConfig, table: ItemTable, on_devices: Items) -> None:
        self._config, self._table, self._on_devices = config, table, on_devices
        self._rows_per_device = lists_at_once(config)
        self._row_width = 0
        self._score = devices.on_local_devices(
            lambda params, inputs: jitted_score(params, inputs, config=self._config)
        )

    def __call__(
        self, replicated_params: Params, lists: Lists
    ) -> tuple[Float[np.ndarray, " pairs"], Float[np.ndarray, " lists"]]:
        """Relevance logits and podcast logits. A list without candidates is not computed."""
        if not len(lists):
            return np.zeros(0, np.float32), np.zeros(0, np.float32)
        width = self._row_width = self._row_width or int(np.clip(lists.length.max(), 1, WIDEST_ROW))
        rows = np.maximum(-(-lists.length // width), 1)
        first_row = np.cumsum(rows) - rows
        cells = first_row[lists.owner] * width + lists.position
        size = self._rows_per_device * jax.local_device_count()
        list_of_row = np.repeat(np.arange(len(lists)), rows)
        padded = pad_rows(list_of_row, -(-len(list_of_row) // size) * size, len(lists))
        *arrays, items = self._table.inputs(lists, padded, cells, width)
        if not self._config.buckets:
            sampled = min(len(list_of_row), SAMPLE_ROWS)
            sample = Inputs._make([*(array[:sampled] for array in arrays), items])
            self._config = with_buckets(self._config, sample, self._rows_per_device)

        results = []
        for start in range(0, len(padded), size):
            part = devices.shard([array[start : start + size] for array in arrays])
            results.append(self._score(replicated_params, Inputs._make([*part, self._on_devices])))
        relevance, podcast = (
            np.concatenate(part, axis=None) for part in zip(*results, strict=True)
        )
        return relevance[cells], podcast[first_row]
