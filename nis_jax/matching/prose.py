"""Matches the words of long texts, such as descriptions and lyrics."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from nis_jax.core.catalog import Catalog
from nis_jax.matching import likelihoods, ragged
from nis_jax.matching.matches import Found, Match
from nis_jax.matching.names import LONGEST_VALUE, Texts, values
from nis_jax.matching.ragged import Numbers
from nis_jax.matching.readings import Reading
from nis_jax.matching.spelling import tokens
from nis_jax.matching.vocabulary import Numbering, Vocabulary

SHORTEST_QUERY = 4
MOST_PLACES = 20_000
"""Words that all occur more often than this are in too many texts to mean any one."""


@dataclass(frozen=True)
class Prose:
    """An item with a long text has one document: all its texts, its title and its creator."""

    vocabulary: Vocabulary
    item: Numbers
    word: Numbers
    document: Numbers
    """Of each place in `word`."""
    offsets: Numbers
    places: Numbers
    """Of each word of the vocabulary, from its offset on."""

    @classmethod
    def of(cls, catalog: Catalog, texts: Texts) -> Self:
        items, documents = [], Numbering()
        for item, cells in enumerate(zip(*texts.values(), strict=True)):
            its_values = [value for cell in cells for value in values(cell)]
            if any(len(value) > LONGEST_VALUE for value in its_values):
                items.append(item)
                names = catalog.title[item], catalog.creator[item]
                documents.add(tokens(" ".join([*its_values, *names])))
        words = documents.numbered()
        by_word = ragged.grouped(words.word, np.arange(len(words.word)), len(words.vocabulary))
        return cls(words.vocabulary, np.array(items, np.int32), words.word, words.row, *by_word)

    def find(self, reading: Reading) -> Found | None:
        if not len(self.item) or len(reading.letters.encode(errors="replace")) < SHORTEST_QUERY:
            return None
        meant = [self._whole(word) for word in reading.words]
        if not reading.is_finished:
            meant[-1] = self.vocabulary.beginning(reading.words[-1])
        places = [self.places[self.offsets[each.start] : self.offsets[each.stop]] for each in meant]
        rarest, *others = sorted(range(len(places)), key=lambda at: len(places[at]))
        if not 0 < len(places[rarest]) <= MOST_PLACES:
            return None

        anchor = places[rarest]
        document = self.document.take(anchor)
        in_order, has_all = np.ones(len(anchor), bool), np.ones(len(anchor), bool)
        for at in others:
            neighbour = self.word.take(anchor + (at - rarest), mode="clip")
            in_order &= (neighbour >= meant[at].start) & (neighbour < meant[at].stop)
            has_word = np.zeros(len(self.item), bool)
            has_word[self.document.take(places[at])] = True
            has_all &= has_word.take(document)
        is_quoted = in_order[has_all] & bool(others)
        likelihood = np.where(is_quoted, likelihoods.PROSE_IN_ORDER, likelihoods.PROSE)
        item = self.item.take(document[has_all])
        return Found.alike(item, likelihood, Match.CLEAN, Match.OTHER_COLUMN)

    def _whole(self, word: str) -> range:
        number = self.vocabulary.number(word)
        return range(number, number + 1) if number >= 0 else range(0)
