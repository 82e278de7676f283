"""Presents a user's file as a table of text, whatever its format."""

import io
import lzma
import re
import shutil
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import IO

import duckdb
from etils import epath
from fsspec.compression import compr
from fsspec.utils import infer_compression

from nis_jax.core.errors import NisError, is_from_a_bucket
from nis_jax.io import events
from nis_jax.io.columns import Columns
from nis_jax.io.database import Database
from nis_jax.io.delimited import delimited_table
from nis_jax.io.finding import File
from nis_jax.io.guesses import with_guesses
from nis_jax.io.in_memory import NamedFrame
from nis_jax.io.options import ReadOptions
from nis_jax.io.records import json_table, parquet_table
from nis_jax.io.sheet import MAX_LINE_BYTES, Sheet
from nis_jax.runtime import storage


@contextmanager
def open_table(
    database: Database, path: File, schema: Columns, options: ReadOptions
) -> Iterator[Sheet]:
    """DuckDB gets a plain local name, since it would take `x[1].csv` for a glob."""
    local = database.folder / "input"
    try:
        form = _copy(path, local, options.encoding)
        if form == "parquet":
            table = parquet_table(database, str(path), local)
        elif _holds_nothing(local):
            table = Sheet.empty(str(path))
        elif re.match(r"\s*\[?\s*\{", _head(local)):
            table = json_table(database, str(path), local, _head(local))
        else:
            table = delimited_table(str(path), local, schema, options.columns)
        table = replace(
            table, database=database, is_event_log=form == "events", optional=options.optional
        )
        yield with_guesses(table, schema, options.columns)
    except (duckdb.InvalidInputException, duckdb.ConversionException) as error:
        cause = str(error).splitlines()[0].partition("Error: ")[2].replace(str(local), str(path))
        raise NisError(f"{path} cannot be read: {cause.rstrip('. ')}. Export it again.") from None
    finally:
        local.unlink(missing_ok=True)


def _copy(path: File, local: Path, encoding: str) -> str:
    """Puts the file at `local`: Parquet as it is, and anything else as UTF-8 text.

    Returns which it is: `parquet`, `events` or `text`.
    """
    if isinstance(path, NamedFrame):
        path.write(local)
        return "parquet"
    compression = infer_compression(path.name)
    try:
        with _open(path, compression) as file:
            opening = file.read(32)
        is_parquet = opening.startswith(b"PAR1")
        is_event_log = events.is_ours(opening, str(path))
        with _open(path, compression) as file:
            if is_event_log:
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
        if not is_parquet and _head(local).count("\0") > 4:  # UTF-16, and not one stray byte.
            raise UnicodeError
    except UnicodeError:
        raise NisError(
            f"{path} is not {encoding} text. If it is CSV, TSV or JSON Lines, name its encoding, "
            "as in --encoding cp1252 or --encoding utf-16; if not, export it as one of those."
        ) from None
    except Exception as error:
        damaged = (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)
        is_other = getattr(error, "errno", None) is not None or is_from_a_bucket(error)
        if isinstance(error, damaged) or (compression and not is_other):
            raise NisError(f"{path} cannot be decompressed: {error}. Copy it again.") from None
        raise
    if is_event_log:
        return "events"
    return "parquet" if is_parquet else "text"


def _copy_text(text: IO[str], copy: IO[str]) -> None:
    """Without a byte-order mark, and with lines of only spaces made empty."""
    copy.write(text.read(1).removeprefix("\ufeff"))
    while chunk := text.read(2**20) + text.readline(MAX_LINE_BYTES):
        copy.write(re.sub(r"\n[ \t]+(?=\n|$)", "\n", "\n" + chunk)[1:])


@contextmanager
def _open(path: epath.Path, compression: str | None) -> Iterator[IO[bytes]]:
    with storage.reading(path) as file:
        if compression == "gzip" and storage.is_remote(path):
            # A .gz that is also stored with `Content-Encoding: gzip` arrives unpacked.
            compression = "gzip" if file.read(2) == b"\x1f\x8b" else None
            file.seek(0)
        if compression == "zip" and len(zipfile.ZipFile(file).namelist()) != 1:
            raise zipfile.BadZipFile("it must hold exactly one file")
        yield compr[compression](file, mode="rb")


def _head(local: Path) -> str:
    with local.open(encoding="utf-8") as file:
        return file.read(4096)


def _holds_nothing(local: Path) -> bool:
    return local.stat().st_size < 4096 and "".join(_head(local).split()) in ("", "[]")
