"""From log files to lists with their clicks and intent."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from jaxtyping import Bool

from nis_jax.core.catalog import Catalog
from nis_jax.core.errors import NisError
from nis_jax.core.lists import Lists
from nis_jax.features.schema import Provider, Schema
from nis_jax.io.database import open_database
from nis_jax.io.details import Facts
from nis_jax.io.finding import PathOrFrame, find_files
from nis_jax.io.grouping import group
from nis_jax.io.items import listed_items, load_catalog, resolve_items
from nis_jax.io.layouts import Layouts, find_layouts
from nis_jax.io.options import ReadOptions
from nis_jax.io.ordering import ordered_parts
from nis_jax.io.own_columns import (
    at_their_levels,
    catalog_signals,
    log_signals,
    only_at_their_levels,
)
from nis_jax.io.rows import load_rows
from nis_jax.io.searches import clicked_searches, with_intent
from nis_jax.io.tally import Tally


@dataclass(frozen=True)
class Log:
    parts: list[Lists]
    """The searches that have a click. A session is whole in one part, its lists in order."""
    catalog: Catalog
    has_rank: bool
    has_time: bool
    tally: Tally
    clicked_ranks: Facts
    """From 1."""
    tags: Facts
    """The actions, or the values of the column that was asked for."""
    listed: Bool[np.ndarray, " items"]
    """Which items are the catalog's. They come first. Without a catalog, it is all."""
    signals: Schema
    """The user's own features. They have yet to be fitted."""
    corrects_ranks: bool = True
    """Whether its clicks are to be corrected for position bias."""

    @cached_property
    def served(self) -> Catalog:
        return self.catalog if self.listed.all() else self.catalog.take(range(self.listed.sum()))


def read_log(
    logs: Sequence[PathOrFrame],
    catalog: PathOrFrame | Catalog | None,
    options: ReadOptions,
    *,
    tag: str | None = None,
    titles_needed: bool = True,
    known: Schema | None = None,
) -> Log:
    """With a model's `known` features, its own columns are read as those, or are missing."""
    if known is not None:
        options = replace(options, log_features=[f.name for f in known if f.source == Provider.LOG])
    files, tally = find_files(logs), Tally()
    with open_database() as database:
        load_catalog(database, catalog, options, tally)
        origins = load_rows(database, files, options, tag, tally)
        layouts = find_layouts(database, origins)
        items = resolve_items(database, catalog is not None, titles_needed, options, tally)
        listed = listed_items(database) | (catalog is None)
        if known is None:
            of_items = catalog_signals(items, options.catalog_features)
            signals = log_signals(database, options.log_features)
        else:
            of_items, signals = (), tuple(each for each in known if each.source == Provider.LOG)
        parts, ranks, tags = [], [], []
        for rows in ordered_parts(database, layouts):
            part = group(rows, [origin.name for origin in origins], signals, tally)
            del rows  # Not to hold two parts' rows at once.
            if part is None:
                continue
            lists = clicked_searches(part.lists, tally)
            parts.append(_with_common_columns(with_intent(lists, items), layouts, tally))
            ranks.append(part.clicked_ranks)
            tags.append(part.tags)
        counts_from_zero = database.value("SELECT min(rank) FROM rows") == 0
    if not parts:
        raise NisError("\n".join([f"{files[0]} has no lists to learn from.", *tally.lines()]))
    clicked_ranks = Facts.concatenate(ranks)
    if known is None:
        signals = at_their_levels(signals, parts)
    return Log(
        [only_at_their_levels(part, signals) for part in parts],
        items,
        has_rank=layouts.all_have("rank"),
        has_time=layouts.all_have("timestamp"),
        tally=tally,
        clicked_ranks=replace(clicked_ranks, value=clicked_ranks.value + counts_from_zero),
        tags=Facts.concatenate(tags),
        listed=listed,
        signals=of_items + signals,
        corrects_ranks=options.position_bias,
    )


def _with_common_columns(lists: Lists, layouts: Layouts, tally: Tally) -> Lists:
    """Ranks and times order a session's rows. To compare sessions, all of them must have them."""
    if layouts.some_lack("rank"):
        tally.noted["lists with no logged-order baseline, as some files have no rank"] += len(lists)
    if layouts.some_lack("timestamp"):
        tally.noted["lists not split by time, as some files have no timestamp"] += len(lists)
        return replace(lists, time=np.zeros_like(lists.time))
    return lists
