"""Bundles: a few lists with one prefix, side by side, so that their pairs are read once."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Int

from nis_jax.core import hashing
from nis_jax.core.lists import Lists, changes, latest

LARGEST = 16
RUN = 64
"""Any run of this many bundled lists is about as much work as any other."""
GOLDEN_RATIO = (5**0.5 - 1) / 2


def prefix_numbers(prefixes: Sequence[str] | np.ndarray) -> Int[np.ndarray, " lists"]:
    """Equal for equal prefixes."""
    number_of: dict[str, int] = {}
    return np.array([number_of.setdefault(each, len(number_of)) for each in prefixes], np.int64)


def in_bundles(
    prefixes: np.ndarray, largest: int, rng: np.random.Generator
) -> tuple[Int[np.ndarray, " lists"], Int[np.ndarray, " lists"]]:
    """An order with the lists of each bundle together, and the bundle of each list in it."""
    shuffled = rng.permutation(len(prefixes))
    number = prefix_numbers(prefixes)[shuffled]
    by_prefix = np.argsort(number, kind="stable")
    place = np.arange(len(number)) - latest(changes(number[by_prefix]))
    return shuffled[by_prefix], np.cumsum(place % largest == 0) - 1


def evenly_bundled(
    lists: Lists, largest: int, rng: np.random.Generator
) -> tuple[Int[np.ndarray, " lists"], Int[np.ndarray, " lists"]]:
    """As `in_bundles`, with bundles of each size and length spread evenly through the order.

    One compiled shape has to hold every batch. In a random order, some would be all single lists.
    """
    order, bundle = in_bundles(lists.prefix, largest, rng)
    size, first = np.bincount(bundle), order[changes(bundle)]
    has_relevant = lists.count(lists.label)[first] > 0
    by_work = np.lexsort((rng.random(len(size)), lists.length[first], has_relevant, size))
    # Steps of the golden ratio round a circle never bunch up.
    turn = np.empty(len(size))
    turn[by_work] = (rng.random() + GOLDEN_RATIO * np.arange(len(size))) % 1
    spread = np.argsort(turn[bundle], kind="stable")
    return order[spread], bundle[spread]


def in_random_order(lists: Lists, chosen: Int[np.ndarray, " chosen"]) -> Int[np.ndarray, " chosen"]:
    """As a split is stored: lists with one prefix must be in one block, to meet in a batch."""
    order, bundle = in_bundles(lists.prefix[chosen], LARGEST, np.random.default_rng(0))
    return chosen[order[np.argsort(hashing.uniform(bundle), kind="stable")]]
