"""Fetches whole sessions, a part of the log at a time, with their rows in the order typed."""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa

from nis_jax.core.catalog import NO_ITEM
from nis_jax.io.database import Database, literal
from nis_jax.io.layouts import Layout, Layouts

ROWS_AT_ONCE = 4_000_000
NO_RANK = NO_TIME = NO_TEXT = -1


@dataclass(frozen=True)
class Rows:
    """The columns of `_ordered_rows`, as arrays. `rows["prefix"]` holds indices into its texts."""

    columns: dict[str, np.ndarray]
    texts: dict[str, np.ndarray]
    layout: Layout

    def __len__(self) -> int:
        return len(self.columns["session"])

    def __getitem__(self, name: str) -> np.ndarray:
        return self.columns[name]

    def text(self, name: str, rows: np.ndarray) -> np.ndarray:
        return self.texts[name][self.columns[name][rows]]

    def take(self, rows: np.ndarray) -> Self:
        return replace(self, columns={name: each[rows] for name, each in self.columns.items()})


def ordered_parts(database: Database, layouts: Layouts) -> Iterator[Rows]:
    """The sessions of a part all have one layout."""
    kinds = len(layouts.kinds)
    parts = 1 + database.value("SELECT count() FROM rows") // ROWS_AT_ONCE
    numbered = f"SELECT *, session % {parts} AS part FROM rows"
    if kinds > 1:
        numbered = (
            f"SELECT rows.*, (session % {parts})::INT * {kinds} + coalesce(kind, 0) AS part "
            "FROM rows LEFT JOIN layouts USING (session)"
        )
    # Picking each part out of the table would read all of it for each.
    folder = database.folder / "parts"
    database.run(
        f"COPY ({numbered}) TO {literal(folder)} "
        "(FORMAT parquet, PARTITION_BY part, ROW_GROUP_SIZE 32768)"
    )
    for part in sorted(folder.glob("part=*")):
        layout = layouts.kinds[int(part.name.removeprefix("part=")) % kinds]
        files = ", ".join(map(literal, part.iterdir()))
        source = f"read_parquet([{files}], hive_partitioning = false)"
        yield _as_arrays(database.arrow(_ordered_rows(source, layout, layouts.click_files)), layout)
        shutil.rmtree(part)


def _ordered_rows(source: str, layout: Layout, click_files: list[int]) -> str:
    """Row order decides only what the columns leave open.

    Keystrokes that tie are sorted by their text, which puts a prefix before its continuations.
    A column that the layout lacks is the same on every row.
    """
    requests, join, order = "", "", "file, record"
    if click_files:
        order = f"file IN ({', '.join(map(str, click_files))}), {order}"
    if "request_id" in layout:
        # IDs that differ only in a final number count the keystrokes. Others say nothing of order.
        requests = r""", requests AS (
            SELECT session, request, min(time) AS sent, row_number() OVER () AS serial,
                CASE WHEN count(DISTINCT regexp_replace(request, '\d+$', ''))
                    OVER (PARTITION BY session) = 1
                THEN try_cast(regexp_extract(request, '\d+$') AS HUGEINT) END AS counter
            FROM part GROUP BY session, request
        )"""
        join = "LEFT JOIN requests USING (session, request)"
        sent = "coalesce(sent, time), " if "timestamp" in layout else ""
        order = f"{sent}counter, prefix, request, {'rank, ' * ('rank' in layout)}{order}"
    elif "timestamp" in layout:
        order = f"time, prefix, {'rank, ' * ('rank' in layout)}{order}"

    def optional(name: str, column: str, missing: int = 0) -> str:
        return f"coalesce({column}, {missing})" if name in layout else "0"

    return f"""
        WITH part AS (FROM {source}){requests}
        SELECT session, prefix, coalesce(index, {NO_ITEM}) AS item, click, intent, user, tag, file,
            COLUMNS('^(filter|propensity|own_column_[0-9]+)$'),
            {optional("rank", "part.rank", NO_RANK)} AS rank,
            {optional("timestamp", "part.time", NO_TIME)}::BIGINT AS time,
            {optional("search_id", "part.search")} AS search,
            {optional("request_id", "serial")} AS request,
            item IS NULL AS no_results
        FROM part LEFT JOIN item_index USING (item, by_title) {join}
        ORDER BY session, {order}
    """


def _as_arrays(table: pa.Table, layout: Layout) -> Rows:
    columns, texts = {}, {}
    for name in table.column_names:
        if pa.types.is_string(table[name].type):
            encoded = table[name].combine_chunks().dictionary_encode()
            columns[name] = encoded.indices.fill_null(NO_TEXT).to_numpy()
            texts[name] = encoded.dictionary.to_numpy(zero_copy_only=False)
        else:
            columns[name] = table[name].to_numpy()
    columns["own_row"] = np.zeros(len(table), bool)  # A click that was moved to its list.
    return Rows(columns, texts, layout)
