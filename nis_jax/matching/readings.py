"""The ways to read what was typed."""

import functools
import itertools
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from jaxtyping import Bool

from nis_jax.matching import likelihoods
from nis_jax.matching.matches import Match
from nis_jax.matching.spelling import HAN, Words, romanized, spellings, tokens
from nis_jax.matching.standard import punned, standard
from nis_jax.matching.variants import on_other_keyboards

SHORTEST_ROMANIZED = 4  # Anything shorter begins some syllable of every script.


@dataclass(frozen=True)
class Reading:
    words: Words
    is_finished: bool = False
    """Whether the last word cannot go on."""
    likelihood: float = 1.0
    other_name: int = 0

    @functools.cached_property
    def letters(self) -> str:
        return "".join(self.words)

    @functools.cached_property
    def gaps(self) -> Bool[np.ndarray, " letters"]:
        """Whether a word ends at each letter but the last."""
        gaps = np.zeros(len(self.letters) - 1, bool)
        for end in itertools.accumulate(map(len, self.words[:-1])):
            gaps[end - 1] = True
        return gaps

    def times(self, likelihood: float) -> Self:
        return replace(self, likelihood=self.likelihood * likelihood)

    def respelled(self, words: Words, likelihood: float = likelihoods.OTHER_SPELLING) -> "Reading":
        return Reading(words, self.is_finished, self.likelihood * likelihood, Match.SPELLING)


def readings(prefix: str) -> list[Reading]:
    """Its own words first. Nothing if it has none."""
    spelled = spellings(prefix)
    if not spelled:
        return []
    own = Reading(spelled[0], is_finished=prefix[-1].isspace())
    found = {words: own.respelled(words) for words in spelled[1:]}
    in_full = spelled[len(spelled) > 1]
    in_standard = standard(in_full)
    for words in (in_standard, punned(in_standard)) if len(in_full) > 1 else (in_standard,):
        if words not in spelled:
            # "ten" is 10, and does not begin 100.
            is_finished = own.is_finished or (words[-1] != in_full[-1] and in_full[-1].isalpha())
            found[words] = replace(own.respelled(words), is_finished=is_finished)
            if len(own.letters) <= 2 and not own.is_finished:
                found[words] = found[words].times(likelihoods.FIRST_KEYS_AS_ABBREVIATION)
    latin = romanized(prefix)
    if len("".join(latin)) >= SHORTEST_ROMANIZED and not HAN.search(prefix):
        found[latin] = Reading(latin, own.is_finished, likelihoods.OTHER_SCRIPT, Match.SCRIPT)
    return [own, *found.values()]


def keyboard_readings(prefix: str) -> list[Reading]:
    typed = [prefix] if prefix.isascii() else [prefix, " ".join(tokens(prefix))]
    meant = dict.fromkeys(tokens(each) for text in typed for each in on_other_keyboards(text))
    return [
        Reading(words, False, likelihoods.OTHER_KEYBOARD, Match.SPELLING)
        for words in meant
        if words
    ]
