"""The matches of the first key or two, worked out as the index is built.

They are a quarter of all keystrokes and match the most items, and there are few of them.
"""

import string
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from jaxtyping import Float32

from nis_jax.matching import ragged
from nis_jax.matching.beginnings import Beginnings
from nis_jax.matching.matches import Found, Matches, best_of
from nis_jax.matching.ragged import Numbers
from nis_jax.matching.vocabulary import Vocabulary

FEWEST_NAMES = 300
"""Keys that begin fewer names than this are matched quickly enough when they are typed."""
_KEYS = string.digits + string.ascii_lowercase


@dataclass(frozen=True)
class FirstKeys:
    prefixes: Vocabulary
    offsets: Numbers
    """Where each prefix's matches begin in the arrays below."""
    item: Numbers
    likelihood: Float32[np.ndarray, " n"]
    match: Numbers
    other_name: Numbers

    @classmethod
    def none(cls) -> Self:
        return cls(Vocabulary([]), np.zeros(1, np.int32), *best_of(Found.joined([])))

    @classmethod
    def of(cls, names: Beginnings, matches_of: Callable[[str], Matches]) -> Self:
        def common(prefixes: list[str]) -> list[str]:
            return [each for each in prefixes if len(names.exactly(each)) >= FEWEST_NAMES]

        single = common(list(_KEYS))
        prefixes = sorted(single + common([first + key for first in single for key in _KEYS]))
        if not prefixes:
            return cls.none()
        matches = list(map(matches_of, prefixes))
        offsets = ragged.offsets_of(np.array([len(each.item) for each in matches]))
        columns = map(np.concatenate, zip(*matches, strict=True))
        return cls(Vocabulary(prefixes), offsets, *columns)

    def get(self, prefix: str) -> Matches | None:
        at = self.prefixes.number(prefix.lower()) if prefix.isascii() else -1
        if at < 0:
            return None
        own = slice(*self.offsets[at : at + 2].tolist())
        matches = Matches(
            self.item[own], self.likelihood[own], self.match[own], self.other_name[own]
        )
        return matches.read_only()
