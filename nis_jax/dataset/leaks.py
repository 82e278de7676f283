"""Catches a column of the log that gives the click away, as one written after the click does.

A model would lean on it, score nearly perfectly in evaluation, and fail when it is served.
"""

import numpy as np
from jaxtyping import Bool, Float, Int

from nis_jax.core.catalog import Catalog, kinds
from nis_jax.core.errors import NisError
from nis_jax.core.lists import Lists, changes
from nis_jax.features.schema import Feature, Kind, Level, Provider, Schema
from nis_jax.features.signals import raw_values

SURE = 0.97
"""The share of its rows that are clicked, for a value to count as giving the click away."""
TOO_MANY = 0.8
"""The share of all clicks that such values may not reach. A good ranker is sure of fewer."""
CERTAIN = 0.995
"""A value that is clicked this often is a leak, however few of the clicks it is on."""
FEWEST_ROWS = 20
BANDS = 200


def check_no_leak(schema: Schema, lists: Lists, catalog: Catalog) -> None:
    for feature in schema:
        if feature.source == Provider.LOG and (evidence := _evidence(feature, lists, catalog)):
            raise NisError(
                f'The column "{feature.name}" gives the click away: {evidence}. A search cannot '
                "know that beforehand. Take it out of [log] features."
            )


def _evidence(feature: Feature, lists: Lists, catalog: Catalog) -> str | None:
    if feature.level == Level.PAIR:
        return _picks_out_rows(feature, lists.take(np.flatnonzero(lists.length > 1)))

    raw = lists.request_features[feature.name]
    has_click = lists.count(lists.clicked) > 0
    is_filled = ~np.isnan(raw.reshape(len(lists), -1)[:, 0])
    if min(has_click.sum(), (~has_click).sum()) >= FEWEST_ROWS:
        only_with_click = is_filled.sum() >= FEWEST_ROWS and has_click[is_filled].mean() >= SURE
        if only_with_click and has_click[~is_filled].mean() < 1 - SURE:
            return "it is filled in only where a list was clicked"
    return _names_the_click(feature, raw, lists, catalog)


def _picks_out_rows(feature: Feature, lists: Lists) -> str | None:
    if lists.clicked.all():
        return None
    raw = lists.pair_features[feature.name]
    values = np.nan_to_num(raw[:, 0] if raw.ndim > 1 else raw, nan=-np.inf)

    # What the rows without a click hold is usually nothing, or 0.
    distinct, rows = np.unique(values[~lists.clicked], return_counts=True)
    is_set = values != distinct[rows.argmax()]
    if is_set.sum() >= FEWEST_ROWS and lists.clicked[is_set].mean() >= CERTAIN:
        return "it is set only on rows that were clicked"

    band = _bands(feature, values)
    share = max(_given_away(band, lists.clicked), _given_away(band, lists.label))
    if share >= TOO_MANY:
        return f"its value alone picks out {share:.0%} of the clicked rows"
    return None


def _bands(feature: Feature, values: Float[np.ndarray, " rows"]) -> Int[np.ndarray, " rows"]:
    """Numbers the rows by their category, or by a narrow band of values."""
    if feature.kind == Kind.CATEGORY:
        return np.unique(values, return_inverse=True)[1]
    ordered = np.sort(values)
    edges = ordered[:: max(len(values) // BANDS, FEWEST_ROWS)]
    repeated = edges[~changes(edges)]  # A value that fills a band, such as 0, has it alone.
    return np.searchsorted(edges, values, "right") + np.searchsorted(repeated, values, "left")


def _given_away(band: Int[np.ndarray, " rows"], outcome: Bool[np.ndarray, " rows"]) -> float:
    rows, hits = np.bincount(band), np.bincount(band, outcome)
    is_sure = (rows >= FEWEST_ROWS) & (hits >= SURE * rows)
    return float(hits[is_sure].sum() / max(outcome.sum(), 1))


def _names_the_click(
    feature: Feature, raw: np.ndarray, lists: Lists, catalog: Catalog
) -> str | None:
    """As a column such as `clicked_type` does, on every row of its list."""
    owners, items = lists.owner[lists.clicked], lists.item[lists.clicked].tolist()
    if feature.kind != Kind.CATEGORY or len(items) < FEWEST_ROWS:
        return None
    clicked = catalog.take(items)
    facts = [(column, getattr(clicked, column)) for column in ("item_id", "title", "creator")]
    facts += [("type", clicked.type), ("type", [kinds(kind)[0] for kind in clicked.type])]
    facts += [("type", [kinds(kind)[-1] for kind in clicked.type])]  # Music or podcast.
    for column, names in facts:
        of_click = raw_values(feature, names)[:, 0]
        varies = np.unique(of_click, return_counts=True)[1].max() < SURE * len(items)
        if varies and (raw[owners, 0] == of_click).mean() >= SURE:
            return f"it holds the clicked item's {column}"
    return None
