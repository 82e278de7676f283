"""Matches a whole name and then the start of another, of one item, however they are spaced."""

from collections.abc import Iterator

import numpy as np

from nis_jax.matching import likelihoods
from nis_jax.matching.matches import Found, Match
from nis_jax.matching.names import Bearers, Role
from nis_jax.matching.phrases import Phrases
from nis_jax.matching.ragged import Numbers
from nis_jax.matching.readings import Reading

SHORTEST_NAME = 2


def creator_and_title(starts: Phrases, bearers: Bearers, reading: Reading) -> Iterator[Found]:
    """In either order, as in "adelehello". A letter between them is a slip for the space."""
    letters = reading.letters
    for cut in starts.beginnings.possible_starts(letters):
        if not SHORTEST_NAME <= cut <= len(letters) - SHORTEST_NAME:
            continue
        for slips in (0, 1):
            first = starts.whole(Reading((letters[: cut - slips],)), Match.CLEAN)
            if first is None or not len(first.item):
                continue
            second_names, is_whole = starts.begun(letters[cut:])
            titled, credited = _by_role(bearers, first.item)
            likelihood = likelihoods.CREATOR_AND_TITLE * likelihoods.OTHER_SPACING_OF_WHOLE
            likelihood *= likelihoods.WORD_WITH_TYPO**slips
            for names, match, bonus in [
                (second_names, Match.CLEAN, likelihoods.WHOLE_CREATOR),
                (second_names[is_whole], Match.EXACT, likelihoods.WHOLE_NAME),
            ]:
                then_titled, then_credited = _by_role(bearers, names)
                item = np.array([*titled & then_credited, *credited & then_titled], np.int32)
                each = np.full(len(item), likelihood * bonus)
                yield Found.alike(item, each, Match.TYPO if slips else match, Match.SPELLING)


def _by_role(bearers: Bearers, names: Numbers) -> tuple[set[int], set[int]]:
    """The items that have one of `names` as their own, and as their creator's."""
    item, role = bearers.of_names(names)
    is_own = role <= Role.ALIAS.value
    return set(item[is_own].tolist()), set(item[~is_own].tolist())
