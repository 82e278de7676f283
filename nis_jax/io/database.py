"""A scratch DuckDB database, and the quoting that keeps users' text out of its SQL."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from nis_jax.runtime import storage

# DuckDB's own gives the same number by way of a string of bits, in three times the time.
_FASTER_HASH = "CREATE MACRO md5_number_lower(text) AS (md5_number(text) >> 64)::UBIGINT"


@dataclass(frozen=True)
class Database:
    connection: duckdb.DuckDBPyConnection
    folder: Path

    def run(self, sql: str, *parameters: object) -> duckdb.DuckDBPyConnection:
        return self.connection.execute(sql, parameters)

    def value(self, sql: str, *parameters: object) -> Any:
        return self.run(sql, *parameters).fetchall()[0][0]

    def arrow(self, sql: str) -> pa.Table:
        return self.connection.sql(sql).to_arrow_table()


@contextmanager
def open_database() -> Iterator[Database]:
    """On disk, so that logs larger than memory spill. It never downloads an extension."""
    config: dict[str, Any] = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "memory_limit": "2GB",
    }
    with storage.scratch() as folder, duckdb.connect(folder / "logs.db", config=config) as session:
        session.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
        session.execute(_FASTER_HASH)
        yield Database(session, folder)


def literal(text: object) -> str:
    return "'" + str(text).replace("'", "''") + "'"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
