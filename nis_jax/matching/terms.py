"""A typed word, with the words of the catalog that it stands for and the items that have them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nis_jax.matching import likelihoods, ragged
from nis_jax.matching.lexicon import Lexicon
from nis_jax.matching.ragged import Numbers
from nis_jax.matching.readings import Reading
from nis_jax.matching.spelling import STANDS_ALONE

MOST_WORDS = 24
MOST_CANDIDATES = 1500
"""Words that more items have than this say too little to be matched out of order."""
COMMON = 100
"""A word that this many items have is taken to be typed as it was meant."""
FILLERS = ("by", "the", "and", "feat", "ft", "featuring", "podcast", "song", "album", "from")
_NONE = np.empty(0, np.int32)


class Term(NamedTuple):
    typed: str
    is_open: bool
    """Whether it is still being typed."""
    is_filler: bool
    whole: int
    begun: range
    with_typo: Numbers
    containing: Numbers
    postings: int

    @property
    def likelihood_as_extra(self) -> float:
        if self.typed in FILLERS or (self.is_filler and len(self.typed) >= 3):
            return likelihoods.FILLER_WORD
        return likelihoods.START_OF_FILLER if self.is_filler else likelihoods.EXTRA_WORD

    @property
    def information(self) -> int:
        """About how many Latin letters it is worth."""
        if self.is_filler:
            return 0
        return len(self.typed) * (2 if STANDS_ALONE.match(self.typed) else 1)


@dataclass(frozen=True)
class Postings:
    """For each word, twice the number of each item that has it, plus 1 if it begins a name."""

    lexicon: Lexicon
    offsets: Numbers
    entries: Numbers
    items: int

    def terms(self, reading: Reading, *, typos: bool) -> list[Term]:
        words = reading.words
        if len(words) > MOST_WORDS:
            words = words[: MOST_WORDS // 2] + words[-MOST_WORDS // 2 :]
        open_place = -1 if reading.is_finished else len(words) - 1
        return [self._term(word, at == open_place, typos) for at, word in enumerate(words)]

    def _term(self, typed: str, is_open: bool, typos: bool) -> Term:
        whole = self.lexicon.vocabulary.number(typed)
        if is_open or (len(typed) > 1 and not typed.isdigit()) or whole < 0:
            begun = self.lexicon.vocabulary.beginning(typed)
        else:
            begun = range(whole, whole + 1)
        postings = int(self.offsets[begun.stop] - self.offsets[begun.start])
        with_typo, containing = _NONE, _NONE
        if postings < MOST_CANDIDATES:
            containing = self.lexicon.containing(typed)
        if typos and postings < COMMON and len(typed) >= 3 + is_open and not typed.isdigit():
            with_typo = self.lexicon.with_typo(typed, is_finished=not is_open)
        is_filler = typed in FILLERS or (is_open and any(f.startswith(typed) for f in FILLERS))
        return Term(typed, is_open, is_filler, whole, begun, with_typo, containing, postings)

    def candidates(self, terms: list[Term], extra_words: int) -> Numbers:
        """Items that may have all the terms but `extra_words` of them, fillers apart."""
        needed = [term for term in terms if not term.is_filler] or terms
        needed = sorted(needed, key=lambda term: term.postings)
        found = [self._having(needed)]
        if extra_words and len(needed) > 1:
            found.append(self._having(needed[1:]))
            if needed[0].postings > MOST_CANDIDATES:
                found.append(self._having([needed[0], *needed[2:]]))
        if extra_words > 1 and len(needed) > 2:
            found.append(self._having(needed[2:]))
        if len(needed) < len(terms) and needed[0].postings > MOST_CANDIDATES:
            found.append(self._having(sorted(terms, key=lambda term: term.postings)))
        return ragged.distinct(np.concatenate(found))

    def _having(self, terms: list[Term]) -> Numbers:
        """Items with the first term, narrowed by the others while they are too many."""
        if terms[0].postings > 20 * MOST_CANDIDATES:
            return _NONE
        entries = self._entries(terms[0])
        for term in terms[1:4]:
            if len(entries) > MOST_CANDIDATES:
                has_term = np.zeros(self.items, bool)
                has_term[self._entries(term) >> 1] = True
                entries = entries[has_term.take(entries >> 1)]
        if len(entries) > MOST_CANDIDATES:
            entries = entries[entries & 1 == 1]
        return entries >> 1 if len(entries) <= 2 * MOST_CANDIDATES else _NONE

    def _entries(self, term: Term) -> Numbers:
        found = [self.entries[self.offsets[term.begun.start] : self.offsets[term.begun.stop]]]
        found += map(self.of_words, filter(len, (term.with_typo, term.containing)))
        return np.concatenate(found) if len(found) > 1 else found[0]

    def of_words(self, words: Numbers) -> Numbers:
        """Their entries, but for the commonest words if there are too many."""
        starts = self.offsets.take(words)
        sizes = self.offsets.take(words + 1) - starts
        rarest = ragged.smallest(sizes, MOST_CANDIDATES - COMMON)
        return self.entries.take(ragged.ranges(starts[rarest], sizes[rarest]))
