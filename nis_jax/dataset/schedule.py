"""Which lists are in which batch: a function of the seed and the step, and of nothing else.

An epoch shuffles the blocks, and the bundles of lists inside each. The result is cut into a column
for each few slots of the global batch, and a column is read in several lanes, which take turns. So
training mixes lists from many blocks, and a host that fills some of the slots reads only those
columns' blocks.
"""

import itertools
import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from jaxtyping import Int

from nis_jax.core import bundles, hashing
from nis_jax.core.lists import Blocks, Lists, changes

MOST_LANES = 64
FEWEST_BUNDLES = 8
"""In a batch, so that no prefix decides a step."""
LOADING_THREADS = 4
EMPTY = -1

BUNDLE_KEY, BUNDLE_HAS_RELEVANT = "(bundle key)", "(bundle has relevant)"
"""Lists that have been through `Schedule.shuffled` carry these among their request's features."""


@dataclass(frozen=True)
class Schedule:
    block_sizes: Sequence[int]
    batch_size: int
    seed: int
    bundle: int = bundles.LARGEST

    @property
    def steps_per_epoch(self) -> int:
        return math.ceil(sum(self.block_sizes) / self.batch_size)

    def locate(
        self, epoch: int, steps: Int[np.ndarray, " steps"], slots: Int[np.ndarray, " slots"]
    ) -> tuple[Int[np.ndarray, "steps slots"], Int[np.ndarray, "steps slots"]]:
        """The block, or EMPTY, and the place in it once shuffled. `steps` are the epoch's own."""
        total, batch = sum(self.block_sizes), self.batch_size
        widest = max(bundles.RUN, math.ceil(batch / MOST_LANES))
        first_slot = slots // widest * widest
        end_slot = np.minimum(first_slot + widest, batch)
        run = self._runs(lanes=MOST_LANES // math.ceil(batch / widest))[steps, None]
        place = total * first_slot // batch + run * (end_slot - first_slot) + slots - first_slot
        filled = (place < total * end_slot // batch) & (slots < batch)

        order = np.random.default_rng([self.seed, epoch]).permutation(len(self.block_sizes))
        sizes = np.asarray(self.block_sizes)[order]
        starts = np.cumsum(sizes) - sizes
        found = np.searchsorted(starts, place, side="right") - 1
        return np.where(filled, order[found], EMPTY), place - starts[found]

    def shuffled(self, lists: Lists, epoch: int, block: int) -> Lists:
        rng = np.random.default_rng([self.seed, epoch, block + 1])
        largest = min(self.bundle, max(self.batch_size // FEWEST_BUNDLES, 1))
        order, bundle = bundles.evenly_bundled(lists, largest, rng)
        relevant = np.bincount(bundle, lists.count(lists.label)[order])
        key = hashing.key(self.seed, epoch, block, bundle)
        features = {BUNDLE_KEY: key, BUNDLE_HAS_RELEVANT: relevant[bundle] > 0}
        return lists.take(order).with_features(request=features)

    def sample(self, blocks: Blocks, lists: int = 4096) -> Lists:
        """About that many lists as batches will have them, from up to eight of the blocks."""
        ends = np.cumsum(blocks.sizes)
        places = ends.searchsorted((np.arange(8) + 0.5) * ends[-1] / 8).tolist()
        parts = []
        for block in sorted(set(places)):
            whole = self.shuffled(blocks.block(block), 0, block)
            parts.append(whole.span(0, min(len(whole), places.count(block) * lists // 8)))
        return Lists.concatenate(parts)

    def _runs(self, lanes: int) -> Int[np.ndarray, " steps"]:
        """Which run of its column each step takes."""
        per_lane = math.ceil(self.steps_per_epoch / lanes)
        return np.argsort(np.arange(self.steps_per_epoch) % per_lane, kind="stable")


class Reader:
    """Reads the lists for some slots. It holds only the blocks that the last call needed."""

    def __init__(self, blocks: Blocks, schedule: Schedule, slots: range) -> None:
        self._blocks, self._schedule, self._slots = blocks, schedule, np.array(slots)
        self._held: dict[tuple[int, int], Lists] = {}

    def read(self, epoch: int, steps: range) -> tuple[Lists, Int[np.ndarray, " lists"]]:
        """The lists, and for each its index into the flattened (step, slot) grid."""
        located = self._schedule.locate(epoch, np.array(steps), self._slots)
        block, place = (grid.ravel() for grid in located)
        cells = np.flatnonzero(block != EMPTY)
        if not len(cells):
            return Lists.concatenate([]), cells
        cells = cells[np.argsort(block[cells] << 32 | place[cells])]
        block, place = block[cells], place[cells]
        keys = [(epoch, index) for index in np.unique(block).tolist()]
        self._held = {key: self._held[key] for key in keys if key in self._held}
        missing = [key for key in keys if key not in self._held]
        with ThreadPoolExecutor(LOADING_THREADS) as pool:  # Lanes tend to run out together.
            self._held |= zip(missing, pool.map(self._load, missing), strict=True)
        runs = np.flatnonzero(changes(block, place - np.arange(len(place))))
        parts = [
            self._held[epoch, block[start]].span(place[start], place[stop - 1] + 1)
            for start, stop in itertools.pairwise([*runs, len(cells)])
        ]
        return Lists.concatenate(parts), cells

    def _load(self, key: tuple[int, int]) -> Lists:
        """It is shuffled now, while it is in the CPU's cache."""
        epoch, block = key
        return self._schedule.shuffled(self._blocks.block(block), epoch, block)
