"""Matches a query as one stretch of one name. Spaces only change the likelihood."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from jaxtyping import Float

from nis_jax.matching import forms, likelihoods, ragged
from nis_jax.matching.beginnings import SEPARATOR, Beginnings, encoded
from nis_jax.matching.forms import FormTable
from nis_jax.matching.matches import Found, Match
from nis_jax.matching.ragged import Numbers
from nis_jax.matching.readings import Reading

_LIKELIHOOD_OF_FORM = np.ones(len(Match) + 1, np.float32)
_LIKELIHOOD_OF_FORM[Match.SCRIPT] = likelihoods.OTHER_SCRIPT
_LIKELIHOOD_OF_FORM[Match.SPELLING] = likelihoods.OTHER_SPELLING
_LIKELIHOOD_OF_FORM[Match.INITIALS] = likelihoods.INITIALS
_LIKELIHOOD_OF_END = np.array(
    [1, likelihoods.WHOLE_WORD, likelihoods.MAIN_PART, likelihoods.WHOLE_NAME], np.float32
)
_LIKELIHOOD_OF_LATER_END = np.minimum(_LIKELIHOOD_OF_END, likelihoods.WHOLE_CREATOR)
_LIKELIHOOD_OF_TYPO = np.array(
    [likelihoods.WRONG_OR_EXTRA_LETTER, likelihoods.DROPPED_OR_SWAPPED_LETTER]
)
_LIKELIHOOD_OF_SPACING = np.array(
    [likelihoods.OTHER_SPACING] * 2 + [likelihoods.OTHER_SPACING_OF_WHOLE] * 2, np.float32
)


@dataclass(frozen=True)
class Phrases:
    """Each form's letters without spaces, from its first word or else from each later one.

    The `item` of what it finds is the number of a name.
    """

    beginnings: Beginnings
    ends: Numbers
    """What ends at each letter."""
    other_name: Numbers
    likelihood: Float[np.ndarray, " rows"]
    is_later: bool

    @classmethod
    def of(cls, table: FormTable, spelled: list[str], *, later: bool) -> list[Self]:
        """From first words, and then from later ones if asked. `spelled` is each word's letters."""
        word_sizes = np.fromiter(map(len, spelled), np.int32, len(spelled))
        sizes = word_sizes[table.words.word]
        start = ragged.offsets_of(sizes)[:-1] + len(SEPARATOR) * table.words.row
        total = sizes.sum() + len(SEPARATOR) * len(table.name) + 1
        letters, ends = np.zeros(total, np.uint16), np.zeros(total, np.int8)
        ends[start + sizes - 1] = table.ends
        source, origin = encoded("".join(spelled)), ragged.offsets_of(word_sizes)[table.words.word]
        for first in range(0, len(sizes), 2**16):  # In parts, to save memory.
            part = slice(first, first + 2**16)
            copied = source[ragged.ranges(origin[part], sizes[part])]
            letters[ragged.ranges(start[part], sizes[part])] = copied

        found = []
        for is_later in (False, True)[: 1 + later]:
            is_kept = table.begins != is_later
            if later:  # Initials have phrases of their own, which must be typed whole.
                is_kept &= table.other_name[table.words.row] != Match.INITIALS.value
            word = is_kept.nonzero()[0].astype(np.int32)
            beginnings = Beginnings.of(letters, start[word], word)
            form = table.words.row[beginnings.owner]
            likelihood = _LIKELIHOOD_OF_FORM[table.other_name[form]]
            skips = likelihoods.LATER_WORD if is_later else likelihoods.AFTER_THE
            likelihood[table.words.place[beginnings.owner] > 0] *= skips
            beginnings = replace(beginnings, owner=table.name[form])
            found.append(cls(beginnings, ends, table.other_name[form], likelihood, is_later))
        return found

    def clean(self, reading: Reading, most: int | None = None) -> Found | None:
        """Nothing if there are over `most`."""
        rows = self.beginnings.exactly(reading.letters)
        if not len(rows) or (most is not None and len(rows) > most):
            return None
        start = self.beginnings.start.take(rows)
        ends = self.ends.take(start + np.arange(len(reading.letters))[:, None])
        end, differs = ends[-1], (ends[:-1] > 0) != reading.gaps[:, None]
        is_respaced = differs.any(axis=0)
        if reading.is_finished:
            is_respaced |= end == forms.NOTHING
        found = self._found(rows, end, reading, Match.CLEAN)
        if not self.is_later:
            found.match[end == forms.NAME] = Match.EXACT.value
        # Nobody knows where the spaces of a romanized name go.
        respaced = (is_respaced & (found.other_name != Match.SCRIPT.value)).nonzero()[0]
        if not len(respaced):
            return found
        found.likelihood[respaced] *= _LIKELIHOOD_OF_SPACING.take(end[respaced])
        if len(reading.words) > 2:  # One word may be typed as two, but hardly as three.
            splits = differs[reading.gaps][:, respaced].sum(axis=0)
            found.likelihood[respaced[splits > 1]] *= likelihoods.OTHER_SPACING
        found.other_name[respaced] = np.maximum(found.other_name[respaced], Match.SPELLING.value)
        return found

    def whole(self, reading: Reading, match: Match) -> Found | None:
        """Names that have just these letters."""
        rows = self.beginnings.exactly(reading.letters)
        if not len(rows):
            return None
        end = self._end(rows, len(reading.letters))
        is_whole = (end >= forms.MAIN_PART).nonzero()[0]
        if not len(is_whole):
            return None
        return self._found(rows[is_whole], end[is_whole], reading, match)

    def begun(self, letters: str) -> tuple[Numbers, Numbers]:
        """The names that begin with `letters`, and what ends there."""
        rows = self.beginnings.exactly(letters)
        return self.beginnings.owner.take(rows), self._end(rows, len(letters))

    def with_one_typo(self, reading: Reading, most: int, *, whole: bool = False) -> Found | None:
        edited = self.beginnings.with_one_edit(reading.letters, most)
        if edited is None:
            return None
        last = self.beginnings.start.take(edited.row) + np.intp(len(reading.letters) - 1)
        end = self.ends.take(last) * (edited.swapped | edited.wrong)
        end = np.maximum(end, self.ends.take(last + 1, mode="clip") * edited.dropped)
        end = np.maximum(end, self.ends.take(last - 1) * edited.extra)
        found = self._found(edited.row, end, reading, Match.TYPO)
        found.likelihood[:] *= _LIKELIHOOD_OF_TYPO.take(edited.dropped | edited.swapped)
        return Found(*(column[end >= forms.MAIN_PART] for column in found)) if whole else found

    def with_two_typos(self, reading: Reading) -> Found:
        rows, lengths = self.beginnings.with_two_edits(reading.letters)
        end = self._end(rows, lengths)
        return self._found(rows, end, reading.times(likelihoods.TWO_TYPOS), Match.TYPO)

    def _end(self, rows: Numbers, letters: Numbers | int) -> Numbers:
        return self.ends.take(self.beginnings.start.take(rows) + (letters - 1), mode="clip")

    def _found(self, rows: Numbers, end: Numbers, reading: Reading, match: Match) -> Found:
        by_end = _LIKELIHOOD_OF_LATER_END if self.is_later else _LIKELIHOOD_OF_END
        likelihood = self.likelihood.take(rows) * (by_end * reading.likelihood).take(end)
        other_name = self.other_name.take(rows)
        if reading.other_name:
            other_name = np.maximum(other_name, int(reading.other_name))
        matches = np.empty(len(rows), np.int8)
        matches.fill(match.value)
        return Found(self.beginnings.owner.take(rows), likelihood, matches, other_name)
