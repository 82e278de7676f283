"""From log files to lists with their clicks and intent."""

from collections.abc import Sequence
from dataclasses import dataclass

from etils import epath

from nis_jax.catalog import Catalog
from nis_jax.features.lists import Lists
from nis_jax.logs.database import open_database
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


def read_log(
    logs: Sequence[epath.PathLike], catalog_file: epath.PathLike | None, options: ReadOptions
) -> Log:
    files, tally = find_files(logs), Tally()
    with open_database() as database:
        load_catalog(database, catalog_file, options, tally)
        present = load_rows(database, files, options, tally)
        catalog = resolve_items(database, catalog_file is not None, tally)
        parts = [
            with_intent(clicked_searches(lists, tally), catalog)
            for lists in grouped_lists(database, present, tally)
        ]
    return Log(parts, catalog, "rank" in present, "timestamp" in present, tally)
