"""Matches a whole name and then the start of another, of one item, however they are spaced."""

from collections.abc import Iterator

import numpy as np

from nis_jax.matching import forms, likelihoods
from nis_jax.matching.matches import Found, Match
from nis_jax.matching.names import Bearers, Role
from nis_jax.matching.phrases import Phrases
from nis_jax.matching.ragged import Numbers

SHORTEST_NAME = 2
_LIKELIHOOD = likelihoods.CREATOR_AND_TITLE * likelihoods.OTHER_SPACING_OF_WHOLE


def creator_and_title(starts: Phrases, bearers: Bearers, letters: str) -> Iterator[Found]:
    """In either order, as in "adelehello". A letter between them is a slip for the space."""
    for cut in starts.beginnings.possible_starts(letters):
        if not SHORTEST_NAME <= cut <= len(letters) - SHORTEST_NAME:
            continue
        for slips in (0, 1):
            first, first_end = starts.begun(letters[: cut - slips])
            if not (first_end >= forms.MAIN_PART).any():
                continue
            second, second_end = starts.begun(letters[cut:])
            begun = _with_both(bearers, first[first_end >= forms.MAIN_PART], second)
            if not len(begun):
                continue
            whole = _with_both(
                bearers, first[first_end == forms.NAME], second[second_end == forms.NAME]
            )
            likelihood = _LIKELIHOOD * likelihoods.WORD_WITH_TYPO**slips
            for item, match, bonus in [
                (begun, Match.CLEAN, likelihoods.WHOLE_CREATOR),
                (whole, Match.EXACT, likelihoods.WHOLE_CREATOR * likelihoods.WHOLE_NAME),
            ]:
                each = np.full(len(item), likelihood * bonus)
                yield Found.alike(item, each, Match.TYPO if slips else match, Match.SPELLING)


def _with_both(bearers: Bearers, first: Numbers, second: Numbers) -> Numbers:
    """The items that have one of each list of names: one as their own, and the other not."""
    titled, credited = _by_role(bearers, first)
    then_titled, then_credited = _by_role(bearers, second)
    return np.array([*titled & then_credited, *credited & then_titled], np.int32)


def _by_role(bearers: Bearers, names: Numbers) -> tuple[set[int], set[int]]:
    """The items that have one of `names` as their own, and as their creator's."""
    item, role = bearers.of_names(names)
    is_own = role <= Role.ALIAS.value
    return set(item[is_own].tolist()), set(item[~is_own].tolist())
