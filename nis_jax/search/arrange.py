"""The step after the scorer: two rules for what a model cannot learn from clicks."""

import numpy as np
from jaxtyping import Float, Int

from nis_jax.core.catalog import Catalog
from nis_jax.core.lists import Lists
from nis_jax.features.built_in import Match
from nis_jax.retrieval.spelling import verbatim

EXACT_NAME_PLACE = 5


def arrange(
    one: Lists, relevance: Float[np.ndarray, " found"], catalog: Catalog
) -> tuple[list[int], Float[np.ndarray, " found"]]:
    """One list's order, and its scores in that order, raised where a rule moved an item up."""
    match = one.pair_features["match"][:, 0].astype(int)
    merit = 2 * np.maximum(match, Match.TYPO) + _as_punctuated(one, catalog)
    unclicked = np.flatnonzero(one.pair_features["item_clicks"] == 0)
    relevance = _better_matches_first(relevance, merit, among=unclicked)
    order = _with_an_exact_name_in_sight(np.lexsort((-merit, -relevance)).tolist(), match)
    best_from_here_down = np.maximum.accumulate(relevance[order][::-1])[::-1]
    return order, best_from_here_down


def _as_punctuated(one: Lists, catalog: Catalog) -> Int[np.ndarray, " found"]:
    """1 for a name with the accents and punctuation that were typed, which is never by accident."""
    typed = verbatim(one.prefix[0]).strip()
    if typed.isascii() and typed.replace(" ", "").isalnum():
        return np.zeros(len(one.item), int)
    items = map(catalog.__getitem__, one.item.tolist())
    names = (verbatim(f"{item.creator} {item.title} {item.aliases}") for item in items)
    return np.array([typed in name for name in names], int)


def _better_matches_first(
    relevance: Float[np.ndarray, " found"],
    merit: Int[np.ndarray, " found"],
    among: Int[np.ndarray, " chosen"],
) -> Float[np.ndarray, " found"]:
    """Raises each of `among` to the best score of those with less merit."""
    worst_first = among[np.lexsort((relevance[among], merit[among]))]
    raised = relevance.copy()
    raised[worst_first] = np.maximum.accumulate(relevance[worst_first])
    return raised


def _with_an_exact_name_in_sight(order: list[int], match: Int[np.ndarray, " found"]) -> list[int]:
    """People cannot click what they are never shown, so clicks would never lift it."""
    exact = np.flatnonzero(match[order] == Match.EXACT)
    if len(exact) and exact[0] >= EXACT_NAME_PLACE:
        order.insert(EXACT_NAME_PLACE - 1, order.pop(exact[0]))
    return order
