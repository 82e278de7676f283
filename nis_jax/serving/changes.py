"""Items that were put or deleted, as the state keeps them."""

import json
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple, Self

from nis_jax.search.engine import Engine
from nis_jax.serving.state import State

Rows = Mapping[str, Mapping[str, Any] | None]
"""By item ID: its new row, or None if it is deleted."""


class Changes(NamedTuple):
    version: int = 0
    rows: Rows = MappingProxyType({})

    @classmethod
    def read(cls, state: State) -> Self:
        version = stored_version(state)  # First, so that a change in between is seen again.
        stored = state.read("SELECT item_id, row FROM items ORDER BY rowid")
        return cls(version, {item_id: row and json.loads(row) for item_id, row in stored})

    def then(self, rows: Rows) -> Self:
        return type(self)(self.version + 1, {**self.rows, **rows})

    def is_deleted(self, item_id: str | None) -> bool:
        return item_id is not None and item_id in self.rows and self.rows[item_id] is None

    def applied_to(self, original: Engine) -> Engine:
        if not self.rows:
            return original
        put = [row for row in self.rows.values() if row is not None]
        return original.changed(put, set(filter(self.is_deleted, self.rows)))


def stored_version(state: State) -> int:
    return int(state.read("SELECT items FROM versions")[0][0])


def store(state: State, rows: Rows) -> None:
    values = [(item_id, row and json.dumps(row)) for item_id, row in rows.items()]
    with state.writing() as database:
        database.executemany(
            "INSERT INTO items VALUES (?, ?) ON CONFLICT DO UPDATE SET row = excluded.row",
            values,
        )
        database.execute("UPDATE versions SET items = items + 1")
