"""The catalog that a benchmark runs on: the one named with --catalog, or else an invented one."""

import argparse
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from nis_jax.core.catalog import Catalog, Item
from nis_jax.simulation.invented import invented_catalog

ITEMS, LARGE_ITEMS = 65_667, 310_446
"""The sizes of the real catalogs in docs/data-sources.md."""


def add_catalog_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--catalog",
        metavar="FILE.parquet",
        help="With item_id, type, title, creator and popularity. Default: an invented catalog.",
    )


def catalog_table(path: str | None, items: int = ITEMS) -> pa.Table:
    return pq.read_table(path) if path else invented_catalog(items)


def catalog_file(path: str | None, folder: Path, items: int = ITEMS) -> str:
    """An invented catalog is written into the folder."""
    if path:
        return path
    invented = str(folder / "invented.parquet")
    folder.mkdir(parents=True, exist_ok=True)
    pq.write_table(catalog_table(None, items), invented)
    return invented


def invented_in_ascii(items: int) -> Catalog:
    """Those of that many whose names are ASCII, and so need no package to fold them."""
    catalog = plain_catalog(None, items)
    names = enumerate(zip(catalog.title, catalog.creator, strict=True))
    return catalog.take([item for item, name in names if "".join(name).isascii()])


def plain_catalog(path: str | None, items: int = ITEMS) -> Catalog:
    """Without `read_catalog`, which needs DuckDB."""
    return Catalog.of(
        Item(row["item_id"], row["title"], row["creator"] or "", row["type"], row["popularity"])
        for row in catalog_table(path, items).to_pylist()
    )
