"""The columns we read, and what else people call them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from nis_jax.core.errors import NisError
from nis_jax.core.text import column_key

Renamed = Mapping[str, str | list[str]]
"""Our name for a column, and what the files call it: of several names, the first that a file has.

`log.item_id` is for logs alone, and `catalog.item_id` for the catalog alone.
"""


@dataclass(frozen=True)
class Columns:
    names: dict[str, tuple[str, ...]]
    """Each column, with its other spellings."""
    required: tuple[tuple[str, ...], ...] = ()
    """A file needs one column from each group."""
    kind: str = ""
    """`log` or `catalog`, as in `Renamed`."""

    def find(self, header: Sequence[str], renamed: Renamed) -> dict[str, int]:
        """Where in the header each of our columns is, for those that it has."""
        keys = [column_key(name) for name in header]
        places = {}
        for name, spellings in self._spellings(renamed).items():
            if found := [key for key in spellings if key in keys]:
                places[name] = keys.index(found[0])
        return places

    def match(self, file: str, header: Sequence[str], renamed: Renamed) -> dict[str, int]:
        """As `find`, for a header that must have each required or renamed column, once."""
        keys = [column_key(name) for name in header]
        found = ", ".join(name[:40] for name in header[:40])
        places = self.find(header, renamed)
        for name in self.names:
            key = keys[places[name]] if name in places else ""
            if key and keys.count(key) > 1:
                name = f'"{header[places[name]]}"' if name.startswith("own_column") else name
                raise NisError(f"{file} has two {name} columns (found: {found}). Remove one.")
            given = self.given(name, renamed)
            may_be_for_others = self._is_shared(name) and f"{self.kind}.{name}" not in renamed
            if given and key not in map(column_key, given) and not may_be_for_others:
                wanted = " or ".join(f'"{theirs}"' for theirs in given)
                raise NisError(
                    f"{file} has no column {wanted} (found: {found}). Correct --column {name}=NAME."
                )
        for group in self.required:
            if not places.keys() & group:
                raise NisError(
                    f"{file} has no {' or '.join(group)} column (found: {found}). "
                    f"Name it with --column {group[0]}=NAME."
                )
        return places

    def given(self, name: str, renamed: Renamed) -> list[str]:
        """What the user says that this kind of file calls a column."""
        for_all = as_names(renamed.get(name, []))
        for_this_kind = as_names(renamed.get(f"{self.kind}.{name}", []))
        return for_this_kind + for_all if self._is_shared(name) else for_all + for_this_kind

    def _is_shared(self, name: str) -> bool:
        """Whether a plain `--column` for it may be meant for another kind of file."""
        return name in LOG.names and (name in CATALOG.names or self.kind == HISTORY.kind)

    def _spellings(self, renamed: Renamed) -> dict[str, list[str]]:
        """The keys that each column may have, best first."""
        given = {name: list(map(column_key, self.given(name, renamed))) for name in self.names}
        taken = {key for keys in given.values() for key in keys}
        return {
            name: given[name] + [k for k in map(column_key, (name, *others)) if k not in taken]
            for name, others in self.names.items()
        }


def as_names(names: str | Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


LOG = Columns(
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
        "filter": (),
        "propensity": (),
    },
    required=(("session_id",), ("prefix",), ("item_id", "title"), ("click",)),
    kind="log",
)

CATALOG = Columns(
    {
        "item_id": ("track uri", "track id", "id", "uri"),
        "title": ("track name", "track title", "name"),
        "type": (),
        "creator": (),
        "popularity": (),
        "aliases": (),
    },
    required=(("title",),),
    kind="catalog",
)

HISTORY = Columns(
    {
        "user_id": ("user", "username"),
        "item_id": ("spotify track uri", "track uri", "track id", "item"),
        "timestamp": ("ts", "time", "played at", "event time", "end time", "created at", "date"),
        "count": ("plays", "play count"),
    },
    required=(("user_id",), ("item_id",)),
    kind="history",
)
