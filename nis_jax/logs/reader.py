"""From log files to lists with their clicks and intent."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from etils import epath

from nis_jax.catalog import Catalog
from nis_jax.features.lists import Lists
from nis_jax.logs.database import open_database
from nis_jax.logs.details import Facts
from nis_jax.logs.files import find_files
from nis_jax.logs.grouping import grouped_lists
from nis_jax.logs.items import load_catalog, resolve_items
from nis_jax.logs.options import ReadOptions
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
        present = load_rows(database, files, options, tag, tally)
        items = resolve_items(database, catalog is not None, titles_needed, tally)
        parts = [
            part._replace(lists=with_intent(clicked_searches(part.lists, tally), items))
            for part in grouped_lists(database, present, tally)
        ]
        counts_from_zero = database.value("SELECT min(rank) FROM rows") == 0
    ranks = Facts.concatenate([part.clicked_ranks for part in parts])
    return Log(
        [part.lists for part in parts],
        items,
        has_rank="rank" in present,
        has_time="timestamp" in present,
        tally=tally,
        clicked_ranks=replace(ranks, value=ranks.value + counts_from_zero),
        tags=Facts.concatenate([part.tags for part in parts]),
    )
