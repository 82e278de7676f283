"""What a feature is, and how each kind becomes columns of numbers.

A feature has *raw* values, which datasets store, and *columns*, which the scorer is given. Storage,
batching, the network and LambdaMART all iterate over features, and know none of them by name.
"""

from collections.abc import Callable, Mapping, Sequence
from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

NO_CATEGORY, OTHER_CATEGORY = -1, 0
MOST_QUANTILES = 1000


class Level(StrEnum):
    REQUEST = "request"
    ITEM = "item"
    PAIR = "pair"
    """Also whatever changes with time, such as an item's clicks so far."""


class Kind(StrEnum):
    COUNT = "count"
    """Raw: log(1 + count). One column, centred and scaled."""
    NUMBER = "number"
    """Raw: the number. Three columns, from its percentile in training."""
    CATEGORY = "category"
    """Raw: a code or hash in each of `slots`. A column for each slot, with its code."""
    DATE = "date"
    """Raw: days since 1970. Two columns: whether it is known, and that."""
    POOL = "pool"
    """Raw and columns: `slots` rows of the table of embeddings, then a weight for each."""
    EMBEDDED = "embedded"
    """Raw and column: a row of that table. The scorer compares it with the request's pool."""


class Provider(StrEnum):
    BUILT_IN = "built-in"
    RETRIEVAL = "retrieval"
    HISTORY = "history"
    CATALOG = "catalog"
    LOG = "log"


class Feature(NamedTuple):
    name: str
    level: Level
    kind: Kind
    source: Provider = Provider.BUILT_IN
    centre: float = 0.0
    """For a date from a log with no times: the day on which its age is taken."""
    scale: float = 1.0
    categories: int = 0
    """How many codes there are, OTHER_CATEGORY included."""
    slots: int = 1
    """How many categories one value can list."""
    for_intent: bool = False
    """Whether the intent head reads it too."""

    @property
    def columns(self) -> int:
        by_slot = {Kind.NUMBER: 3, Kind.DATE: 2, Kind.POOL: 2}
        return self.slots * by_slot.get(self.kind, 1)

    @property
    def is_own(self) -> bool:
        """Whether it is one of the user's own columns."""
        return self.source in (Provider.CATALOG, Provider.LOG)

    @property
    def is_optional(self) -> bool:
        """Whether a request may well come without it."""
        return self.source in (Provider.RETRIEVAL, Provider.LOG)

    def missing(self, rows: int) -> Float[np.ndarray, "rows ..."]:
        shape = (rows, self.columns) if self.kind in (Kind.CATEGORY, Kind.POOL) else (rows,)
        return np.full(shape, np.nan, np.float32)


Schema = tuple[Feature, ...]
Scales = Mapping[str, Any]
"""For a number, its sorted quantiles. For a hashed category, the sorted hashes that have a code."""


def schema_as_json(schema: Schema) -> list[dict[str, Any]]:
    return [feature._asdict() for feature in schema]


def schema_from_json(stored: Sequence[Mapping[str, Any]]) -> Schema:
    features = (Feature(**each) for each in stored)
    return tuple(
        each._replace(level=Level(each.level), kind=Kind(each.kind), source=Provider(each.source))
        for each in features
    )


def places(schema: Schema, level: Level) -> dict[Feature, slice]:
    """Where each feature of a level is, among that level's columns."""
    found, start = {}, 0
    for feature in schema:
        if feature.level == level:
            found[feature] = slice(start, start + feature.columns)
            start += feature.columns
    return found


def columns_of(
    schema: Schema, level: Level, raw: Mapping[str, np.ndarray], rows: int, scales: Scales
) -> Float[np.ndarray, "rows columns"]:
    """All the features of one level. One that `raw` lacks is missing."""
    parts = [np.empty((rows, 0), np.float32)]
    for feature in schema:
        if feature.level == level:
            values = raw[feature.name] if feature.name in raw else feature.missing(rows)
            parts.append(_ENCODERS[feature.kind](feature, values, scales.get(feature.name)))
    return np.concatenate(parts, axis=1, dtype=np.float32)


def quantiles(values: Float[np.ndarray, " n"], count: int = MOST_QUANTILES) -> list[float]:
    known = values[~np.isnan(values)]
    if not len(known):
        return []
    levels = (np.arange(count) + 0.5) / count
    return list(map(float, np.quantile(known, levels, method="lower")))


def mid_ranks(ordered: Float[np.ndarray, " n"], values: Float[np.ndarray, " m"]) -> np.ndarray:
    """How many of `ordered` are below each value, with equal ones counting half."""
    return (ordered.searchsorted(values, "left") + ordered.searchsorted(values, "right")) / 2


def _count_columns(feature: Feature, raw: np.ndarray, _: None) -> np.ndarray:
    logs = np.fmax(raw, 0, dtype=np.float32)  # A missing count is zero.
    return ((logs - np.float32(feature.centre)) * np.float32(feature.scale))[:, None]


def _number_columns(_: Feature, raw: np.ndarray, quantiles: np.ndarray) -> np.ndarray:
    """Whether it is known, its percentile, and a log of that which spreads out the top.

    Percentiles make the columns the same whatever scale the number is on.
    """
    known = ~np.isnan(raw) & (len(quantiles) > 0)
    percentile = (mid_ranks(quantiles, raw) + 0.5) / (len(quantiles) + 1)
    columns = np.stack([known, 4 * percentile - 2, -np.log1p(-percentile) - 1], axis=-1)
    return columns * known[:, None]


def _category_columns(feature: Feature, raw: np.ndarray, hashes: np.ndarray | None) -> np.ndarray:
    codes = raw = raw[:, : feature.slots]
    if hashes is not None:
        place = hashes.searchsorted(raw)
        is_known = np.append(hashes, np.nan)[place] == raw
        codes = np.where(is_known, 1 + place, OTHER_CATEGORY)
    columns = np.full((len(raw), feature.slots), NO_CATEGORY, np.float32)
    np.copyto(columns[:, : raw.shape[1]], codes, where=~np.isnan(raw))
    return columns


def _date_columns(_: Feature, raw: np.ndarray, __: None) -> np.ndarray:
    known = ~np.isnan(raw)
    return np.stack([known, np.where(known, raw, 0)], axis=-1)


def _row_columns(feature: Feature, raw: np.ndarray, _: None) -> np.ndarray:
    return np.fmax(raw, 0).reshape(len(raw), feature.columns)  # Row 0 is no embedding.


_ENCODERS: dict[Kind, Callable[[Feature, np.ndarray, Any], np.ndarray]] = {
    Kind.COUNT: _count_columns,
    Kind.NUMBER: _number_columns,
    Kind.CATEGORY: _category_columns,
    Kind.DATE: _date_columns,
    Kind.POOL: _row_columns,
    Kind.EMBEDDED: _row_columns,
}
