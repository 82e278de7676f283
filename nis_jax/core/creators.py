"""Who each item is by. An artist or a show is its own creator, so a track's plays count for it."""

import re
from collections import ChainMap
from collections.abc import Container
from dataclasses import dataclass
from typing import Self

import numpy as np
from jaxtyping import Bool, Int

from nis_jax.core.catalog import Catalog, usual_type

NO_CREATOR = -1
_OWN_CREATORS = ("artist", "show", "podcast")
_BETWEEN_NAMES = re.compile(r"\s*[|;]\s*|, | & | feat\.? ")


@dataclass(frozen=True)
class Creators:
    number_of: dict[str, int]
    """By key: a name in lower case, or the ID of an item that nobody is named for."""
    of_item: Int[np.ndarray, " items"]
    is_itself: Bool[np.ndarray, " items"]
    """Whether the item is the creator, and not one of its works."""

    @classmethod
    def of(cls, catalog: Catalog) -> Self:
        keys, is_itself = _keys(catalog)
        alone = set(keys)
        first_of = {key: _first_named(key, alone) for key in alone}
        number_of: dict[str, int] = {}
        numbers = [
            number_of.setdefault(key if own else first_of[key], len(number_of))
            for key, own in zip(keys, is_itself, strict=True)
        ]
        return cls(number_of, np.array(numbers, np.int32), np.array(is_itself, bool))

    def changed(self, kept: Bool[np.ndarray, " items"], added: Catalog) -> Self:
        """For `Catalog.changed`. Every creator keeps its number."""
        keys, is_itself = _keys(added)
        number_of = dict(self.number_of)
        known = ChainMap(number_of, dict.fromkeys(keys, NO_CREATOR))
        numbers = [
            number_of.setdefault(key if own else _first_named(key, known), len(number_of))
            for key, own in zip(keys, is_itself, strict=True)
        ]
        return type(self)(
            number_of,
            np.append(self.of_item[kept], np.array(numbers, np.int32)),
            np.append(self.is_itself[kept], np.array(is_itself, bool)),
        )

    def __len__(self) -> int:
        return len(self.number_of)

    def of_others(self, items: Catalog) -> Int[np.ndarray, " items"]:
        """For items that need not be in the catalog."""
        keys = (
            key if key in self.number_of else _first_named(key, self.number_of)
            for key in _keys(items)[0]
        )
        return np.array([self.number_of.get(key, NO_CREATOR) for key in keys], np.int32)


def _keys(catalog: Catalog) -> tuple[list[str], list[bool]]:
    usual = {kind: usual_type(kind) for kind in set(catalog.type)}
    keys, is_itself = [], []
    columns = catalog.item_id, catalog.title, catalog.creator, catalog.type
    for item_id, title, creator, kind in zip(*columns, strict=True):
        is_named = usual[kind] in _OWN_CREATORS or not (creator or kind)
        if is_named:
            keys.append(title.lower())
        elif creator and usual[kind] != "playlist":  # One account makes playlists of every kind.
            keys.append(creator.lower())
        else:
            keys.append(f"#{item_id}")
        is_itself.append(is_named or keys[-1].startswith("#"))
    return keys, is_itself


def _first_named(key: str, known: Container[str]) -> str:
    """Of several names, the first, if that is a creator in its own right."""
    first = _BETWEEN_NAMES.split(key, maxsplit=1)[0]
    return first if first in known else key
