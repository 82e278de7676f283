"""The forms of all names as arrays, with the words at which each may begin and end."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from jaxtyping import Bool

from nis_jax.matching.names import Form
from nis_jax.matching.ragged import Numbers
from nis_jax.matching.vocabulary import Numbered

# What ends at a letter.
NOTHING, WORD, MAIN_PART, NAME = range(4)


@dataclass(frozen=True)
class FormTable:
    words: Numbered
    name: Numbers
    other_name: Numbers
    begins: Bool[np.ndarray, " words"]
    ends: Numbers

    @classmethod
    def of(cls, forms: list[Form]) -> Self:
        """People leave out a first "the" and a last "podcast", so a name is whole without them."""
        words = Numbered.of([form.words for form in forms])
        name = np.array([form.name for form in forms], np.int32)
        other_name = np.array([form.other_name for form in forms], np.int8)
        main_words = np.array([form.main_words for form in forms], np.int32)
        first, last = words.offsets[:-1], words.offsets[1:] - 1
        has_several = first < last

        begins = words.place == 0
        has_the = words.word[first] == words.vocabulary.number("the")
        begins[first[has_several & has_the] + 1] = True

        ends = np.full(len(words.word), WORD, np.int8)
        ends[words.place == main_words[words.row] - 1] = MAIN_PART
        has_podcast = words.word[last] == words.vocabulary.number("podcast")
        ends[last[has_several & has_podcast & ~(has_the & (last == first + 1))] - 1] = NAME
        ends[last] = NAME
        return cls(words, name, other_name, begins, ends)
