"""The distinct words, in order, so that the words with one beginning are a range of numbers."""

import bisect
import functools
import itertools
from array import array
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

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

    @functools.cached_property
    def row(self) -> Numbers:
        return ragged.owners(np.diff(self.offsets))

    @functools.cached_property
    def place(self) -> Numbers:
        return np.arange(len(self.word), dtype=np.int32) - self.offsets[self.row]


class Numbering:
    """Collects rows of words, and keeps only one copy of each word."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = defaultdict(itertools.count().__next__)
        self._word, self._sizes = array("i"), array("i")

    def add(self, words: Sequence[str]) -> None:
        self._word.extend(map(self._numbers.__getitem__, words))
        self._sizes.append(len(words))

    def numbered(self) -> Numbered:
        words = sorted(self._numbers)
        in_order = np.empty(len(words), np.int32)
        in_order[np.array([self._numbers[word] for word in words], int)] = np.arange(len(words))
        offsets = ragged.offsets_of(np.asarray(self._sizes))
        return Numbered(Vocabulary(words), in_order[np.asarray(self._word)], offsets)
