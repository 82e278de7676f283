"""Times `nis prepare` on a simulated log repeated, week after week, to the paper's 150M rows.

Usage: python benchmarks/paper_scale.py LOGS.parquet FOLDER
"""

import math
import sys
from pathlib import Path

import pyarrow.parquet as pq
from processes import NIS, measured

from nis_jax.catalog import built_in_catalog
from nis_jax.logs.database import literal, open_database

ROWS = 150_000_000

if __name__ == "__main__":
    logs, folder = sys.argv[1], Path(sys.argv[2])
    weeks, big = math.ceil(ROWS / pq.read_metadata(logs).num_rows), folder / "big.parquet"
    if not big.exists():
        folder.mkdir(parents=True, exist_ok=True)
        ids = (f"week || '-' || {x}_id AS {x}_id" for x in ("session", "user", "search", "request"))
        with open_database() as database:
            database.run(f"""COPY (
                SELECT log.* REPLACE ({", ".join(ids)}, timestamp + to_weeks(week) AS timestamp)
                FROM range({weeks}) AS weeks(week), read_parquet({literal(logs)}) AS log
            ) TO {literal(big)} (FORMAT parquet, COMPRESSION zstd)""")
    options = "--catalog", built_in_catalog(), "--out", folder / "dataset", "--overwrite"
    seconds, gigabytes, _ = measured(*NIS, "prepare", big, *options)
    print(f"{pq.read_metadata(big).num_rows:,} rows in {seconds:.0f} s and {gigabytes:.1f} GB")
