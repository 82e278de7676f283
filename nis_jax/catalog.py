"""The items that can be ranked."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Int

UNKNOWN_INTENT, MUSIC, PODCAST = -1, 0, 1
INTENT_OF_TYPE = {
    "artist": MUSIC,
    "track": MUSIC,
    "album": MUSIC,
    "playlist": MUSIC,
    "music": MUSIC,
    "show": PODCAST,
    "episode": PODCAST,
    "podcast": PODCAST,
}


def kinds(item_type: str) -> list[str]:
    """The filters that an item of this type passes."""
    intent = INTENT_OF_TYPE.get(item_type)
    return [item_type] if intent is None else [item_type, "music" if intent == MUSIC else "podcast"]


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

    @classmethod
    def of(cls, items: Iterable[Item]) -> Self:
        columns = list(zip(*items, strict=True)) or [()] * len(Item._fields)
        return cls(*map(list, columns))

    def columns(self) -> dict[str, list[Any]]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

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
        return {item_id: index for index, item_id in enumerate(self.item_id)}

    @cached_property
    def intent(self) -> Int[np.ndarray, " items"]:
        return np.array([INTENT_OF_TYPE.get(kind, UNKNOWN_INTENT) for kind in self.type], np.int8)


def built_in_catalog() -> str:
    """The path of the catalog that ships in the wheel, or of its source in a checkout."""
    package = Path(__file__).parent
    folder = package / "data" if (package / "data").is_dir() else package.parent / "data"
    return str(folder / "catalog.parquet")
