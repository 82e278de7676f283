"""What a log says beyond what training needs: clicked ranks, and one more column."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from jaxtyping import Int, Shaped, UInt64

from nis_jax.core.lists import Lists


@dataclass(frozen=True)
class Facts:
    """Values that belong to lists. A list may have any number of them."""

    session: UInt64[np.ndarray, " facts"]
    turn: Int[np.ndarray, " facts"]
    value: Shaped[np.ndarray, " facts"]

    @classmethod
    def about(
        cls, lists: Lists, index: Int[np.ndarray, " facts"], value: Shaped[np.ndarray, " facts"]
    ) -> Self:
        return cls(lists.session[index], lists.turn[index], value)

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        names = ("session", "turn", "value")
        return cls(*(np.concatenate([getattr(part, name) for part in parts]) for name in names))

    def of(self, lists: Lists) -> tuple[Int[np.ndarray, " found"], Shaped[np.ndarray, " found"]]:
        """The facts about `lists`: which list each is about, and its value."""
        _, session = np.unique(np.concatenate([lists.session, self.session]), return_inverse=True)
        keys, wanted = np.split(
            session << 32 | np.concatenate([lists.turn, self.turn]), [len(lists)]
        )
        order, found = np.argsort(keys), np.isin(wanted, keys)
        return order[np.searchsorted(keys[order], wanted[found])], self.value[found]
