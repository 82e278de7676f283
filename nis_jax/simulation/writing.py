"""Simulated tables as files, in the format that a name's ending gives."""

from pathlib import Path

import pyarrow as pa
from etils import epath

from nis_jax.core.errors import NisError
from nis_jax.io.database import Database, literal, open_database
from nis_jax.runtime import storage

_FORMATS = {
    ".parquet": "FORMAT parquet, COMPRESSION zstd",
    ".csv": "FORMAT csv",
    ".tsv": "FORMAT csv, DELIMITER '\t'",
    ".jsonl": "FORMAT json",
}


def format_of(out: epath.Path) -> str:
    """DuckDB's options for writing it."""
    ending = Path(out.name.lower().removesuffix(".gz").removesuffix(".zst")).suffix
    if ending not in _FORMATS:
        raise NisError(f"{out}: expected a name that ends in {', '.join(_FORMATS)}.")
    return _FORMATS[ending]


def write_rows(database: Database, query: str, out: epath.Path) -> int:
    """Returns their number."""
    local = database.folder / out.name.lower()
    rows: int = database.value(f"COPY ({query}) TO {literal(local)} ({format_of(out)})")
    out.parent.mkdir(parents=True, exist_ok=True)
    storage.copy(local, out)
    return rows


def write_table(table: pa.Table, out: epath.PathLike) -> int:
    with open_database() as database:
        database.connection.register("simulated", table)
        return write_rows(database, "FROM simulated", epath.Path(out))
