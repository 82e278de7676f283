"""The step after the scorer: three rules for what a model cannot learn from clicks."""

import numpy as np
from jaxtyping import Bool, Float

from nis_jax.core import text
from nis_jax.core.catalog import Catalog
from nis_jax.core.lists import Lists
from nis_jax.matching.matches import Match

EXACT_NAME_PLACE = 5
TYPED_OUT = 7
"""A name of this many characters is not typed whole on the way to another."""


def arrange(
    one: Lists, relevance: Float[np.ndarray, " found"], catalog: Catalog
) -> tuple[list[int], Float[np.ndarray, " found"]]:
    """One list's order, and its scores in that order, raised where a rule moved an item up."""
    if one.prefix[0].strip():
        likelihood = one.pair_features["match_likelihood"]
        relevance = _better_matches_first(one, relevance, catalog)
        order = _with_an_exact_name_in_sight(np.lexsort((-likelihood, -relevance)).tolist(), one)
    else:  # An empty box offers the person's recent choices, in that order.
        order = list(range(len(relevance)))
    best_from_here_down = np.maximum.accumulate(relevance[order][::-1])[::-1]
    return order, best_from_here_down


def _has_evidence(one: Lists) -> Bool[np.ndarray, " found"]:
    """Whether anyone has clicked the item, or the person has a reason to want it."""
    features = one.pair_features
    has_evidence = features["item_clicks"] > 0
    for name in ("item_plays", "creator_plays"):
        if name in features:
            has_evidence |= features[name] > 0
    return has_evidence


def _better_matches_first(
    one: Lists, relevance: Float[np.ndarray, " found"], catalog: Catalog
) -> Float[np.ndarray, " found"]:
    """No item is below one of its type that matches worse and has nothing else for it.

    That one is as popular or, beside an exact name, at most as popular.
    """
    items, likelihood = one.item.tolist(), one.pair_features["match_likelihood"]
    kind = np.array([hash(catalog.type[item]) for item in items])
    popularity = np.array([catalog.popularity[item] or 0 for item in items])
    is_exact = one.pair_features["match"][:, :1] == Match.EXACT.value
    is_rival = (popularity[:, None] == popularity) | (is_exact & (popularity[:, None] > popularity))
    is_beaten = is_rival & (likelihood[:, None] > likelihood) & (kind[:, None] == kind)
    beaten = np.where(is_beaten & ~_has_evidence(one), relevance, -np.inf)
    return np.maximum(relevance, beaten.max(axis=1, initial=-np.inf))


def _with_an_exact_name_in_sight(order: list[int], one: Lists) -> list[int]:
    """People cannot click what they are never shown, so clicks would never lift it.

    A long name that is typed out comes first, unless others chose something else for it.
    """
    exact = np.flatnonzero(one.pair_features["match"][order, 0] == Match.EXACT.value)
    if not len(exact):
        return order
    is_typed_out = len(text.plain(one.prefix[0]).strip()) >= TYPED_OUT
    was_chosen = one.request_features["prefix_unknown"][0] == 0 and (
        one.pair_features["pair_relevant"][order[0]] > 0
    )
    place = 0 if is_typed_out and not was_chosen else EXACT_NAME_PLACE - 1
    if exact[0] > place:
        order.insert(place, order.pop(exact[0]))
    return order
