"""The items that can be ranked."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Int

from nis_jax.core.facets import Facet, Groups, parts_of
from nis_jax.core.filters import TYPE
from nis_jax.core.reuse import knowing
from nis_jax.core.text import column_key

NO_ITEM = -1
UNKNOWN_INTENT, MUSIC, PODCAST = -1, 0, 1
TYPES = {
    "artist": MUSIC,
    "track": MUSIC,
    "album": MUSIC,
    "playlist": MUSIC,
    "music": MUSIC,
    "show": PODCAST,
    "episode": PODCAST,
    "podcast": PODCAST,
}
"""The types that the model tells apart. Saved weights depend on their order."""
_OTHER_NAMES = {
    "artist": ("band", "singer", "musician", "composer"),
    "track": ("song", "recording", "music track"),
    "album": ("single", "ep", "compilation", "release", "music album"),
    "playlist": ("mix",),
    "music": (),
    "show": ("podcast show", "podcast series"),
    "episode": ("podcast episode",),
    "podcast": (),
}
USUAL_TYPE = {
    name.replace(" ", gap) + plural: usual
    for usual, others in _OTHER_NAMES.items()
    for name in (usual, *others)
    for gap in (" ", "_", "-", "")
    for plural in ("", "s")
}
"""From each spelling of a type, such as `songs` or `podcast_episode`, to one of `TYPES`."""
INTENT_OF_TYPE = {name: TYPES[usual] for name, usual in USUAL_TYPE.items()}


def usual_type(item_type: str) -> str:
    return USUAL_TYPE.get(item_type, item_type)


def kinds(item_type: str) -> list[str]:
    """The type filters that an item of this type passes, each by its usual name."""
    intent = INTENT_OF_TYPE.get(item_type)
    if intent is None:
        return [item_type]
    return [usual_type(item_type), "music" if intent == MUSIC else "podcast"]


class Item(NamedTuple):
    item_id: str
    title: str
    creator: str = ""
    type: str = ""
    popularity: float | None = None
    aliases: str = ""


@dataclass(frozen=True)
class Catalog:
    """Items by column. Elsewhere an item is its index here."""

    item_id: list[str]
    title: list[str]
    creator: list[str]
    type: list[str]
    popularity: list[float | None]
    aliases: list[str]
    fields: Mapping[str, list[Any]] = field(default_factory=dict)
    """The user's own columns that the config names, as they were written."""
    searched: Sequence[str] = field(default_factory=list)
    """Those of `fields` that are searched, besides the names."""
    filtered: Sequence[str] = field(default_factory=list)
    """The columns that a request may filter by, besides the type."""
    shown: Sequence[str] = field(default_factory=list)
    distinct: str = ""
    """The column whose value the versions of one thing share."""
    lists: Sequence[str] = field(default_factory=list)
    """Those of `fields` whose cells are lists, with | between values."""
    unused: Sequence[str] = field(default=(), compare=False)
    """The columns of its file that were not read."""

    @classmethod
    def of(cls, items: Iterable[Item], fields: Mapping[str, list[Any]] | None = None) -> Self:
        columns = list(zip(*items, strict=True)) or [()] * len(Item._fields)
        named: dict[str, Any] = dict(zip(Item._fields, map(list, columns), strict=True))
        return cls(**named, fields=fields or {})

    def columns(self) -> dict[str, list[Any]]:
        """Those that every catalog has."""
        return {name: getattr(self, name) for name in Item._fields}

    def as_json(self) -> dict[str, Any]:
        """What `Catalog(**…)` takes."""
        own = {"fields": dict(self.fields), "searched": list(self.searched)}
        roles = {name: getattr(self, name) for name in ("filtered", "shown", "distinct", "lists")}
        roles = {name: value for name, value in roles.items() if value}
        return self.columns() | (own if self.fields else {}) | roles

    def column(self, name: str) -> list[Any] | None:
        """One of `fields`, or one that every catalog has, however its name is spelled."""
        if name in self.fields:
            return self.fields[name]
        if name in Item._fields:
            return self.columns()[name]
        columns = {**self.fields, **self.columns()}
        return next((v for k, v in columns.items() if column_key(k) == column_key(name)), None)

    def value(self, name: str, item: int) -> Any:
        """As a client gets it."""
        cell = (self.column(name) or [])[item]
        if name in self.lists or name == "aliases":
            return list(filter(None, map(str.strip, parts_of(cell or ""))))
        return cell

    def facet(self, name: str) -> Facet | None:
        """None if there is no such column."""
        if name not in self._facets and (column := self._filtered_column(name)) is not None:
            self._facets[name] = Facet.of(column, kinds if name == TYPE else parts_of)
        return self._facets.get(name)

    @cached_property
    def groups(self) -> Groups | None:
        column = self.column(self.distinct) if self.distinct else None
        return None if column is None else Groups.of(column)

    def changed(self, kept: Bool[np.ndarray, " items"], added: Self) -> Self:
        """The kept items, and then the added ones. It reuses what has been worked out."""
        is_kept = kept.tobytes()

        def joined(old: Mapping[str, list[Any]], new: Mapping[str, list[Any]]) -> dict[str, Any]:
            return {name: [*itertools.compress(old[name], is_kept), *new[name]] for name in old}

        columns = joined(self.columns(), added.columns())
        facets = dict(self._facets)
        return knowing(
            replace(self, **columns, fields=joined(self.fields, added.fields)),
            intent=np.append(self.intent[kept], added.intent),
            groups=self.groups and self.groups.changed(kept, added.column(self.distinct) or []),
            _facets={
                name: facet.changed(kept, added._filtered_column(name) or [])
                for name, facet in facets.items()
            },
        )

    def _filtered_column(self, name: str) -> list[Any] | None:
        return self.type if name == TYPE else self.column(name)

    @cached_property
    def _facets(self) -> dict[str, Facet]:
        return {}

    @property
    def texts(self) -> dict[str, list[Any]]:
        return {name: self.fields[name] for name in self.searched}

    def take(self, indices: Sequence[int]) -> Self:
        columns: dict[str, Any] = {
            name: [values[i] for i in indices] for name, values in self.columns().items()
        }
        fields = {name: [values[i] for i in indices] for name, values in self.fields.items()}
        return replace(self, **columns, fields=fields)

    def __len__(self) -> int:
        return len(self.item_id)

    def __getitem__(self, index: int) -> Item:
        return Item(
            self.item_id[index],
            self.title[index],
            self.creator[index],
            self.type[index],
            self.popularity[index],
            self.aliases[index],
        )

    @cached_property
    def index(self) -> dict[str, int]:
        """Each ID's first row. A dataset's catalog repeats an item for its other spellings."""
        rows = range(len(self))
        return dict(zip(reversed(self.item_id), reversed(rows), strict=True))

    @cached_property
    def first_rows(self) -> Int[np.ndarray, " items"]:
        return np.array([self.index[item_id] for item_id in self.item_id], np.int32)

    @cached_property
    def intent(self) -> Int[np.ndarray, " items"]:
        return np.array([INTENT_OF_TYPE.get(kind, UNKNOWN_INTENT) for kind in self.type], np.int8)


def built_in_catalog() -> str:
    """The path of the catalog that ships in the wheel, or of its source in a checkout."""
    package = Path(__file__).parent.parent
    folder = package / "data" if (package / "data").is_dir() else package.parent / "data"
    return str(folder / "catalog.parquet")
