"""The features that need no column of the user's. `docs/layout.md` shows how to add one.

A new one goes last: the network's weights are in this order.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nis_jax.core.catalog import TYPES, Catalog, usual_type
from nis_jax.core.lists import Lists
from nis_jax.core.times import DAY_MS
from nis_jax.features.schema import OTHER_CATEGORY, Feature, Kind, Level, Provider, Schema
from nis_jax.features.taste import POOLED
from nis_jax.matching.matches import Match

RECENT = 0.25
"""The half-life of recent clicks, as a share of the log's lists."""
HALF_LIVES = {"": None, "_month": 30.0 * DAY_MS, "_days": 3.0 * DAY_MS, "_hour": DAY_MS / 24}
"""Of a person's own plays, by the ending of the feature's name."""
PER = 10_000
"""Retrieval's likelihoods and shares are held as counts, out of this many."""


class Count(NamedTuple):
    """Events before the request, for each value of a key.

    With `person` in the key, it counts that person's plays. Otherwise it counts people.
    """

    by: tuple[str, ...]
    """`prefix` or `person`, or `item` or `creator`, or one of each."""
    events: str
    """One of `dataset.counting.EVENTS`, or for a person `played`, `listed` or `podcast`."""
    half_life: float | None = None


class BuiltIn(NamedTuple):
    feature: Feature
    switches: tuple[str, ...]
    """A model reads the feature if any of these settings of its config is on."""
    counted: Count | None = None
    of_items: Callable[[Catalog], np.ndarray] | None = None
    of_lists: Callable[[Lists, Catalog], np.ndarray] | None = None
    """With none of the three, the feature comes with the counts, the taste or retrieval."""
    labels: tuple[str, ...] = ()
    """A category's names, from code 1 on."""


def _type_codes(catalog: Catalog) -> np.ndarray:
    code_of = {name: code for code, name in enumerate(TYPES, start=1)}
    codes = [code_of.get(usual_type(kind), OTHER_CATEGORY) for kind in catalog.type]
    return np.array(codes, np.float32).reshape(-1, 1)


def _pair_count(name: str, centre: float) -> Feature:
    return Feature(name, Level.PAIR, Kind.COUNT, centre=centre)


def _prefix_count(name: str, centre: float, scale: float) -> Feature:
    return Feature(name, Level.REQUEST, Kind.COUNT, centre=centre, scale=scale, for_intent=True)


def _retrieved(name: str, centre: float, switch: str = "match_features") -> BuiltIn:
    return BuiltIn(
        Feature(name, Level.PAIR, Kind.COUNT, Provider.RETRIEVAL, centre, 0.3), (switch,)
    )


def _plays(name: str, by: str, events: str) -> list[BuiltIn]:
    """A count of the person's plays for each of `HALF_LIVES`."""
    return [
        BuiltIn(
            Feature(name + ending, Level.PAIR, Kind.COUNT, Provider.HISTORY, scale=0.7),
            ("history",),
            Count(("person", by), events, half_life),
        )
        for ending, half_life in HALF_LIVES.items()
    ]


def _person(name: str, events: str) -> BuiltIn:
    feature = Feature(name, Level.REQUEST, Kind.COUNT, Provider.HISTORY, scale=0.2, for_intent=True)
    return BuiltIn(feature, ("history",), Count(("person",), events))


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
    _retrieved("match_likelihood", 0.0),
    _retrieved("match_share", 0.0),
    _retrieved("own_share", 0.0, "history"),
    *_plays("item_plays", "item", "played"),
    *_plays("creator_plays", "creator", "listed"),
    _person("all_plays", "listed"),
    _person("podcast_plays", "podcast"),
    BuiltIn(
        Feature("taste_pool", Level.REQUEST, Kind.POOL, Provider.HISTORY, slots=POOLED),
        ("history",),
    ),
    BuiltIn(Feature("taste", Level.PAIR, Kind.EMBEDDED, Provider.HISTORY), ("history",)),
)

BUILT_IN = {each.feature.name: each for each in _DECLARED}
_COUNTED = {name: each.counted for name, each in BUILT_IN.items() if each.counted}
COUNTS = {name: count for name, count in _COUNTED.items() if "person" not in count.by}
PERSONAL_COUNTS = {name: count for name, count in _COUNTED.items() if "person" in count.by}


def built_in_schema(has_embeddings: bool = False) -> Schema:
    needless = () if has_embeddings else (Kind.POOL, Kind.EMBEDDED)
    return tuple(each.feature for each in BUILT_IN.values() if each.feature.kind not in needless)
