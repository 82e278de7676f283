"""The distinct words, in order, so that the words with one beginning are a range of numbers."""

import bisect
import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from nis_jax.matching import ragged
from nis_jax.matching.ragged import Numbers


@dataclass(frozen=True)
class Vocabulary:
    words: list[str]

    def __len__(self) -> int:
        return len(self.words)

    def beginning(self, typed: str) -> range:
        first = bisect.bisect_left(self.words, typed)
        return range(first, bisect.bisect_left(self.words, typed + "\U0010ffff", first))

    def number(self, word: str) -> int:
        """-1 for a word that is not here."""
        at = bisect.bisect_left(self.words, word)
        return at if self.words[at : at + 1] == [word] else -1


@dataclass(frozen=True)
class Numbered:
    """Rows of words, as one flat array of their numbers."""

    vocabulary: Vocabulary
    word: Numbers
    offsets: Numbers

    @classmethod
    def of(cls, rows: Sequence[Sequence[str]]) -> Self:
        offsets = ragged.offsets_of(np.fromiter(map(len, rows), np.int64, len(rows)))
        words = sorted(set(itertools.chain.from_iterable(rows)))
        numbers = dict(zip(words, itertools.count()))
        flat = map(numbers.__getitem__, itertools.chain.from_iterable(rows))
        return cls(Vocabulary(words), np.fromiter(flat, np.int32, offsets[-1]), offsets)

    @functools.cached_property
    def row(self) -> Numbers:
        return ragged.owners(np.diff(self.offsets))

    @functools.cached_property
    def place(self) -> Numbers:
        return (np.arange(len(self.word)) - self.offsets[self.row]).astype(np.int32)
