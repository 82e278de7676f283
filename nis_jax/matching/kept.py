"""Indexes kept in the cache folder, so that a catalog is indexed once.

A file has a header, each array once, and a JSON layout that says where they go. Its checksum is
tested as it is opened. It is mapped into memory, so that processes share it, and so it is only ever
replaced whole.
"""

import dataclasses
import hashlib
import json
import mmap
import os
import struct
import tempfile
import typing
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from nis_jax.core.catalog import Catalog
from nis_jax.matching.cache import Cache
from nis_jax.matching.index import NO_TEXTS, Index
from nis_jax.matching.names import Texts
from nis_jax.runtime import storage

KEPT = 8
_HEADER = struct.Struct("<QQ")
"""The checksum of all that follows, and where the layout begins."""
_ALIGNMENT = 64


def kept_index(catalog: Catalog, texts: Texts = NO_TEXTS) -> Index:
    """Built if it is not there or is damaged. The least recently opened make room."""
    key = _key(catalog, texts)
    path = storage.cache_folder() / "matching" / f"{key}.index"
    index = _loaded(path, key)
    if index is None:
        index = Index.of(catalog, texts)
        with suppress(OSError):  # A read-only or full disk only costs the next start its time.
            _save(index, path, key)
            index = _loaded(path, key) or index
    with suppress(OSError):
        os.utime(path)
        for old in sorted(path.parent.iterdir(), key=lambda each: -each.stat().st_mtime)[KEPT:]:
            old.unlink()
    return index


def _key(catalog: Catalog, texts: Texts) -> str:
    """Of the catalog and of the code that indexes it."""
    digest = hashlib.sha256()
    package = Path(__file__).parent
    for source in [*sorted(package.glob("*.py")), package.parent / "core" / "text.py"]:
        digest.update(source.read_bytes())
    for column in (catalog.title, catalog.creator, catalog.aliases, catalog.type, *texts.values()):
        digest.update(json.dumps(list(column)).encode())
    return digest.hexdigest()[:32]


def _save(index: Index, path: Path, key: str) -> None:
    arrays: dict[str, np.ndarray] = {}
    layout: dict[str, Any] = {"key": key, "index": _layout(index, arrays), "arrays": {}}
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
        try:
            file.seek(_ALIGNMENT)
            for name, array in arrays.items():
                layout["arrays"][name] = array.dtype.str, len(array), file.tell()
                file.write(np.ascontiguousarray(array).data)
                file.write(bytes(-file.tell() % _ALIGNMENT))
            layout_start = file.tell()
            file.write(json.dumps(layout).encode())
            file.flush()
            checksum = zlib.crc32(_mapped(Path(file.name))[_HEADER.size :])
            file.seek(0)
            file.write(_HEADER.pack(checksum, layout_start))
            file.close()
            os.replace(file.name, path)
        finally:
            Path(file.name).unlink(missing_ok=True)


def _mapped(path: Path) -> memoryview:
    with path.open("rb") as file:
        return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))


def _layout(value: Any, arrays: dict[str, Any]) -> Any:
    if isinstance(value, np.ndarray):
        name = f"array_{id(value)}"
        arrays[name] = value
        return name
    if dataclasses.is_dataclass(value):
        parts = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        kept = {name: part for name, part in parts.items() if not isinstance(part, Cache)}
        return {name: _layout(part, arrays) for name, part in kept.items()}
    return value


def _loaded(path: Path, key: str) -> Index | None:
    try:
        content = _mapped(path)
        checksum, layout_start = _HEADER.unpack_from(content)
        if zlib.crc32(content[_HEADER.size :]) != checksum:
            return None
        layout = json.loads(bytes(content[layout_start:]))
        arrays = {name: np.frombuffer(content, *at) for name, at in layout["arrays"].items()}
        return _assembled(Index, layout["index"], arrays) if layout["key"] == key else None
    except Exception:  # Damage can surface as nearly any error, and the cure is the same.
        return None


def _assembled(kind: Any, layout: Any, arrays: dict[str, Any]) -> Any:
    if isinstance(layout, dict):
        kinds = typing.get_type_hints(kind)
        return kind(
            **{name: _assembled(kinds[name], part, arrays) for name, part in layout.items()}
        )
    return arrays[layout] if isinstance(layout, str) else layout
