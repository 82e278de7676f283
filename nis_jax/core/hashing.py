"""Randomness as a function of its keys, so that it does not depend on order, device or host."""

import hashlib

import numpy as np
from jaxtyping import Float, UInt64
from numpy.typing import ArrayLike


def uniform(*keys: ArrayLike) -> Float[np.ndarray, "..."]:
    """A number in [0, 1) for each combination of the broadcast integer keys."""
    return key(*keys) * 2.0**-53


def key(*keys: ArrayLike) -> UInt64[np.ndarray, "..."]:
    """The same as a whole number of 53 bits (SplitMix64)."""
    state = np.zeros(1, np.uint64)
    for each in keys:
        state = state + np.asarray(each).astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
        state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        state ^= state >> np.uint64(31)
    return state >> np.uint64(11)


def id_hash(name: str) -> int:
    """How lists hold a session's or a user's ID: the last 8 bytes of its MD5."""
    digest = hashlib.md5(name.encode(errors="replace"), usedforsecurity=False).digest()
    return int.from_bytes(digest[8:], "little")
