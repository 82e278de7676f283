"""Matches a query word by word, across all of an item's names, with a word or two to spare."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from jaxtyping import Bool

from nis_jax.matching import likelihoods, ragged
from nis_jax.matching.alignment import FIRST_PLACE, LAST_PLACE, Hits, judged
from nis_jax.matching.forms import FormTable
from nis_jax.matching.lexicon import Lexicon
from nis_jax.matching.matches import Found, Match
from nis_jax.matching.names import OTHER_NAME_OF_ROLE, Bearers, Role
from nis_jax.matching.ragged import Numbers
from nis_jax.matching.readings import Reading
from nis_jax.matching.terms import Postings, Term

WORDS_FOR_TWO_EXTRA = 4
LEAST_LIKELIHOOD = 1e-12
_UNCOUNTED = 7
"""The first test of a candidate has a bit for each term before this one."""


@dataclass(frozen=True)
class AnyOrder:
    postings: Postings
    offsets: Numbers
    """Where each item's entries begin in the arrays below, which have one for each of its words."""
    word: Numbers
    place: Numbers
    begins: Bool[np.ndarray, " entries"]
    ends: Numbers
    other_name: Numbers

    @classmethod
    def of(cls, table: FormTable, bearers: Bearers, items: int) -> Self:
        links, bearers_of_form = ragged.members(bearers.offsets, table.name)
        form = ragged.owners(bearers_of_form)
        is_initials = table.other_name[form] == Match.INITIALS.value
        is_kept = ~is_initials | (bearers.role[links] == Role.CREATOR.value)
        links, form = links[is_kept], form[is_kept]
        order = np.lexsort([bearers.role[links], bearers.item[links]])
        links, form = links[order], form[order]

        source, sizes = ragged.members(table.words.offsets, form)
        word, begins, ends = table.words.word[source], table.begins[source], table.ends[source]
        item, role = bearers.item[links].repeat(sizes), bearers.role[links].repeat(sizes)
        place = np.minimum(table.words.place[source] + FIRST_PLACE[role], LAST_PLACE[role])
        other_name = np.maximum(table.other_name[form].repeat(sizes), OTHER_NAME_OF_ROLE[role])
        del source

        vocabulary = table.words.vocabulary
        by_word = ragged.grouped(word, 2 * item + begins, len(vocabulary))
        postings = Postings(Lexicon.of(vocabulary), *by_word, items)
        offsets = ragged.offsets_of(np.bincount(item, minlength=items))
        return cls(postings, offsets, word, place.astype(np.int8), begins, ends, other_name)

    def find(self, reading: Reading, *, loosely: bool) -> Found | None:
        """`loosely` allows typos and extra words. Fillers are always allowed."""
        terms = self.postings.terms(reading, typos=loosely)
        extra_words = loosely * (1 + (len(terms) >= WORDS_FOR_TWO_EXTRA))
        candidates = self.postings.candidates(terms, extra_words)
        if not len(candidates):
            return None
        hits = self._hits(terms, candidates, extra_words)
        if hits is None:
            return None
        found = judged(terms, hits, extra_words)
        return found._replace(
            likelihood=np.maximum(found.likelihood * reading.likelihood, LEAST_LIKELIHOOD),
            other_name=np.maximum(found.other_name, int(reading.other_name)),
        )

    def inside_words(self, reading: Reading) -> Found | None:
        """For a query of one word."""
        words = self.postings.lexicon.containing(reading.letters)
        if not len(words):
            return None
        item = self.postings.of_words(words) >> 1
        likelihood = np.full(len(item), likelihoods.INSIDE_WORD * likelihoods.LATER_WORD)
        return Found.alike(item, likelihood, Match.CLEAN, Match.SPELLING)

    def _hits(self, terms: list[Term], candidates: Numbers, extra_words: int) -> Hits | None:
        """Of the candidates that have enough of the terms."""
        terms_of_word = np.zeros(len(self.postings.lexicon.vocabulary), np.uint8)
        needed = 0
        for number, term in enumerate(terms):
            bit = 1 << min(number, _UNCOUNTED)
            needed |= bit * (number < _UNCOUNTED and not term.is_filler)
            terms_of_word[term.begun.start : term.begun.stop] |= bit
            for words in filter(len, (term.with_typo, term.containing)):
                terms_of_word[words] |= bit
        entries, source = ragged.members_and_sources(self.offsets, candidates)
        bits = terms_of_word.take(self.word.take(entries))
        kept = (bits != 0).nonzero()[0]
        candidate = source.take(kept)
        first = ragged.is_first(candidate).nonzero()[0]
        lacking = np.bitwise_count(~np.bitwise_or.reduceat(bits.take(kept), first) & needed)
        has_enough = lacking <= extra_words

        if not has_enough.any():
            return None
        is_kept = has_enough.take(candidate)
        entries, is_first = entries.take(kept[is_kept]), ragged.is_first(candidate[is_kept])
        columns = self.word, self.place, self.begins, self.ends, self.other_name
        return Hits(
            candidates[has_enough],
            is_first.nonzero()[0],
            is_first.cumsum() - 1,
            *(column.take(entries) for column in columns),
        )
