"""The items that can be ranked."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Int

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

    @classmethod
    def of(cls, items: Iterable[Item], fields: Mapping[str, list[Any]] | None = None) -> Self:
        columns = list(zip(*items, strict=True)) or [()] * len(Item._fields)
        return cls(**dict(zip(Item._fields, map(list, columns), strict=True)), fields=fields or {})

    def columns(self) -> dict[str, list[Any]]:
        """Those that every catalog has."""
        return {name: getattr(self, name) for name in Item._fields}

    def as_json(self) -> dict[str, Any]:
        """What `Catalog(**…)` takes."""
        own = {"fields": dict(self.fields), "searched": list(self.searched)}
        return self.columns() | (own if self.fields else {})

    @property
    def texts(self) -> dict[str, list[Any]]:
        return {name: self.fields[name] for name in self.searched}

    def take(self, indices: Sequence[int]) -> Self:
        columns = {name: [values[i] for i in indices] for name, values in self.columns().items()}
        fields = {name: [values[i] for i in indices] for name, values in self.fields.items()}
        return type(self)(**columns, fields=fields, searched=self.searched)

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
