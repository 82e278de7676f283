"""From log files to lists with their clicks and intent."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from etils import epath

from nis_jax.catalog import Catalog
from nis_jax.errors import NisError
from nis_jax.features.lists import Lists
from nis_jax.logs.database import open_database
from nis_jax.logs.details import Facts
from nis_jax.logs.files import find_files
from nis_jax.logs.grouping import group
from nis_jax.logs.items import load_catalog, resolve_items
from nis_jax.logs.layouts import Layouts, find_layouts
from nis_jax.logs.options import ReadOptions
from nis_jax.logs.ordering import ordered_parts
from nis_jax.logs.rows import load_rows
from nis_jax.logs.searches import clicked_searches, with_intent
from nis_jax.logs.tally import Tally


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
    empty_lists: Lists
    """The other keystrokes of the searches in `parts`: those that found nothing."""


def read_log(
    logs: Sequence[epath.PathLike],
    catalog: epath.PathLike | Catalog | None,
    options: ReadOptions,
    *,
    tag: str | None = None,
    titles_needed: bool = True,
) -> Log:
    files, tally = find_files(logs), Tally()
    with open_database() as database:
        load_catalog(database, catalog, options, tally)
        origins = load_rows(database, files, options, tag, tally)
        layouts = find_layouts(database, origins)
        items = resolve_items(database, catalog is not None, titles_needed, tally)
        parts, empty_lists, ranks, tags = [], [], [], []
        for rows in ordered_parts(database, layouts):
            part = group(rows, [origin.name for origin in origins], tally)
            del rows  # Not to hold two parts' rows at once.
            if part is None:
                continue
            lists, empty = clicked_searches(part.lists, tally)
            parts.append(_with_common_columns(with_intent(lists, items), layouts, tally))
            empty_lists.append(empty)
            ranks.append(part.clicked_ranks)
            tags.append(part.tags)
        counts_from_zero = database.value("SELECT min(rank) FROM rows") == 0
    if not parts:
        raise NisError("\n".join([f"{files[0]} has no lists to learn from.", *tally.lines()]))
    clicked_ranks = Facts.concatenate(ranks)
    return Log(
        parts,
        items,
        has_rank=layouts.all_have("rank"),
        has_time=layouts.all_have("timestamp"),
        tally=tally,
        clicked_ranks=replace(clicked_ranks, value=clicked_ranks.value + counts_from_zero),
        tags=Facts.concatenate(tags),
        empty_lists=Lists.concatenate(empty_lists),
    )


def _with_common_columns(lists: Lists, layouts: Layouts, tally: Tally) -> Lists:
    """Ranks and times order a session's rows. To compare sessions, all of them must have them."""
    if layouts.some_lack("rank"):
        tally.noted["lists with no logged-order baseline, as some files have no rank"] += len(lists)
    if layouts.some_lack("timestamp"):
        tally.noted["lists not split by time, as some files have no timestamp"] += len(lists)
        return replace(lists, time=np.zeros_like(lists.time))
    return lists
