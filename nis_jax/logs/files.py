"""Finds users' files, and presents each as a table of text whatever its format."""

import glob
import io
import itertools
import lzma
import os
import re
import shutil
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import duckdb
import fsspec
from etils import epath
from fsspec.compression import compr
from fsspec.utils import infer_compression

from nis_jax import storage
from nis_jax.errors import NisError
from nis_jax.logs import events
from nis_jax.logs.columns import Schema
from nis_jax.logs.database import Database, identifier, literal
from nis_jax.logs.delimited import delimited_table
from nis_jax.logs.options import ReadOptions
from nis_jax.logs.table import MAX_LINE_BYTES, Table


def find_files(patterns: Sequence[epath.PathLike]) -> list[epath.Path]:
    """Expands globs and folders, passing over their `_SUCCESS`, `.crc` and empty files."""
    files: dict[epath.Path, epath.Path] = {}
    for pattern in map(os.fspath, patterns):
        paths = [epath.Path(pattern)] if epath.Path(pattern).exists() else _glob(pattern)
        found = [file for path in paths for file in (_walk(path) if path.is_dir() else [path])]
        if not found:
            raise NisError(f"{pattern}: no such file, or nothing in it. Check the path.")
        files |= {storage.absolute(file): file for file in found}
    return list(files.values())


def _glob(pattern: str) -> list[epath.Path]:
    if storage.is_remote(pattern):
        scheme, system = pattern.partition("://")[0], fsspec.url_to_fs(pattern)[0]
        return _data_among([f"{scheme}://{name}" for name in system.glob(pattern)])
    return _data_among(glob.glob(pattern, recursive=True))


def _walk(folder: epath.Path) -> Iterator[epath.Path]:
    for path in _data_among(list(folder.iterdir())):
        yield from _walk(path) if path.is_dir() else [path]


def _data_among(names: Sequence[epath.PathLike]) -> list[epath.Path]:
    """In natural order, so that part-2 comes before part-10."""
    paths = [path for path in map(epath.Path, names) if not path.name.startswith(("_", "."))]
    paths = [path for path in paths if path.is_dir() or path.stat().length]
    paths = [path for path in paths if not events.is_unwritten(path)]
    return sorted(paths, key=lambda path: re.sub(r"\d+", lambda n: n[0].zfill(20), str(path)))


@contextmanager
def open_table(
    database: Database, path: epath.Path, schema: Schema, options: ReadOptions
) -> Iterator[Table]:
    """DuckDB gets a plain local name, since it would take `x[1].csv` for a glob."""
    local = database.folder / "input"
    try:
        if _copy(path, local, options.encoding) == "parquet":
            yield _parquet_table(database, str(path), local)
        elif re.match(r"\s*\[?\s*\{", _head(local)):
            yield _json_table(database, str(path), local)
        else:
            yield delimited_table(str(path), local, schema, options.columns)
    except (duckdb.InvalidInputException, duckdb.ConversionException) as error:
        cause = str(error).splitlines()[0].partition("Error: ")[2].replace(str(local), str(path))
        raise NisError(f"{path} cannot be read: {cause.rstrip('. ')}. Export it again.") from None
    finally:
        local.unlink(missing_ok=True)


def _copy(path: epath.Path, local: Path, encoding: str) -> str:
    """Puts the file at `local`: Parquet as it is, and anything else as UTF-8 text."""
    compression = infer_compression(path.name)
    try:
        with _open(path, compression) as file:
            opening = file.read(32)
        is_parquet = opening.startswith(b"PAR1")
        with _open(path, compression) as file:
            if events.is_ours(opening, str(path)):
                with local.open("wb") as raw_copy:
                    events.copy_whole_rows(file, raw_copy)
            elif not is_parquet:
                with local.open("w", encoding="utf-8") as copy:
                    _copy_text(io.TextIOWrapper(file, encoding), copy)
            elif compression or storage.is_remote(path):
                with local.open("wb") as raw_copy:
                    shutil.copyfileobj(file, raw_copy)
            else:
                local.symlink_to(storage.absolute(path))
        if not is_parquet and "\0" in _head(local):
            raise UnicodeError
    except UnicodeError:
        raise NisError(
            f"{path} is not {encoding} text. If it is CSV, TSV or JSON Lines, name its encoding, "
            "as in --encoding cp1252 or --encoding utf-16; if not, export it as one of those."
        ) from None
    except Exception as error:
        damaged = (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)
        if isinstance(error, damaged) or (compression and getattr(error, "errno", None) is None):
            raise NisError(f"{path} cannot be decompressed: {error}. Copy it again.") from None
        raise
    return "parquet" if is_parquet else "text"


def _copy_text(text: IO[str], copy: IO[str]) -> None:
    """Without a byte-order mark, and with lines of only spaces made empty."""
    copy.write(text.read(1).removeprefix("\ufeff"))
    while chunk := text.read(2**20) + text.readline(MAX_LINE_BYTES):
        copy.write(re.sub(r"\n[ \t]+(?=\n|$)", "\n", "\n" + chunk)[1:])


@contextmanager
def _open(path: epath.Path, compression: str | None) -> Iterator[IO[bytes]]:
    with path.open("rb") as file:
        if compression == "zip" and len(zipfile.ZipFile(file).namelist()) != 1:
            raise zipfile.BadZipFile("it must hold exactly one file")
        yield compr[compression](file, mode="rb")


def _head(local: Path) -> str:
    with local.open(encoding="utf-8") as file:
        return file.read(4096)


def _parquet_table(database: Database, name: str, local: Path) -> Table:
    source = f"read_parquet({literal(local)}, hive_partitioning = false, file_row_number = true)"
    columns = database.run(f"DESCRIBE FROM {source}").fetchall()[:-1]

    def as_text(column: str, kind: str) -> str:
        if kind.endswith("]") or kind.startswith(("STRUCT", "MAP")):
            return f"to_json({column})::VARCHAR"
        if kind.startswith("TIMESTAMP"):
            return f"epoch_us({column})::VARCHAR"
        if kind in ("FLOAT", "DOUBLE"):  # Data frames turn IDs into floats when one is missing.
            return rf"regexp_replace(nullif({column}::VARCHAR, 'nan'), '\.0$', '')"
        return f"decode({column})" if kind == "BLOB" else f"{column}::VARCHAR"

    return Table(
        name,
        header=[column for column, *_ in columns],
        cells=[as_text(identifier(column), kind) for column, kind, *_ in columns],
        source=f"(SELECT *, file_row_number + 1 AS __record FROM {source})",
        place=lambda record: f"row {record}",
    )


def _json_table(database: Database, name: str, local: Path) -> Table:
    is_array = _head(local).lstrip().startswith("[")
    objects = (
        f"read_json_objects({literal(local)}, hive_partitioning = false, "
        f"format = '{'array' if is_array else 'newline_delimited'}', "
        f"maximum_object_size = {MAX_LINE_BYTES}) WITH ORDINALITY"
    )
    # Search engines export each document inside an envelope.
    document = "coalesce(json->'_source', json)" if '"_source"' in _head(local) else "json"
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

    return Table(
        name,
        header=header,
        cells=[f"cells[{index + 1}]" for index in range(len(header))],
        source=f"(SELECT document->>[{', '.join(pointers)}] AS cells, __record FROM {documents})",
        place=place,
    )
