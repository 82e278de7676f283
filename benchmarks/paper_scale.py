"""Times `nis prepare` on a simulated log repeated, week after week, to the paper's 150M rows."""

import argparse
import math
from pathlib import Path

import pyarrow.parquet as pq
from catalogs import add_catalog_option, catalog_file
from processes import NIS, measured

from nis_jax.io.database import literal, open_database

ROWS, SESSIONS_A_WEEK = 150_000_000, 50_000


def repeat(week: Path, big: Path) -> None:
    weeks = math.ceil(ROWS / pq.read_metadata(week).num_rows)
    ids = (f"week || '-' || {x}_id AS {x}_id" for x in ("session", "user", "search", "request"))
    with open_database() as database:
        database.run(f"""COPY (
            SELECT log.* REPLACE ({", ".join(ids)}, timestamp + to_weeks(week) AS timestamp)
            FROM range({weeks}) AS weeks(week), read_parquet({literal(week)}) AS log
        ) TO {literal(big)} (FORMAT parquet, COMPRESSION zstd)""")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="The log is kept here. Use one for each catalog.")
    add_catalog_option(parser)
    given = parser.parse_args()
    catalog = catalog_file(given.catalog, given.folder)
    week, big = given.folder / "week.parquet", given.folder / "big.parquet"
    if not big.exists():
        measured(
            *NIS, "simulate", "--catalog", catalog, "--sessions", SESSIONS_A_WEEK, "--out", week
        )
        repeat(week, big)
    options = "--catalog", catalog, "--out", given.folder / "dataset", "--overwrite"
    seconds, gigabytes, _ = measured(*NIS, "prepare", big, *options)
    print(f"{pq.read_metadata(big).num_rows:,} rows in {seconds:.0f} s and {gigabytes:.1f} GB")
