"""The tastes of a world, and one person's mix of them."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from nis_jax.core.catalog import Catalog
from nis_jax.simulation.countries import countries, favouring
from nis_jax.simulation.fields import values
from nis_jax.simulation.shelves import Items, Shelf, creators_of, draw, types_of
from nis_jax.simulation.world import World, demand

MOST_CLUSTERS, FEWEST_CREATORS_IN_A_CLUSTER = 40, 50
CLUSTERS_LIKED = 3
MAINSTREAM = (3, 5)  # The Beta distribution of how much of a person's taste is everyone's.
PODCAST_LEAN = (0.25, 12)  # That of their share of podcasts: 2% on average, and mostly none.


class Taste(NamedTuple):
    liking: Float[np.ndarray, " creators"]
    """What it multiplies the demand for each creator by."""
    podcast_lean: float
    country: str | None


class Tastes:
    """What all people of one world share. It depends on the world's seed alone."""

    def __init__(self, catalog: Catalog, world: World) -> None:
        self.creator, types = creators_of(catalog), types_of(catalog)
        self.appeal = demand(catalog, world)[-1]
        self.shelves = {kind: self._shelf(types == kind) for kind in np.unique(types).tolist()}

        # An artist with no track in the catalog is played itself, as is a show with no episode.
        is_a_work = np.isin(types, ("track", "episode"))
        self.is_playable = is_a_work | ~np.isin(self.creator, self.creator[is_a_work])
        self.playable = self._shelf(self.is_playable)
        heard = self.is_playable & (types != "playlist")
        self.heard = self._shelf(heard) if heard.any() else self.playable

        self._is_podcast = np.bincount(self.creator, np.isin(types, ("show", "episode"))) > 0
        self.cluster = _clusters(self.creator, catalog, np.random.default_rng([world.seed, 1]))
        self._demand = np.bincount(self.creator, self.appeal)
        self._cluster_demand = [
            np.bincount(self.cluster, self._demand * side)
            for side in (~self._is_podcast, self._is_podcast)
        ]
        self._countries = countries(catalog, self.appeal) if world.home_language else []
        self._home_liking = [
            np.bincount(self.creator, favouring(self.appeal, each.is_home, world.home_language))
            / self._demand
            for each in self._countries
        ]

    def of_someone(self, rng: np.random.Generator) -> Taste:
        lean, mainstream = rng.beta(*PODCAST_LEAN) + 1e-9, rng.beta(*MAINSTREAM)
        music, podcasts = (_mix(each, mainstream, rng) for each in self._cluster_demand)
        liking = np.where(
            self._is_podcast, lean * podcasts[self.cluster], (1 - lean) * music[self.cluster]
        )
        if not self._countries:
            return Taste(liking, lean, None)
        [home] = draw(np.array([country.share for country in self._countries]), 1, rng)
        return Taste(liking * (self._home_liking[home] + 1e-9), lean, self._countries[home].code)

    def _shelf(self, where: np.ndarray) -> Shelf:
        return Shelf.of(where, self.creator, self.appeal)


def _clusters(creator: Items, catalog: Catalog, rng: np.random.Generator) -> np.ndarray:
    """Each creator's cluster: one of its genres, or a random one if it has none."""
    creators = creator.max() + 1
    numbers: dict[str, int] = {}
    genres: dict[int, list[int]] = {}
    for owner, cell in zip(creator.tolist(), catalog.fields.get("genres", ()), strict=False):
        for genre in values(cell):
            genres.setdefault(owner, []).append(numbers.setdefault(genre.lower(), len(numbers)))

    seeded = np.clip(creators // FEWEST_CREATORS_IN_A_CLUSTER, 2, MOST_CLUSTERS)
    cluster = rng.integers(max(len(numbers), seeded), size=creators)
    for owner, its_genres in genres.items():
        cluster[owner] = its_genres[rng.integers(len(its_genres))]
    return cluster


def _mix(
    wanted: Float[np.ndarray, " clusters"], mainstream: float, rng: np.random.Generator
) -> Float[np.ndarray, " clusters"]:
    """What to multiply each cluster's demand by, so that it adds up to 1 and suits one person."""
    if not wanted.any():
        return wanted
    liking = np.full(len(wanted), mainstream / wanted.sum())
    liked = draw(wanted, CLUSTERS_LIKED, rng)
    shares = (1 - mainstream) * rng.dirichlet(np.ones(CLUSTERS_LIKED))
    np.add.at(liking, liked, shares / wanted[liked])
    return liking
