"""PMIP: prefix match, then item popularity."""

import functools

import numpy as np

from nis_jax.core import text
from nis_jax.core.catalog import Catalog
from nis_jax.core.lists import Lists
from nis_jax.evaluation.baselines.ranker import Prediction


class Pmip:
    """The prefix may match at the title's start, at a later word, or in the creator, in that order
    of merit. Among equal matches training clicks decide, and then catalog popularity."""

    def __init__(self, catalog: Catalog) -> None:
        popularity = np.nan_to_num(np.array(catalog.popularity, np.float64))
        self._popularity = np.unique(popularity, return_inverse=True)[1] / len(catalog)
        self._catalog = catalog
        self._names = functools.cache(self._names_of)

    def __call__(self, lists: Lists) -> Prediction:
        typed = [_spaced(prefix) for prefix in lists.prefix]
        pairs = zip(lists.owner.tolist(), lists.item.tolist(), strict=True)
        tiers = [_tier(typed[owner], *self._names(item)) for owner, item in pairs]
        # The bits of a half-precision number are a whole number in the same order.
        clicks = lists.pair_features["item_clicks"].view(np.uint16)
        return Prediction(np.array(tiers) * 2.0**16 + clicks + self._popularity[lists.item])

    @staticmethod
    def tiers(relevance: np.ndarray) -> np.ndarray:
        """How well each pair matched, from 0 to 3."""
        return relevance // 2**16

    def _names_of(self, item: int) -> tuple[str, str]:
        return _spaced(self._catalog.title[item] + " "), _spaced(self._catalog.creator[item] + " ")


def _tier(typed: str, title: str, creator: str) -> int:
    return title.startswith(typed) + (typed in title) + (typed in creator[:-1] + title)


def _spaced(name: str) -> str:
    """With a space before each word, so that `in` finds a prefix of any word."""
    folded = text.fold(name)
    return " " + " ".join(text.words(folded) or folded.split()) + " " * folded.endswith(" ")
