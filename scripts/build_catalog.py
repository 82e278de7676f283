"""Turns data/catalog.txt into data/catalog.parquet. data/README.md describes the text's format.

Usage: python scripts/build_catalog.py
"""

import hashlib
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from nis_jax.simulation import invented

DATA = Path(__file__).parent.parent / "data"
SCHEMA = pa.schema(
    each for each in invented.SCHEMA if each.name not in ("language", "release_date")
)
TYPE_OF_LABEL = {
    "artist": "artist",
    "tracks": "track",
    "albums": "album",
    "playlists": "playlist",
    "show": "show",
}
ENTRY = re.compile(
    r"""
    (?P<title>[^@]+) \s @(?P<popularity>100|\d\d?)
    (?: \s by \s (?P<creator>[^@]+?) )?
    (?: \s feat\. \s (?P<featured>[^@]+?) )?
    (?: \s aka \s (?P<aliases>[^@]+?) )?
    """,
    re.VERBOSE,
)


def build(path: Path) -> pa.Table:
    """Raises a ValueError that names the line, if one is wrong."""
    items: dict[str, dict[str, Any]] = {}
    genres = artist = ""
    for place, label, rest in labelled_lines(path):
        if label == "genres":
            genres, artist = rest, ""
            continue
        if label not in TYPE_OF_LABEL:
            raise ValueError(f"{place}: expected genres, {', '.join(TYPE_OF_LABEL)} and a colon.")
        kind = TYPE_OF_LABEL[label]
        is_artists_work = kind in ("track", "album")
        if is_artists_work and not artist:
            raise ValueError(f"{place}: these {label} have no artist. Put an artist line above.")

        for text in map(str.strip, rest.split(";")):
            entry = ENTRY.fullmatch(text)
            if entry is None:
                raise ValueError(f'{place}: cannot read "{text}"; expected TITLE @0 to TITLE @100.')
            item = item_of(entry, kind, artist if is_artists_work else "", genres)
            if item["item_id"] in items:
                raise ValueError(f'{place}: "{item["title"]}" is listed twice. Remove one.')
            items[item["item_id"]] = item
        if not is_artists_work:
            artist = item["title"] if kind == "artist" else ""
    return pa.Table.from_pylist(list(items.values()), SCHEMA)


def labelled_lines(path: Path) -> Iterator[tuple[str, str, str]]:
    """Each line's place, the label before its colon, and the rest."""
    lines = path.read_text(encoding="utf-8-sig").splitlines()
    for number, line in enumerate(map(str.strip, lines), start=1):
        if line and not line.startswith("#"):
            label, _, rest = line.partition(":")
            yield f"{path}, line {number}", label, rest.strip()


def item_of(entry: re.Match[str], kind: str, artist: str, genres: str) -> dict[str, Any]:
    title, creator = entry["title"], entry["creator"] or artist
    return {
        "item_id": item_id(kind, title, creator),
        "type": kind,
        "title": title,
        "creator": creator,
        "popularity": int(entry["popularity"]),
        "aliases": entry["aliases"] or "",
        "featured": entry["featured"] or "",
        "genres": genres,
    }


def item_id(kind: str, title: str, creator: str) -> str:
    """A show keeps its ID when it moves to another publisher."""
    parts = [kind, title, "" if kind == "show" else creator]
    digest = hashlib.sha1("\0".join(parts).encode()).hexdigest()
    return f"{kind}:{digest[:10]}"


if __name__ == "__main__":
    try:
        table = build(DATA / "catalog.txt")
    except ValueError as error:
        sys.exit(str(error))
    pq.write_table(table, DATA / "catalog.parquet", compression="zstd")
    print(f"Wrote {len(table):,} items to {DATA / 'catalog.parquet'}.")
