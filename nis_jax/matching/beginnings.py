"""Finds the places in a text where some typed letters begin, exactly or with typos.

The places are sorted by a key made of their first eight letters, so those that begin alike are one
range. A typo is found by looking up the keys of every edit at once.
"""

import bisect
import functools
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, UInt, UInt8, UInt16, UInt64
from rapidfuzz import process
from rapidfuzz.distance import OSA

from nis_jax.matching import ragged
from nis_jax.matching.edits import KEY_LETTERS, Sieve
from nis_jax.matching.ragged import Numbers

Letters = UInt16[np.ndarray, " letters"]

SEPARATOR = "\0\0"
"""Between two names, so that one edit cannot join them."""
_NO_ROWS = np.empty(0, np.intp)


def encoded(text: str) -> Letters:
    """A number for each character. Those past 16 bits share the surrogates and the private area."""
    codes = np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32)
    if not text.isascii():
        codes = np.where(codes > 0xFFFF, 0xD800 + codes % 0x2000, codes)
    return codes.astype(np.uint16)


def _key_bytes(letters: Letters) -> UInt8[np.ndarray, " letters"]:
    """Other scripts share the upper 128 bytes, so their matches have to be checked."""
    return letters.astype(np.uint8) | (letters > 127).view(np.uint8) << 7


def _key_of(typed: str) -> bytes:
    return typed.encode() if typed.isascii() else _key_bytes(encoded(typed)).tobytes()


def _is_its_key(typed: str) -> bool:
    return len(typed) <= KEY_LETTERS and typed.isascii()


def _keys(letters: Letters, start: Numbers) -> UInt64[np.ndarray, " n"]:
    padded = np.concatenate([_key_bytes(letters), np.zeros(KEY_LETTERS, np.uint8)])
    key_at_each_letter = np.ndarray(len(letters), ">u8", padded, strides=(1,))
    return key_at_each_letter[start].astype(np.uint64)


class Edited(NamedTuple):
    """Rows that begin with the typed letters after one edit, which may be of several kinds."""

    row: Numbers
    dropped: Bool[np.ndarray, " n"]
    swapped: Bool[np.ndarray, " n"]
    wrong: Bool[np.ndarray, " n"]
    extra: Bool[np.ndarray, " n"]


@dataclass(frozen=True)
class Beginnings:
    letters: Letters
    sieve: Sieve
    key: UInt64[np.ndarray, " rows"]
    start: Numbers
    owner: Numbers
    """The word or name that each row is in."""

    @classmethod
    def of(cls, letters: Letters, start: Numbers, owner: Numbers) -> Self:
        key = _keys(letters, start)
        order = key.argsort()
        return cls(letters, Sieve.of(key), key[order], start[order].astype(np.int32), owner[order])

    def exactly(self, typed: str) -> Numbers:
        rows = self._with_key(typed)
        if not rows:
            return _NO_ROWS
        found = np.arange(rows.start, rows.stop)
        if _is_its_key(typed):
            return found
        return found[(self._window(found, len(typed)) == encoded(typed)[:, None]).all(axis=0)]

    def possible_starts(self, typed: str) -> list[int]:
        """The places in `typed` from which the rest has the key of some row."""
        if not len(self.key):
            return []
        places = np.arange(len(typed))
        lowest = _keys(encoded(typed), places)
        untyped_bits = (8 * np.maximum(KEY_LETTERS - 1 - places[::-1], 0)).astype(np.uint64)
        nearest = self.key.take(self.key.searchsorted(lowest), mode="clip")
        return ((nearest ^ lowest) >> untyped_bits == 0).nonzero()[0].tolist()

    def with_one_edit(self, typed: str, most: int) -> Edited | None:
        """Where there are over `most` rows, the edits that give the most are left out."""
        rows = self._near(typed, most)
        if not len(rows):
            return None
        if typed.isascii() and len(typed) < KEY_LETTERS:
            # The key holds all the letters that matter, so each row is known to match.
            window = self.key.take(rows).view(np.uint8).reshape(-1, KEY_LETTERS).T[::-1]
            letters = np.frombuffer(typed.encode(), np.uint8)
            return _edited(rows, window[: len(typed) + 1].copy(), letters)
        edited = _edited(rows, self._window(rows, len(typed) + 1), encoded(typed))
        kept = (edited.dropped | edited.extra | edited.swapped | edited.wrong).nonzero()[0]
        return Edited(*(column.take(kept) for column in edited)) if len(kept) else None

    def with_two_edits(self, typed: str) -> tuple[Numbers, Numbers]:
        """The rows, and how many of their letters matched. `typed` has eight letters or more."""
        letters = encoded(typed)
        wanted = np.bitwise_or.reduce(_letter_bits(letters[:4]))
        wanted |= np.bitwise_or.reduce(_letter_bits(letters[4:8])) << np.uint64(32)
        rows = (np.bitwise_count(self._absent_letters & wanted) <= 2).nonzero()[0]
        rows = self._with_letters_nearby(rows, letters[:10])
        rows = self._with_letters_nearby(rows, letters)
        width = len(typed) + 2
        names = [each.split("\0")[0] for each in _strings(self._window(rows, width).T)]
        lengths = np.arange(width, width - 5, -1)
        choices = [name[:length] for length in lengths.tolist() for name in names]
        edits = process.cdist(_strings(letters[None]), choices, scorer=OSA.distance, score_cutoff=2)
        is_near = edits.reshape(len(lengths), len(names)) <= 2
        length, place = is_near.nonzero()
        return rows[place], lengths[length]

    def _window(self, rows: Numbers, width: int) -> UInt16[np.ndarray, "width rows"]:
        return self.letters.take(self.start.take(rows) + np.arange(width)[:, None], mode="clip")

    def _with_key(self, typed: str) -> range:
        key = _key_of(typed[:KEY_LETTERS])
        lowest = int.from_bytes(key.ljust(KEY_LETTERS, b"\0"))
        highest = int.from_bytes(key.ljust(KEY_LETTERS, b"\xff"))
        keys = self.key.data  # For one value, this is quicker than NumPy's search.
        first = bisect.bisect_left(keys, lowest)
        return range(first, bisect.bisect_right(keys, highest, first))

    def _near(self, typed: str, most: int) -> Numbers:
        """Rows whose key is that of some edit, but not those known to need no edit."""
        lowest, highest = self.sieve.edits(_key_of(typed))
        if not len(lowest):
            return _NO_ROWS
        first = self.key.searchsorted(lowest)
        present = (self.key.take(first, mode="clip") <= highest).nonzero()[0]
        first, end = first.take(present), self.key.searchsorted(highest.take(present), "right")
        if _is_its_key(typed) and (clean := self._with_key(typed)):
            first = np.concatenate([first, np.maximum(first, clean.stop)])
            end = np.concatenate([np.minimum(end, clean.start), end])
        present = (end > first).nonzero()[0]
        if not len(present):
            return _NO_ROWS
        first, end = first.take(present), end.take(present)
        rarest = ragged.smallest(end - first, most)
        return ragged.union(first[rarest], end[rarest])

    @functools.cached_property
    def _absent_letters(self) -> UInt64[np.ndarray, " rows"]:
        """Bits for the letters that are not among the first six, and not among the next from 3."""
        present = np.zeros(len(self.start), np.uint64)
        for place in range(10):
            bits = _letter_bits(self.letters.take(self.start + place, mode="clip"))
            if place < 6:
                present |= bits
            if place >= 2:
                present |= bits << np.uint64(32)
        return ~present

    def _with_letters_nearby(self, rows: Numbers, letters: Letters) -> Numbers:
        """Two edits leave all but two of the typed letters within two places of their own."""
        window = self._window(rows, len(letters) + 2)
        column = letters[:, None]
        nearby = (window[:-2] == column) | (window[1:-1] == column) | (window[2:] == column)
        for shift in (1, 2):
            nearby[shift:] |= window[: -2 - shift] == column[shift:]
        return rows[nearby.sum(axis=0, dtype=np.int16) >= len(letters) - 2]


def _edited(rows: Numbers, window: UInt[np.ndarray, "width rows"], typed: np.ndarray) -> Edited:
    """`window` has one more letter than was typed. A row that needs no edit is of no kind."""
    column, place = typed[:, None], np.arange(len(typed), dtype=np.int16)[:, None]
    differs = window[:-1] != column
    ahead, behind = window[1:] == column, window[:-2] == column[1:]
    differences = differs.sum(axis=0, dtype=np.int16)
    before_edit = place < len(typed) - (differs * (len(typed) - place)).max(axis=0)
    needs_edit = differences > 0
    return Edited(
        rows,
        dropped=(before_edit | ahead).all(axis=0) & needs_edit,
        swapped=(ahead[:-1] & behind & differs[:-1]).any(axis=0) & (differences == 2),
        wrong=differences == 1,
        extra=(before_edit[:-1] | behind).all(axis=0) & needs_edit,
    )


def _letter_bits(letters: Letters) -> UInt64[np.ndarray, " letters"]:
    return np.uint64(1) << (letters & 31).astype(np.uint64)


def _strings(rows: UInt16[np.ndarray, "rows width"]) -> list[str]:
    return np.ascontiguousarray(rows, np.uint32).view(f"U{rows.shape[1]}").ravel().tolist()
