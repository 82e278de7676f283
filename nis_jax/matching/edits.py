"""The keys of everything that is one edit away from what was typed.

A *key* is the first eight letters, a byte each, as one number. So keys sort as their letters do.
"""

import functools
import string
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, UInt64

from nis_jax.matching.ragged import Numbers

Keys = UInt64[np.ndarray, " n"]

KEY_LETTERS = 8
FEWEST_LETTERS = {1: 3, 2: 8}
"""For each number of typos."""
_LATIN_BYTES = (string.ascii_lowercase + string.digits).encode()
_ALL_BYTES = _LATIN_BYTES + bytes(range(128, 256))
_SIEVED_LENGTHS = (2, 4, 6)
_MIXER = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Sieve:
    """A hash table of how keys begin. One look in it rules out most edits, without a search."""

    is_present: Bool[np.ndarray, " slots"]

    @classmethod
    def of(cls, keys: Keys) -> Self:
        sieve = cls(np.zeros(2 ** (len(keys).bit_length() + 1), bool))
        for length in _SIEVED_LENGTHS:
            sieve.is_present[sieve._slots(keys >> np.uint64(_bits_after(length)))] = True
        return sieve

    def edits(self, key: bytes) -> tuple[Keys, Keys]:
        """The lowest and the highest key that begins with each edit that may be present."""
        head = key[: KEY_LETTERS + 1]
        alphabet = _LATIN_BYTES if key.isascii() else _ALL_BYTES
        recipes = _recipes(len(head), len(alphabet))
        source = np.frombuffer(head + alphabet + b"\0", np.uint8)
        lowest = source.take(recipes.letters).view("<u8").ravel()
        kept = self.is_present.take(self._slots(lowest >> recipes.unsieved_bits)).nonzero()[0]
        lowest = lowest.take(kept)
        return lowest, lowest | recipes.untyped.take(kept)

    def _slots(self, beginnings: Keys) -> Numbers:
        unused_bits = 65 - len(self.is_present).bit_length()
        return (beginnings * _MIXER >> np.uint64(unused_bits)).view(np.int64)


class _Recipes(NamedTuple):
    letters: Numbers
    """Of each edit, from its last byte on, as places in: the typed letters, the alphabet, 0."""
    untyped: Keys
    unsieved_bits: Keys


@functools.cache
def _recipes(length: int, alphabet: int) -> _Recipes:
    typed = list(range(length))
    edits = []
    for at in range(min(length, KEY_LETTERS)):
        before, after = typed[:at], typed[at + 1 :]
        edits.append([*before, *after])
        if after:  # Without its last letter, a prefix already covers any other letter there.
            edits.append([*before, after[0], at, *after[1:]])
            for letter in range(length, length + alphabet):
                edits += [[*before, letter, *after], [*before, letter, at, *after]]
    padding = [length + alphabet] * KEY_LETTERS
    sieved = [max(n for n in _SIEVED_LENGTHS if n <= len(edit)) for edit in edits]
    return _Recipes(
        np.array([(edit + padding)[:KEY_LETTERS][::-1] for edit in edits]),
        np.array([2 ** _bits_after(len(edit)) - 1 for edit in edits], np.uint64),
        np.array([_bits_after(letters) for letters in sieved], np.uint64),
    )


def _bits_after(letters: int) -> int:
    return 8 * max(KEY_LETTERS - letters, 0)
