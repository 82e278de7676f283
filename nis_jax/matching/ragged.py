"""Rows of different lengths, held as one flat array and the offsets at which they begin."""

import numpy as np
from jaxtyping import Bool, Int

Numbers = Int[np.ndarray, " n"]


def offsets_of(sizes: Numbers) -> Numbers:
    offsets = np.zeros(len(sizes) + 1, np.int32)
    np.cumsum(sizes, out=offsets[1:])
    return offsets


def ranges(starts: Numbers, sizes: Numbers) -> Numbers:
    """
    >>> ranges(np.array([10, 3]), np.array([2, 3])).tolist()
    [10, 11, 3, 4, 5]
    """
    flat = (starts - sizes.cumsum() + sizes).repeat(sizes)
    flat += np.arange(len(flat))
    return flat


def union(starts: Numbers, ends: Numbers) -> Numbers:
    """The numbers that are in any of the ranges, in order. No range is empty.

    >>> union(np.array([7, 1, 2]), np.array([8, 5, 3])).tolist()
    [1, 2, 3, 4, 7]
    """
    starts, ends = np.sort(starts), np.sort(ends)
    np.maximum(starts[1:], ends[:-1], out=starts[1:])
    return ranges(starts, ends - starts)


def members(offsets: Numbers, rows: Numbers) -> tuple[Numbers, Numbers]:
    """Where the members of `rows` are in the flat array, and how many each row has."""
    starts = offsets.take(rows)
    sizes = offsets.take(rows + 1) - starts
    return ranges(starts, sizes), sizes


def members_and_sources(offsets: Numbers, rows: Numbers) -> tuple[Numbers, Numbers]:
    """As `members`, but with each member's place in `rows`. There are rows, and none is empty.

    >>> [each.tolist() for each in members_and_sources(np.array([0, 2, 5]), np.array([1, 0]))]
    [[2, 3, 4, 0, 1], [0, 0, 0, 1, 1]]
    """
    rows = rows.astype(np.intp)
    stops = offsets[1:].take(rows)
    ends = (stops - offsets.take(rows)).cumsum()
    source = np.zeros(ends[-1], np.intp)
    source[ends[:-1]] = 1
    source = source.cumsum()  # This is quicker than `repeat`.
    flat = (stops - ends).take(source)
    flat += np.arange(len(flat))
    return flat, source


def owners(sizes: Numbers) -> Numbers:
    """The row of each member."""
    return np.arange(len(sizes), dtype=np.int32).repeat(sizes)


def grouped(rows: Numbers, values: Numbers, count: int) -> tuple[Numbers, Numbers]:
    """The offsets of `count` rows, and the `values` of each in ascending order."""
    pairs = rows.astype(np.int64)
    pairs <<= 32
    pairs |= values
    pairs.sort()
    return offsets_of(np.bincount(rows, minlength=count)), pairs.astype(np.int32)


def is_first(ordered: Numbers) -> Bool[np.ndarray, " n"]:
    """Whether each value differs from the one before."""
    differs = np.empty(len(ordered), bool)
    differs[:1] = True
    np.not_equal(ordered[1:], ordered[:-1], out=differs[1:])
    return differs


def distinct(values: Numbers) -> Numbers:
    """As `np.unique`, which is several times slower."""
    ordered = np.sort(values.astype(np.int32, copy=False))
    return ordered[is_first(ordered)]


def smallest(sizes: Numbers, most: int) -> Numbers | slice:
    """Picks the smallest rows that together have at most `most` members."""
    if sizes.sum() <= most:
        return slice(None)
    order = sizes.argsort(kind="stable")
    return order[sizes[order].cumsum() <= most]
