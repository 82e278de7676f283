"""Gives each typed word one word of each candidate, and judges the result.

Each word of an item has a *place*: one of 64 bits, of which the title has the first, the creator
the next and the other columns the last. A set of places is then one number.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from nis_jax.matching import forms, likelihoods
from nis_jax.matching.matches import Found, Match
from nis_jax.matching.ragged import Numbers
from nis_jax.matching.terms import Term

# By role. An unused bit after each keeps a run of places from going on into the next.
FIRST_PLACE = np.array([0, 0, 36, 36, 52], np.int8)
LAST_PLACE = np.array([34, 34, 50, 50, 61], np.int8)
_TITLE, _CREATOR = 2**35 - 1, 2**51 - 2**36
_SHARED_PLACES = 2**34 | 2**50 | (2**62 - 2**52)
"""Several words may be at each: those past the last place, and those of different columns."""

# How a typed word fits a word of the catalog.
_MISSING, _TYPO, _INSIDE, _UNFINISHED, _BEING_TYPED, _WHOLE = range(6)
_LIKELIHOOD_OF_FIT = np.array(
    [
        0,
        likelihoods.WORD_WITH_TYPO,
        likelihoods.INSIDE_WORD,
        likelihoods.UNFINISHED_WORD,
        1 / likelihoods.WHOLE_WORD,
        1,
    ],
    np.float32,
)
_LIKELIHOOD_OF_OTHER_NAME = np.full(len(Match) + 1, likelihoods.WORD_OF_OTHER_NAME, np.float32)
_LIKELIHOOD_OF_OTHER_NAME[0] = 1
_LIKELIHOOD_OF_OTHER_NAME[Match.INITIALS] = likelihoods.UNFINISHED_WORD
_LIKELIHOOD_OF_OTHER_NAME[Match.OTHER_COLUMN] = likelihoods.WORD_IN_OTHER_COLUMN

_Flags = Bool[np.ndarray, " candidates"]


class Hits(NamedTuple):
    """The words of the candidates that some term stands for, candidate by candidate."""

    item: Numbers
    first: Numbers
    """Each candidate's first hit. The rest have a value for each hit."""
    candidate: Numbers
    word: Numbers
    place: Numbers
    begins: Bool[np.ndarray, " hits"]
    ends: Numbers
    other_name: Numbers

    def union(self, places: Numbers) -> Numbers:
        return np.bitwise_or.reduceat(places, self.first, axis=-1)


class Alignment(NamedTuple):
    fit: Int[np.ndarray, "terms candidates"]
    likelihood: Float[np.ndarray, "terms candidates"]
    place: Int[np.ndarray, "terms candidates"]
    other_name: Int[np.ndarray, "terms candidates"]
    runs: Numbers
    """The matched places that follow the start of a name without a break."""
    main_ends: Numbers
    ends: Numbers
    """The places in `runs` at which a name's main part ends, and at which the name does."""


def judged(terms: list[Term], hits: Hits, extra_words: int) -> Found:
    """The candidates that match, though up to `extra_words` terms are not theirs."""
    aligned = _aligned(terms, hits)
    is_missing = aligned.fit == _MISSING
    is_filler = np.array([term.is_filler for term in terms])
    missing, extra = is_missing.sum(axis=0), is_missing[~is_filler].sum(axis=0)

    # A word that the title and the creator share was given to the title.
    used = np.bitwise_or.reduce(aligned.place if is_filler.all() else aligned.place[~is_filler])
    has_title, has_other = used & _TITLE != 0, used & ~_TITLE != 0
    has_both, has_start = has_title & has_other, used & aligned.runs != 0
    whole_title = has_title & (aligned.main_ends & _TITLE != 0)
    whole_creator = has_other & (aligned.main_ends & _CREATOR != 0)
    title_ends = aligned.ends & _TITLE != 0
    is_whole = whole_title | whole_creator

    if_missing = np.array([[term.likelihood_as_extra] for term in terms])
    likelihood = np.where(is_missing, if_missing, aligned.likelihood).prod(axis=0)
    likelihood[has_both] *= likelihoods.CREATOR_AND_TITLE
    likelihood[~has_both & (missing == 0)] *= likelihoods.ANY_ORDER
    likelihood[~has_start & ~has_both] *= likelihoods.NO_FIRST_WORD
    likelihood[~has_title] *= likelihoods.CREATOR
    likelihood[whole_title] *= likelihoods.MAIN_PART
    likelihood[has_title & title_ends] *= likelihoods.WHOLE_NAME / likelihoods.MAIN_PART
    likelihood[whole_creator] *= likelihoods.WHOLE_CREATOR

    is_kept = (extra <= extra_words) & ((extra < 2) | is_whole)
    is_kept &= (missing == 0) | _is_telling(terms, aligned, is_whole, has_start)

    is_exact = has_both & title_ends & (aligned.ends & _CREATOR != 0)
    is_by = np.array([[term.typed == "by"] for term in terms])
    is_exact &= (used & ~aligned.runs == 0) & ((aligned.fit == _WHOLE) | is_by).all(axis=0)
    match = np.full(len(hits.item), Match.CLEAN.value, np.int8)
    match[(aligned.fit == _TYPO).any(axis=0)] = Match.TYPO
    match[missing > 0] = Match.PARTIAL
    match[is_exact] = Match.EXACT
    found = hits.item, likelihood, match, aligned.other_name.max(axis=0)
    return Found(*(column[is_kept] for column in found))


def _is_telling(
    terms: list[Term], aligned: Alignment, is_whole: _Flags, has_start: _Flags
) -> _Flags:
    """Whether a partial match is too good to be chance."""
    letters = np.array([term.information for term in terms])
    is_found = aligned.fit != _MISSING
    sure_letters = letters @ (aligned.fit >= _BEING_TYPED)
    is_long = (is_found.sum(axis=0) >= 2) & (letters @ is_found >= 8)
    return (is_whole & (sure_letters >= 2)) | (has_start & (sure_letters >= 4)) | is_long


def _aligned(terms: list[Term], hits: Hits) -> Alignment:
    fit = np.stack([_fit(term, hits.word) for term in terms])
    place = 1 << hits.place.astype(np.int64)
    places, firsts = hits.union(place), hits.union(place * hits.begins)
    runs = ((places + firsts) ^ places) & places | firsts  # The sum carries through each run.
    ends = hits.ends * ((fit == _WHOLE) | (fit == _TYPO)).any(axis=0)

    by_hit = _LIKELIHOOD_OF_OTHER_NAME.take(hits.other_name)
    by_hit[runs.take(hits.candidate) & place == 0] *= likelihoods.WORD_OUT_OF_PLACE
    likelihood = _LIKELIHOOD_OF_FIT.take(fit) * by_hit

    # Each term takes its likeliest hit among the places that the terms before it have left.
    best = np.empty((len(terms), len(hits.item)), np.int64)
    taken = np.zeros(len(hits.item), np.int64)
    for term in _pickiest_first(terms):
        is_free = (taken.take(hits.candidate) & place == 0) | (fit[term] == _INSIDE)
        likelihood[term] *= is_free
        best[term] = _likeliest(likelihood[term], hits.first)
        is_taken = likelihood[term].take(best[term]) > 0
        is_taken &= fit[term].take(best[term]) != _INSIDE
        taken |= place.take(best[term]) * is_taken & ~_SHARED_PLACES

    flat = best + np.arange(len(terms))[:, None] * len(hits.word)
    best_likelihood = likelihood.take(flat)
    is_found = best_likelihood > 0
    best_fit = fit.take(flat) * is_found
    other_name = hits.other_name.take(best) * is_found
    other_name[best_fit == _INSIDE] = Match.SPELLING
    return Alignment(
        best_fit,
        best_likelihood,
        place.take(best) * is_found,
        other_name,
        runs,
        runs & hits.union(place * (ends >= forms.MAIN_PART)),
        runs & hits.union(place * (ends == forms.NAME)),
    )


def _pickiest_first(terms: list[Term]) -> list[int]:
    return sorted(range(len(terms)), key=lambda term: len(terms[term].begun))


def _fit(term: Term, word: Numbers) -> Numbers:
    fit = np.zeros(len(word), np.int8)
    for words, kind in [(term.with_typo, _TYPO), (term.containing, _INSIDE)]:
        if len(words):
            ordered = np.sort(words)
            fit[ordered.take(ordered.searchsorted(word), mode="clip") == word] = kind
    is_begun = (word >= term.begun.start) & (word < term.begun.stop)
    fit[is_begun] = _BEING_TYPED if term.is_open else _UNFINISHED
    fit[word == term.whole] = _WHOLE
    return fit


def _likeliest(likelihood: Float[np.ndarray, " hits"], first: Numbers) -> Numbers:
    """Each candidate's likeliest hit, or the earliest of several."""
    last = len(likelihood) - 1
    packed = likelihood.view(np.int32).astype(np.int64) << 32 | np.arange(last, -1, -1)
    return last - (np.maximum.reduceat(packed, first) & 0xFFFFFFFF)
