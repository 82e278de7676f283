"""Which lists are in which batch: a function of the seed and the step, and of nothing else.

An epoch shuffles the blocks, and the lists inside each. The result is cut into lanes, and each
lane feeds a fixed few slots of the global batch. So a batch mixes lists from many blocks, and a
host that fills some of the slots reads only those lanes' blocks, one after another.
"""

import itertools
import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from jaxtyping import Int

from nis_jax.core.lists import Blocks, Lists, changes

MOST_LANES = 64
LOADING_THREADS = 4
EMPTY = -1


@dataclass(frozen=True)
class Schedule:
    block_sizes: Sequence[int]
    batch_size: int
    seed: int

    @property
    def lanes(self) -> int:
        return math.gcd(self.batch_size, MOST_LANES)

    @property
    def steps_per_epoch(self) -> int:
        return math.ceil(sum(self.block_sizes) / self.batch_size)

    def locate(
        self, epoch: int, steps: Int[np.ndarray, " steps"], slots: Int[np.ndarray, " slots"]
    ) -> tuple[Int[np.ndarray, "steps slots"], Int[np.ndarray, "steps slots"]]:
        """The block, or EMPTY, and the place in it once shuffled. `steps` are the epoch's own."""
        total, per_lane = sum(self.block_sizes), self.batch_size // self.lanes
        lane = slots // per_lane
        place = lane * total // self.lanes + steps[:, None] * per_lane + slots % per_lane
        filled = (place < (lane + 1) * total // self.lanes) & (slots < self.batch_size)
        order = np.random.default_rng([self.seed, epoch]).permutation(len(self.block_sizes))
        sizes = np.asarray(self.block_sizes)[order]
        starts = np.cumsum(sizes) - sizes
        found = np.searchsorted(starts, place, side="right") - 1
        return np.where(filled, order[found], EMPTY), place - starts[found]

    def shuffle(self, epoch: int, block: int) -> Int[np.ndarray, " lists"]:
        rng = np.random.default_rng([self.seed, epoch, block + 1])
        return rng.permutation(self.block_sizes[block])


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
        return self._blocks.block(block).take(self._schedule.shuffle(epoch, block))
