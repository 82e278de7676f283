"""Which words of the catalog a typed word may stand for."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from nis_jax.matching import ragged
from nis_jax.matching.beginnings import SEPARATOR, Beginnings, encoded
from nis_jax.matching.ragged import Numbers
from nis_jax.matching.vocabulary import Vocabulary

SHORTEST_PART = 3
SHORTEST_COMPOUND = 8
MOST_SIMILAR = 500
_HEBREW_AND_ARABIC = range(0x0590, 0x0700)


@dataclass(frozen=True)
class Lexicon:
    vocabulary: Vocabulary
    starts: Beginnings
    insides: Beginnings
    """Where a part of a compound may begin, or a word after its attached article."""

    @classmethod
    def of(cls, vocabulary: Vocabulary) -> Self:
        letters = encoded(SEPARATOR.join([*vocabulary.words, SEPARATOR]))
        sizes = np.fromiter(map(len, vocabulary.words), np.int64, len(vocabulary))
        start = ragged.offsets_of(sizes + len(SEPARATOR))[:-1]
        first = letters[start]
        has_articles = (first >= _HEBREW_AND_ARABIC.start) & (first < _HEBREW_AND_ARABIC.stop)
        skipped = np.where(has_articles, 1, SHORTEST_PART)
        parts = np.maximum(sizes - skipped - SHORTEST_PART + 1, 0)
        parts[~has_articles & (sizes < SHORTEST_COMPOUND)] = 0
        starts = Beginnings.of(letters, start, np.arange(len(start), dtype=np.int32))
        inside = ragged.ranges(start + skipped, parts)
        return cls(vocabulary, starts, Beginnings.of(letters, inside, ragged.owners(parts)))

    def with_typo(self, typed: str, *, is_finished: bool) -> Numbers:
        edited = self.starts.with_one_edit(typed, MOST_SIMILAR)
        if edited is None:
            return np.empty(0, np.int32)
        rows = edited.row
        if is_finished:  # It may lack an ending, such as a plural's.
            after = self.starts.start[rows] + np.arange(len(typed) + 2)[:, None]
            rows = rows[(self.starts.letters.take(after, mode="clip") == 0).any(axis=0)]
        return self.starts.owner[rows]

    def containing(self, typed: str) -> Numbers:
        if len(typed) < SHORTEST_PART + typed.isascii():
            return np.empty(0, np.int32)
        rows = self.insides.exactly(typed)
        return self.insides.owner[rows if len(rows) <= MOST_SIMILAR else rows[:0]]
