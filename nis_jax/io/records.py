"""Parquet and JSON, whose values have types, as tables of text."""

import itertools
from contextlib import suppress
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from nis_jax.io.database import Database, identifier, literal
from nis_jax.io.sheet import MAX_LINE_BYTES, Sheet


def parquet_table(database: Database, name: str, local: Path) -> Sheet:
    with suppress(pa.ArrowException, OSError):  # DuckDB says what is wrong with a damaged file.
        if not pq.read_metadata(local).num_rows:
            return Sheet.empty(name)
    source = f"read_parquet({literal(local)}, hive_partitioning = false, file_row_number = true)"
    columns = database.run(f"DESCRIBE FROM {source}").fetchall()[:-1]

    def as_text(column: str, kind: str) -> str:
        if kind.endswith("]") or kind.startswith(("STRUCT", "MAP")):
            return f"to_json({column})::VARCHAR"
        if kind.startswith("TIMESTAMP"):
            return f"epoch_us({column})::VARCHAR"
        if kind in ("FLOAT", "DOUBLE"):  # Data frames turn IDs into floats when one is missing.
            return rf"regexp_replace(nullif({column}::VARCHAR, 'nan'), '^(-?\d{{1,15}})\.0$', '\1')"
        if kind.startswith("DECIMAL"):
            return rf"regexp_replace({column}::VARCHAR, '\.0+$', '')"
        return f"decode({column})" if kind == "BLOB" else f"{column}::VARCHAR"

    return Sheet(
        name,
        header=[column for column, *_ in columns],
        cells=[as_text(identifier(column), kind) for column, kind, *_ in columns],
        source=f"(SELECT *, file_row_number + 1 AS __record FROM {source})",
        place=lambda record: f"row {record}",
        float32_cells=frozenset(
            as_text(identifier(column), kind) for column, kind, *_ in columns if kind == "FLOAT"
        ),
    )


def json_table(database: Database, name: str, local: Path, head: str) -> Sheet:
    is_array = head.lstrip().startswith("[")
    objects = (
        f"read_json_objects({literal(local)}, hive_partitioning = false, "
        f"format = '{'array' if is_array else 'newline_delimited'}', "
        f"maximum_object_size = {MAX_LINE_BYTES}) WITH ORDINALITY"
    )
    # Search engines export each document inside an envelope.
    document = "coalesce(json->'_source', json)" if '"_source"' in head else "json"
    documents = f"(SELECT {document} AS document, ordinality AS __record FROM {objects})"
    keys = database.run(f"SELECT DISTINCT unnest(json_keys(document)) FROM {documents} ORDER BY 1")
    header = [key for (key,) in keys.fetchall()]
    pointers = [literal("/" + key.replace("~", "~0").replace("/", "~1")) for key in header]

    def place(record: int) -> str:
        if is_array:
            return f"object {record}"
        with local.open(encoding="utf-8") as file:
            lines = (number for number, line in enumerate(file, start=1) if line.strip())
            return f"line {next(itertools.islice(lines, record - 1, None))}"

    return Sheet(
        name,
        header=header,
        cells=[f"cells[{index + 1}]" for index in range(len(header))],
        source=f"(SELECT document->>[{', '.join(pointers)}] AS cells, __record FROM {documents})",
        place=place,
    )
