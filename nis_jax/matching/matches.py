"""What a search of the index returns."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Float32, Int, Int8, Int32

from nis_jax.matching import ragged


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

    def read_only(self) -> "Matches":
        for column in self:
            column.setflags(write=False)
        return self


class Found(NamedTuple):
    """The matches of one kind, in any order and with repeats."""

    item: Int[np.ndarray, " n"]
    likelihood: Float[np.ndarray, " n"]
    match: Int[np.ndarray, " n"]
    other_name: Int[np.ndarray, " n"]

    @classmethod
    def alike(
        cls,
        item: Int[np.ndarray, " n"],
        likelihood: Float[np.ndarray, " n"],
        match: Match,
        other_name: Match,
    ) -> "Found":
        labels = (np.full(len(item), label.value, np.int8) for label in (match, other_name))
        return cls(item, likelihood, *labels)

    @classmethod
    def joined(cls, several: list["Found"]) -> "Found":
        if len(several) == 1:
            return several[0]
        return cls(*map(np.concatenate, zip(*several or [_NOTHING], strict=True)))


_NOTHING = Found.alike(np.empty(0, np.int32), np.empty(0), Match.CLEAN, Match.ALIAS)


def best_of(found: Found) -> Matches:
    """Each item's likeliest match.

    One sort does it. A match is packed in 64 bits: its item, and then its likelihood (a positive
    float sorts as its bits do), whose last byte gives way to the two labels. The lower half is
    inverted, so that the best comes first.
    """
    likelihood = found.likelihood.astype(np.float32, copy=False).view(np.int32) & ~0xFF
    halves = np.empty((len(found.item), 2), "<i4")
    halves[:, 0] = ~(likelihood | (found.match * 16 | 15 - found.other_name))
    halves[:, 1] = found.item
    packed = halves.view("<i8").ravel()
    packed.sort()
    best = packed.take(ragged.is_first(packed >> 32).nonzero()[0])
    lower = ~best.astype(np.int32)
    labels = lower.astype(np.int8)
    item = (best >> 32).astype(np.int32)
    matches = Matches(item, (lower & ~0xFF).view(np.float32), labels >> 4, 15 - (labels & 15))
    return matches.read_only()
