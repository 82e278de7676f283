"""The forms in which names are typed, with the words at which each may begin and end."""

import re
from array import array
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool

from nis_jax.matching.matches import Match
from nis_jax.matching.ragged import Numbers
from nis_jax.matching.spelling import Words, romanized, spellings, tokens, verbatim_words
from nis_jax.matching.standard import standard
from nis_jax.matching.variants import initials
from nis_jax.matching.vocabulary import Numbered, Numbering

LONGEST_NAME = 1000
_AFTER_MAIN_PART = re.compile(r" [(\[|]| [-–—] |: ")

# What ends at a word.
NOTHING, WORD, MAIN_PART, NAME = range(4)


@dataclass(frozen=True)
class FormTable:
    words: Numbered
    name: Numbers
    other_name: Numbers
    begins: Bool[np.ndarray, " words"]
    ends: Numbers


class Forms(NamedTuple):
    plain: FormTable
    verbatim: FormTable
    initials: FormTable


def forms_of(names: list[str], is_creator: list[bool]) -> Forms:
    plain, as_written, abbreviated = _Builder(), _Builder(), _Builder()
    for number, whole_name in enumerate(names):
        name = whole_name[:LONGEST_NAME]
        spelled = spellings(name)
        if not spelled:
            continue
        own = spelled[0]
        ending = _AFTER_MAIN_PART.search(name)
        main_words = len(tokens(name[: ending.start()])) if ending else 0
        plain.add(own, number, 0, main_words)
        if (in_standard := standard(spelled[len(spelled) > 1])) not in spelled:
            spelled.append(in_standard)
        for words in spelled[1:]:
            plain.add(words, number, Match.SPELLING)
        if words := verbatim_words(name):
            as_written.add(words, number)

        first_letters = initials(own[: main_words or None])
        if latin := romanized(name):
            plain.add(latin, number, Match.SCRIPT)
            first_letters += initials(latin)
        for letters in first_letters:
            abbreviated.add((letters,), number, Match.INITIALS)
            if is_creator[number] and len(letters) >= 3:  # A word to go with a title's.
                plain.add((letters,), number, Match.INITIALS)
    return Forms(plain.table(), as_written.table(), abbreviated.table())


class _Builder:
    def __init__(self) -> None:
        self._words, self._facts = Numbering(), array("i")

    def add(self, words: Words, name: int, other_name: int = 0, main_words: int = 0) -> None:
        """`main_words` come before an ending such as "(feat. Sia)", if there is one."""
        self._words.add(words)
        self._facts.extend((name, other_name, main_words))

    def table(self) -> FormTable:
        """People leave out a first "the" and a last "podcast", so a name is whole without them."""
        words = self._words.numbered()
        name, other_name, main_words = np.array(self._facts, np.int32).reshape(-1, 3).T
        first, last = words.offsets[:-1], words.offsets[1:] - 1
        has_the = (words.word[first] == words.vocabulary.number("the")) & (first < last)
        has_podcast = words.word[last] == words.vocabulary.number("podcast")

        begins = words.place == 0
        begins[first[has_the] + 1] = True
        ends = np.full(len(words.word), WORD, np.int8)
        ends[words.place == main_words[words.row] - 1] = MAIN_PART
        ends[last[has_podcast & (last > first + has_the)] - 1] = NAME
        ends[last] = NAME
        return FormTable(words, name.copy(), other_name.astype(np.int8), begins, ends)
