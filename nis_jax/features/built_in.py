"""The features that need no column of the user's. `docs/layout.md` shows how to add one.

A new one goes last: the network's weights are in this order.
"""

from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from nis_jax.core.catalog import TYPES, Catalog, usual_type
from nis_jax.core.lists import Lists
from nis_jax.features.schema import OTHER_CATEGORY, Feature, Kind, Level, Provider, Schema

RECENT = 0.25
"""The half-life of recent clicks, as a share of the log's lists."""


class Count(NamedTuple):
    """How many people did something, for each value of a key, before the request."""

    by: tuple[str, ...]
    """Of `prefix` and `item`, in that order."""
    events: str
    """One of `dataset.counting.EVENTS`."""
    half_life: float | None = None


class BuiltIn(NamedTuple):
    feature: Feature
    switches: tuple[str, ...]
    """A model reads the feature if any of these settings of its config is on."""
    counted: Count | None = None
    of_items: Callable[[Catalog], np.ndarray] | None = None
    of_lists: Callable[[Lists, Catalog], np.ndarray] | None = None
    """With none of the three, the feature comes with the counts or from retrieval."""
    labels: tuple[str, ...] = ()
    """A category's names, from code 1 on."""


class Match(IntEnum):
    """How retrieval found an item: one of the first four, and perhaps one of the rest."""

    CHOSEN = 1
    """Only because people chose it for this prefix."""
    TYPO = 2
    """With a typo, or with other spacing."""
    CLEAN = 3
    EXACT = 4
    """The whole of a title or an alias, with or without the creator."""
    ALIAS = 5
    SCRIPT = 6
    SPELLING = 7
    """Such as `kesha` for Ke$ha."""


def _type_codes(catalog: Catalog) -> np.ndarray:
    code_of = {name: code for code, name in enumerate(TYPES, start=1)}
    codes = [code_of.get(usual_type(kind), OTHER_CATEGORY) for kind in catalog.type]
    return np.array(codes, np.float32).reshape(-1, 1)


def _pair_count(name: str, centre: float) -> Feature:
    return Feature(name, Level.PAIR, Kind.COUNT, centre=centre)


def _prefix_count(name: str, centre: float, scale: float) -> Feature:
    return Feature(name, Level.REQUEST, Kind.COUNT, centre=centre, scale=scale, for_intent=True)


_ITEM, _PREFIX, _BOTH = ("item",), ("prefix",), ("prefix", "item")
_DECLARED = (
    BuiltIn(_pair_count("item_clicks", 0.5), ("item_counts",), Count(_ITEM, "clicked")),
    BuiltIn(
        _pair_count("item_recent_clicks", 0.5), ("recent_counts",), Count(_ITEM, "clicked", RECENT)
    ),
    BuiltIn(_prefix_count("prefix_lists", 3.0, 0.4), ("prefix_counts",), Count(_PREFIX, "typed")),
    BuiltIn(_prefix_count("prefix_music", 3.0, 0.4), ("prefix_counts",), Count(_PREFIX, "music")),
    BuiltIn(
        _prefix_count("prefix_podcast", 2.0, 0.4), ("prefix_counts",), Count(_PREFIX, "podcast")
    ),
    BuiltIn(_prefix_count("prefix_unknown", 0.0, 1.0), ("prefix_counts",)),
    BuiltIn(_pair_count("pair_relevant", 0.0), ("prefix_counts",), Count(_BOTH, "wanted")),
    BuiltIn(_pair_count("pair_clicks", 0.0), ("prefix_counts",), Count(_BOTH, "clicked")),
    BuiltIn(
        Feature("all_clicks", Level.REQUEST, Kind.COUNT, centre=9.0, scale=0.3),
        ("item_counts", "recent_counts", "prefix_counts"),
    ),
    BuiltIn(
        Feature("type", Level.ITEM, Kind.CATEGORY, categories=1 + len(TYPES)),
        ("item_type",),
        of_items=_type_codes,
        labels=tuple(TYPES),
    ),
    BuiltIn(
        Feature("popularity", Level.ITEM, Kind.NUMBER),
        ("popularity",),
        of_items=lambda catalog: np.array(catalog.popularity, np.float64),
    ),
    BuiltIn(
        Feature(
            "match",
            Level.PAIR,
            Kind.CATEGORY,
            Provider.RETRIEVAL,
            categories=1 + len(Match),
            slots=2,
        ),
        ("match_features",),
        labels=tuple(match.name.lower() for match in Match),
    ),
)

BUILT_IN = {each.feature.name: each for each in _DECLARED}
COUNTS = {name: each.counted for name, each in BUILT_IN.items() if each.counted}


def built_in_schema() -> Schema:
    return tuple(each.feature for each in BUILT_IN.values())
