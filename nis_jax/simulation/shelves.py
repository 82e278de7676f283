"""A catalog arranged by creator, for drawing items from it."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from jaxtyping import Bool, Float, Int

from nis_jax.core.catalog import Catalog, usual_type

Items = Int[np.ndarray, " items"]
Creators = Int[np.ndarray, " creators"]


def types_of(catalog: Catalog) -> np.ndarray:
    """Each item's type. A "podcast" is a show, and a type that we do not know is a track."""
    known = {name: name for name in ("artist", "album", "playlist", "show", "episode")}
    known["podcast"] = "show"
    return np.array([known.get(usual_type(kind), "track") for kind in catalog.type])


def creators_of(catalog: Catalog) -> Items:
    """A number for each item, which an artist shares with its tracks and a show with its episodes.

    A playlist, or an item that names no creator, has a number of its own.
    """
    numbers: dict[object, int] = {}
    creators = []
    for index, kind in enumerate(types_of(catalog).tolist()):
        name = catalog.title[index] if kind in ("artist", "show") else catalog.creator[index]
        key = (name, kind in ("show", "episode")) if name and kind != "playlist" else index
        creators.append(numbers.setdefault(key, len(numbers)))
    return np.array(creators, np.int64)


def draw(weights: Float[np.ndarray, " choices"], count: int, rng: np.random.Generator) -> Items:
    """Indices, with replacement. The weights need not add up to 1."""
    cumulative = weights.cumsum()
    return np.searchsorted(cumulative[:-1], rng.random(count) * cumulative[-1], "right")


@dataclass(frozen=True)
class Shelf:
    """Some of a catalog's items, with each creator's side by side."""

    items: Items
    starts: Int[np.ndarray, " creators+1"]
    weight_before: Float[np.ndarray, " items+1"]
    weight: Float[np.ndarray, " creators"]
    """Of all that each creator has here."""

    @classmethod
    def of(
        cls, where: Bool[np.ndarray, " items"], creator: Items, weight: Float[np.ndarray, " items"]
    ) -> Self:
        items = np.flatnonzero(where)
        items = items[np.argsort(creator[items], kind="stable")]
        starts = np.searchsorted(creator[items], np.arange(creator.max() + 2))
        weight_before = np.concatenate([[0], weight[items].cumsum()])
        return cls(items, starts, weight_before, np.diff(weight_before[starts]))

    def all_by(self, creators: Creators) -> tuple[Items, Items]:
        """Their items, and for each one its creator's place in `creators`."""
        sizes = self.starts[creators + 1] - self.starts[creators]
        owner = np.repeat(np.arange(len(creators)), sizes)
        within = np.arange(len(owner)) - (sizes.cumsum() - sizes)[owner]
        return self.items[self.starts[creators][owner] + within], owner

    def one_by(self, creators: Creators, rng: np.random.Generator) -> Items:
        """An item by each, drawn by weight. Each must have something here."""
        first, end = self.starts[creators], self.starts[creators + 1]
        point = self.weight_before[first] + rng.random(len(creators)) * self.weight[creators]
        place = np.searchsorted(self.weight_before, point, "right") - 1
        return self.items[np.clip(place, first, end - 1)]
