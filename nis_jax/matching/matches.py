"""What a search of the index returns."""

from collections.abc import Iterable
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Float32, Int, Int8, Int32


class Match(IntEnum):
    CHOSEN = 1
    PARTIAL = 2
    TYPO = 3
    CLEAN = 4
    EXACT = 5
    ALIAS = 6
    SCRIPT = 7
    SPELLING = 8
    INITIALS = 9
    OTHER_COLUMN = 10


class Matches(NamedTuple):
    """Every item that matches, once each and in order. The arrays are read-only."""

    item: Int32[np.ndarray, " n"]
    likelihood: Float32[np.ndarray, " n"]
    """That someone who wants the item types this, relative to the start of its title."""
    match: Int8[np.ndarray, " n"]
    """From `PARTIAL` to `EXACT`."""
    other_name: Int8[np.ndarray, " n"]
    """From `ALIAS` to `OTHER_COLUMN`, or 0 for the letters of the title and creator themselves."""


class Found(NamedTuple):
    """The matches of one kind, in any order and with repeats."""

    item: Int[np.ndarray, " n"]
    likelihood: Float[np.ndarray, " n"]
    match: Int[np.ndarray, " n"]
    other_name: Int[np.ndarray, " n"]

    @classmethod
    def joined(cls, several: list["Found"]) -> "Found":
        return cls(*map(np.concatenate, zip(*several, strict=True)))


def best_of(found: Iterable[Found]) -> Matches:
    """Each item's likeliest match.

    One sort does it: a match is packed in 64 bits as its item, then its likelihood (a positive
    float sorts as its bits do), whose last byte gives way to the two labels.
    """
    packed = np.concatenate([np.empty(0, np.int64), *map(_packed, found)])
    packed.sort()
    item = (packed >> 32).astype(np.int32)
    is_best = np.ones(len(item), bool)
    is_best[:-1] = item[1:] != item[:-1]
    best = packed[is_best].astype(np.int32)
    labels = best.astype(np.int8)
    likelihood = (best & ~0xFF).view(np.float32)
    matches = Matches(item[is_best], likelihood, labels >> 4, 15 - (labels & 15))
    for column in matches:
        column.flags.writeable = False
    return matches


def _packed(found: Found) -> Int[np.ndarray, " n"]:
    likelihood = found.likelihood.astype(np.float32, copy=False).view(np.int32) & ~0xFF
    labels = found.match << 4 | 15 - found.other_name
    return found.item.astype(np.int64) << 32 | (likelihood | labels)
