"""Training batches as plain arrays, made ahead of the device on other threads."""

import functools
import itertools
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np
from jaxtyping import Float, Int

from nis_jax.core import hashing
from nis_jax.core.catalog import UNKNOWN_INTENT
from nis_jax.core.lists import Blocks, Lists
from nis_jax.dataset.schedule import BUNDLE_HAS_RELEVANT, BUNDLE_KEY, Reader, Schedule
from nis_jax.features.inputs import SHARED_ROW, AnyArray, Inputs, Items, spread
from nis_jax.features.schema import Level
from nis_jax.features.vocabulary import ItemTable

T = TypeVar("T")

LISTS_AT_ONCE = 2**14
WITHOUT_RELEVANT = 2
"""The candidates kept of a list, if neither it nor its bundle has a relevant one."""
SIGNAL_DROPOUT = 0.1
"""Each feature that a caller may not have is hidden from this share of lists."""


class Batch(NamedTuple):
    """Whole lists. Candidates are indices: their text is already on the device."""

    prefix: Int[AnyArray, "*lists characters"]
    candidates: Int[AnyArray, "*lists candidates"]
    item_row: Int[AnyArray, "*lists candidates"]
    request: Float[AnyArray, "*lists columns"]
    pair: Float[AnyArray, "*lists candidates columns"]
    label: Float[AnyArray, "*lists candidates"]
    pair_weight: Float[AnyArray, "*lists candidates"]
    intent: Int[AnyArray, "*lists"]
    weight: Float[AnyArray, "*lists"]  # 0 for a slot that holds no list.

    def inputs(self, items: Items) -> Inputs:
        return Inputs(self.prefix, self.candidates, self.item_row, self.request, self.pair, items)


@dataclass(frozen=True)
class Batcher:
    table: ItemTable
    candidates: int
    item_dropout: float = 0.0
    seed: int = 0

    def batch(self, lists: Lists, epoch: int, cells: Int[np.ndarray, " lists"], size: int) -> Batch:
        """`size` slots, with each list in its cell. Randomness is keyed by the list."""
        key = hashing.key(self.seed, epoch, lists.session, lists.turn).astype(np.int64)
        # The lists of a bundle keep the same candidates, so that they still share them.
        has_relevant = lists.request_features.get(BUNDLE_HAS_RELEVANT, True)
        most = np.where(has_relevant, self.candidates, min(self.candidates, WITHOUT_RELEVANT))
        lists, pair_weight = sampled(lists, most, lists.request_features.get(BUNDLE_KEY, key))
        lists = self._with_signals_hidden(lists, key)
        flat = cells[lists.owner] * self.candidates + lists.position

        def by_list(values: np.ndarray, blank: int) -> np.ndarray:
            return spread(values, cells, (size,), blank)

        def by_pair(values: np.ndarray) -> np.ndarray:
            return spread(values, flat, (size, self.candidates))

        list_of_slot = by_list(np.arange(len(lists)), len(lists))
        inputs = self.table.inputs(lists, list_of_slot, flat, self.candidates)
        dropped = hashing.uniform(key[lists.owner] + lists.item) < self.item_dropout
        return Batch(
            prefix=inputs.prefix,
            candidates=inputs.candidates,
            item_row=np.where(by_pair(dropped), SHARED_ROW, inputs.item_row),
            request=inputs.request,
            pair=inputs.pair,
            label=by_pair(lists.label * lists.label_share(slice(None))),
            pair_weight=by_pair(pair_weight),
            intent=by_list(lists.intent, UNKNOWN_INTENT),
            weight=by_list((lists.length > 0) * lists.weight, 0),
        )

    def _with_signals_hidden(self, lists: Lists, key: Int[np.ndarray, " lists"]) -> Lists:
        for number, feature in enumerate(self.table.schema):
            is_request = feature.level == Level.REQUEST
            stored = lists.request_features if is_request else lists.pair_features
            if feature.is_optional and feature.name in stored:
                # What retrieval knows goes together: `rank` has none of it.
                group = number if feature.is_own else -1
                hidden = hashing.uniform(group + 1, key) < SIGNAL_DROPOUT
                values = stored[feature.name].copy()
                values[hidden if is_request else hidden[lists.owner]] = np.nan
                lists = lists.with_features(**{feature.level.value: {feature.name: values}})
        return lists


def sampled(
    lists: Lists, most: Int[np.ndarray, " lists"] | int, key: Int[np.ndarray, " lists"]
) -> tuple[Lists, Float[np.ndarray, " pairs"]]:
    """Cuts long lists down. Each kept pair is weighted by the pairs of its label that it
    stands for, so the expected loss, and with it the scores' calibration, is unchanged."""
    if (lists.length <= most).all():
        return lists, np.ones(len(lists.item), np.float32)
    owner, relevant = lists.owner, lists.count(lists.label)
    others = lists.length - relevant
    relevant_kept = np.minimum(relevant, np.maximum(most // 2, most - others))
    others_kept = np.minimum(others, most - relevant_kept)
    order = np.argsort(2 * owner + ~lists.label + hashing.uniform(key[owner], lists.item))
    place = np.empty_like(order)
    place[order] = lists.position
    place -= np.where(lists.label, 0, relevant[owner])
    kept = np.where(lists.label, relevant_kept[owner], others_kept[owner])
    keep = place < kept
    stands_for = np.where(lists.label, relevant[owner], others[owner])[keep] / kept[keep]
    return lists.keep_pairs(keep), stands_for.astype(np.float32)


def batches(
    blocks: Blocks, schedule: Schedule, batcher: Batcher, slots: range, steps: range
) -> Iterator[Batch]:
    """This host's `slots` of the global batch, for each of `steps`."""
    reader = Reader(blocks, schedule, slots)
    at_once = max(1, LISTS_AT_ONCE // len(slots))

    def read() -> Iterator[tuple[Lists, int, np.ndarray, int]]:
        step = steps.start
        while step < steps.stop:
            epoch, start = divmod(step, schedule.steps_per_epoch)
            count = min(at_once, schedule.steps_per_epoch - start, steps.stop - step)
            lists, cells = reader.read(epoch, range(start, start + count))
            yield lists, epoch, cells, count * len(slots)
            step += count

    for whole in _ahead(itertools.starmap(batcher.batch, _ahead(read()))):
        for first in range(0, len(whole.weight), len(slots)):
            yield Batch._make(array[first : first + len(slots)] for array in whole)


def _ahead(items: Iterator[T]) -> Iterator[T]:
    """Another thread makes each item while the one before is in use."""
    with ThreadPoolExecutor(1) as pool:
        make = functools.partial(next, items, None)
        coming = pool.submit(make)
        while (ready := coming.result()) is not None:
            coming = pool.submit(make)
            yield ready
