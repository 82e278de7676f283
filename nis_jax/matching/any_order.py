"""Matches a query word by word, across all of an item's names, with a word or two to spare.

Each word of an item has a *place*: one of 64 bits, of which the title has the first, the creator
the next and the other columns the last. A set of places is then one number.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float

from nis_jax.matching import forms, likelihoods, ragged
from nis_jax.matching.forms import FormTable
from nis_jax.matching.lexicon import Lexicon
from nis_jax.matching.matches import Found, Match
from nis_jax.matching.names import LIKELIHOOD_OF_FORM, OTHER_NAME_OF_ROLE, Bearers, Role
from nis_jax.matching.ragged import Numbers
from nis_jax.matching.readings import Reading
from nis_jax.matching.terms import Postings, Term

# By role. An unused bit after each keeps a run of places from going on into the next.
_FIRST_PLACE = np.array([0, 0, 36, 36, 52], np.int8)
_LAST_PLACE = np.array([34, 34, 50, 50, 61], np.int8)
_TITLE, _CREATOR = 2**35 - 1, 2**51 - 2**36
_LIKELIHOOD_OF_WORD = LIKELIHOOD_OF_FORM.copy()
_LIKELIHOOD_OF_WORD[[Match.SCRIPT, Match.SPELLING, Match.ALIAS]] = 0.9
_LIKELIHOOD_OF_WORD[Match.OTHER_COLUMN] = likelihoods.WORD_IN_OTHER_COLUMN
_LIKELIHOOD_OF_WORD[Match.INITIALS] = likelihoods.UNFINISHED_WORD
WORDS_FOR_TWO_EXTRA = 4


class _Hits(NamedTuple):
    """The words of the candidates that some term stands for, candidate by candidate."""

    item: Numbers
    first: Numbers
    """Each candidate's first hit."""
    candidate: Numbers
    entry: Numbers


@dataclass(frozen=True)
class AnyOrder:
    postings: Postings
    offsets: Numbers
    """Where each item's entries begin in the arrays below."""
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
        _, by_item = ragged.grouped(bearers.item[links], np.arange(len(links)), items)
        links, form = links[by_item], form[by_item]

        source, sizes = ragged.members(table.words.offsets, form)
        item, role = bearers.item[links].repeat(sizes), bearers.role[links].repeat(sizes)
        word, begins = table.words.word[source], table.begins[source]
        place = np.minimum(table.words.place[source] + _FIRST_PLACE[role], _LAST_PLACE[role])
        other_name = np.maximum(table.other_name[form].repeat(sizes), OTHER_NAME_OF_ROLE[role])

        vocabulary = table.words.vocabulary
        by_word = ragged.grouped(word, 2 * item + begins, len(vocabulary))
        postings = Postings(Lexicon.of(vocabulary), *by_word, items)
        offsets = ragged.offsets_of(np.bincount(item, minlength=items))
        ends = table.ends[source]
        return cls(postings, offsets, word, place.astype(np.int8), begins, ends, other_name)

    def find(self, reading: Reading, *, loosely: bool) -> Found | None:
        """`loosely` allows typos and extra words."""
        terms = self.postings.terms(reading, typos=loosely)
        extra_words = loosely * (1 + (len(terms) >= WORDS_FOR_TWO_EXTRA))
        hits = self._hits(terms, self.postings.candidates(terms, extra_words))
        return self._judged(reading, terms, hits, extra_words) if len(hits.item) else None

    def inside_words(self, reading: Reading) -> Found | None:
        """For a query of one word."""
        words = self.postings.lexicon.containing(reading.letters)
        if not len(words):
            return None
        item = self.postings.entries[ragged.members(self.postings.offsets, words)[0]] >> 1
        likelihood = np.full(len(item), likelihoods.INSIDE_WORD * likelihoods.LATER_WORD)
        labels = (np.full(len(item), label, np.int8) for label in (Match.CLEAN, Match.SPELLING))
        return Found(item, likelihood, *labels)

    def _hits(self, terms: list[Term], candidates: Numbers) -> _Hits:
        is_wanted = np.zeros(len(self.postings.lexicon.vocabulary), bool)
        for term in terms:
            is_wanted[term.begun.start : term.begun.stop] = True
            is_wanted[term.with_typo] = is_wanted[term.containing] = True
        entries, sizes = ragged.members(self.offsets, candidates)
        kept = is_wanted.take(self.word.take(entries)).nonzero()[0]
        # Every candidate has a hit, since the postings of some term named it.
        first = kept.searchsorted(sizes.cumsum() - sizes)
        return _Hits(candidates, first, ragged.owners(sizes).take(kept), entries.take(kept))

    def _judged(self, reading: Reading, terms: list[Term], hits: _Hits, extra_words: int) -> Found:
        def any_of(values: Numbers) -> Numbers:
            return np.bitwise_or.reduceat(values, hits.first)

        word = self.word.take(hits.entry)
        fit = np.stack([_fit(term, word) for term in terms])
        is_complete = (fit != likelihoods.UNFINISHED_WORD) & (fit > 0)
        if terms[-1].is_open:
            is_complete[-1] &= fit[-1] != _OPEN
        bit = 1 << self.place.take(hits.entry).astype(np.int64)
        ends = self.ends.take(hits.entry) * is_complete.any(axis=0)
        places, firsts = any_of(bit), any_of(bit * self.begins.take(hits.entry))
        # Adding a first place carries through the unbroken run that begins there.
        runs = ((places + firsts) ^ places) & places | firsts
        wholes = runs & any_of(bit * (ends >= forms.MAIN_PART))
        exacts = runs & any_of(bit * (ends == forms.NAME))

        other_name = self.other_name.take(hits.entry)
        in_run = runs.take(hits.candidate) & bit != 0
        by_place = np.where(in_run, np.float32(1), np.float32(likelihoods.WORD_OUT_OF_PLACE))
        best = _best_hits(fit * (by_place * _LIKELIHOOD_OF_WORD.take(other_name)), hits.first)
        best_fit = np.take_along_axis(fit, best, axis=1)
        best_bit = bit.take(best) * (best_fit > 0)
        is_missing = (best_fit == 0) | _is_repeat(fit, bit, best_bit, hits.first)
        best_bit[is_missing] = 0
        best_other_name = other_name.take(best) * ~is_missing

        is_filler = np.array([term.is_filler for term in terms])[:, None]
        if_missing = np.where(is_filler, likelihoods.FILLER_WORD, likelihoods.EXTRA_WORD)
        if_found = best_fit * by_place.take(best) * _LIKELIHOOD_OF_WORD.take(best_other_name)
        likelihood = np.where(is_missing, if_missing, if_found).prod(axis=0) * reading.likelihood

        # Words that the title and the creator share count as the title's.
        used = np.bitwise_or.reduce(best_bit * ~is_filler if not is_filler.all() else best_bit)
        has_title, has_other = used & _TITLE != 0, used & ~_TITLE != 0
        whole_title = has_title & (wholes & _TITLE != 0)
        whole_creator = has_other & (wholes & _CREATOR != 0)
        missing, extra = is_missing.sum(axis=0), (is_missing & ~is_filler).sum(axis=0)
        one_name = np.where(missing > 0, 1, likelihoods.ANY_ORDER)
        one_name *= np.where(
            used & runs != 0, 1, likelihoods.LATER_WORD / likelihoods.WORD_OUT_OF_PLACE
        )
        one_name *= np.where(has_title, 1, likelihoods.CREATOR)
        likelihood *= np.where(has_title & has_other, likelihoods.CREATOR_AND_TITLE, one_name)
        likelihood[whole_title] *= likelihoods.WHOLE_NAME
        likelihood[whole_creator] *= likelihoods.WHOLE_CREATOR

        lengths = np.array([len(term.typed) * (1 if term.typed.isascii() else 2) for term in terms])
        has_typo = (best_fit == np.float32(likelihoods.WORD_WITH_TYPO)) & ~is_missing
        sure_letters = lengths @ (~is_missing & ~is_filler & ~has_typo)
        found_words = len(terms) - missing
        is_whole = whole_title | whole_creator
        is_telling = (is_whole & (sure_letters >= 2)) | ((used & runs != 0) & (sure_letters >= 4))
        is_telling |= (found_words >= 2) & (lengths @ ~is_missing >= 8)
        is_kept = np.where(extra == 0, is_telling | (missing == 0) | is_whole, is_telling)
        is_kept &= (extra <= extra_words) & ((extra < 2) | (is_whole & (found_words >= 2)))

        is_exact = (exacts & _TITLE != 0) & (exacts & _CREATOR != 0) & has_title & has_other
        is_exact &= (best_bit & ~runs == 0).all(axis=0) & (best_fit >= 1).all(axis=0)
        match = np.where(is_exact, Match.EXACT.value, Match.CLEAN.value)
        match[has_typo.any(axis=0)] = Match.TYPO
        match[missing > 0] = Match.PARTIAL
        best_other_name[best_fit == np.float32(likelihoods.INSIDE_WORD)] = Match.SPELLING
        other_name = np.maximum(best_other_name.max(axis=0), int(reading.other_name))
        found = hits.item, np.maximum(likelihood, 1e-12), match, other_name
        return Found(*(column[is_kept] for column in found))


_OPEN = 1 / likelihoods.WHOLE_WORD


def _fit(term: Term, word: Numbers) -> Float[np.ndarray, " hits"]:
    """The likelihood of typing the term for each word."""
    fit = np.zeros(len(word), np.float32)
    for words, likelihood in [
        (term.with_typo, likelihoods.WORD_WITH_TYPO),
        (term.containing, likelihoods.INSIDE_WORD),
    ]:
        if len(words):
            ordered = np.sort(words)
            fit[ordered.take(ordered.searchsorted(word), mode="clip") == word] = likelihood
    is_begun = (word >= term.begun.start) & (word < term.begun.stop)
    fit[is_begun] = _OPEN if term.is_open else likelihoods.UNFINISHED_WORD
    fit[word == term.whole] = 1
    return fit


def _best_hits(likelihood: Float[np.ndarray, "terms hits"], first: Numbers) -> Numbers:
    """For each term and candidate, the likeliest hit, or the earliest of several."""
    last = likelihood.shape[1] - 1
    packed = likelihood.view(np.int32).astype(np.int64) << 32 | np.arange(last, -1, -1)
    return last - (np.maximum.reduceat(packed, first, axis=1) & 0xFFFFFFFF)


def _is_repeat(
    fit: Float[np.ndarray, "terms hits"], bit: Numbers, best_bit: Numbers, first: Numbers
) -> Bool[np.ndarray, "terms candidates"]:
    """Whether a term has only the place of an earlier one, as the "l" of "love l" in "Love"."""
    places = np.bitwise_or.reduceat(bit * (fit > 0), first, axis=1)
    is_repeat = np.zeros(places.shape, bool)
    so_far = np.bitwise_or.accumulate(places)
    is_repeat[1:] = places[1:] & ~np.bitwise_or.accumulate(best_bit)[:-1] == 0
    is_repeat &= np.bitwise_count(so_far) < (places != 0).cumsum(axis=0)
    return is_repeat & (places & np.bitwise_or.reduce(1 << _LAST_PLACE.astype(np.int64)) == 0)
