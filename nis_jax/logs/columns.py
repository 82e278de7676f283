"""The columns we read, and what else people call them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from nis_jax.errors import NisError


@dataclass(frozen=True)
class Schema:
    names: dict[str, tuple[str, ...]]
    """Each column, with its other spellings."""
    required: tuple[tuple[str, ...], ...] = ()
    """A file needs one column from each group."""

    def recognised(self, header: Sequence[str], renamed: Mapping[str, str]) -> int:
        """How many of our columns a candidate header line names."""
        found = {column_key(name) for name in header}
        return sum(any(key in found for key in self._keys(name, renamed)) for name in self.names)

    def match(self, file: str, header: Sequence[str], renamed: Mapping[str, str]) -> dict[str, int]:
        """Where in the header each of our columns is."""
        keys = [column_key(name) for name in header]
        found = ", ".join(name[:40] for name in header[:40])
        places = {}
        for name in self.names:
            key = next((key for key in self._keys(name, renamed) if key in keys), None)
            if key is not None and keys.count(key) > 1:
                raise NisError(f"{file} has two {name} columns (found: {found}). Remove one.")
            if key is not None:
                places[name] = keys.index(key)
            # A name that logs and catalogs share may be meant for only one of them.
            shared = name in LOG.names and name in CATALOG.names
            if name in renamed and key != column_key(renamed[name]) and not shared:
                raise NisError(
                    f'{file} has no column "{renamed[name]}" (found: {found}). '
                    f"Correct --column {name}=NAME."
                )
        for group in self.required:
            if not places.keys() & group:
                raise NisError(
                    f"{file} has no {' or '.join(group)} column (found: {found}). "
                    f"Name it with --column {group[0]}=NAME."
                )
        return places

    def _keys(self, name: str, renamed: Mapping[str, str]) -> list[str]:
        taken = {column_key(theirs) for ours, theirs in renamed.items() if ours in self.names}
        usual = [key for key in map(column_key, (name, *self.names[name])) if key not in taken]
        return [column_key(renamed[name]), *usual] if name in renamed else usual


def column_key(name: str) -> str:
    return re.sub(r"[\s_-]", "", name.casefold())


LOG = Schema(
    {
        "session_id": (),
        "prefix": ("query prefix", "query"),
        "item_id": (),
        "title": ("candidate",),
        "click": ("clicked", "label"),
        "rank": ("position",),
        "intent": ("query intent type",),
        "timestamp": (),
        "request_id": (),
        "search_id": (),
        "user_id": (),
        "action": (),
    },
    required=(("session_id",), ("prefix",), ("item_id", "title"), ("click",)),
)

CATALOG = Schema(
    {"item_id": (), "title": (), "type": (), "creator": (), "popularity": (), "aliases": ()},
    required=(("item_id",), ("title",)),
)
