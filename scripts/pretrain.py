"""Trains the built-in model, on simulated people over the demo catalog and invented ones.

Usage: python scripts/pretrain.py WORK_FOLDER [STEPS]

The worlds differ in size, in what their catalogs say and in how many clicks are known, so that
one set of weights serves a first search and goes on to serve a month of logs. Their datasets are
kept in WORK_FOLDER. The model holds no item, ID or count.
"""

import random
import sys
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from etils import epath

from nis_jax.cli.console import ConsoleMonitor
from nis_jax.core import hashing
from nis_jax.core.catalog import Catalog, built_in_catalog
from nis_jax.core.lists import Blocks, Lists, read_range
from nis_jax.dataset.dataset import Chained, Dataset, InMemory
from nis_jax.dataset.prepare import prepare
from nis_jax.dataset.store import open_dataset, write_dataset
from nis_jax.features.built_in import BUILT_IN, PERSONAL_COUNTS, built_in_schema
from nis_jax.features.counts import ClickCounts
from nis_jax.features.schema import MOST_QUANTILES, Provider, mid_ranks
from nis_jax.features.taste import POOLED
from nis_jax.features.vocabulary import ItemTable, Vocabulary
from nis_jax.io.histories import read_plays
from nis_jax.io.items import read_catalog
from nis_jax.io.options import ReadOptions
from nis_jax.io.reader import Log, read_log
from nis_jax.model import saved
from nis_jax.model.model import Model
from nis_jax.runtime import devices, formats, storage
from nis_jax.simulation.fields import row_of
from nis_jax.simulation.invented import invented_catalog
from nis_jax.simulation.people import population
from nis_jax.simulation.queries import query_for
from nis_jax.simulation.sessions import simulate
from nis_jax.simulation.world import World
from nis_jax.training.checkpoints import Checkpoints
from nis_jax.training.config import DEFAULT
from nis_jax.training.loop import Trainer

READING = ReadOptions(catalog_search=["featured", "genres"])
UNDATED = 0.12
"""This share of the people have a history with no times."""
AS_IF_GIVEN = 0.12
"""This share of the lists stands for a caller's own candidates, some of which match nothing."""
LOOSE_KINDS = ("creator and title", "partly in the name")


class Setting(NamedTuple):
    items: int
    """Of an invented catalog. 0 is the demo's."""
    people: int
    searches: int
    plays: int
    """0 where the history is not known."""
    has_counts: bool
    has_popularity: bool = True
    world: World = World()
    is_typed: bool = False
    """Whether the log has each keystroke with another engine's candidates, and not only clicks."""
    is_loose: bool = False
    """Whether every query is of one of the rare kinds, and typed to its end."""


WORLDS = {
    "demo": Setting(0, 300, 4000, 300, has_counts=False),
    "demo-clicks": Setting(0, 3000, 9000, 0, has_counts=True, world=World(seed=1, taste=2.5)),
    "large": Setting(150_000, 160, 7000, 12_000, has_counts=False, world=World(seed=2)),
    "large-clicks": Setting(80_000, 60, 5000, 12_000, has_counts=True, world=World(seed=3)),
    "bare": Setting(12_000, 700, 3000, 0, True, has_popularity=False, world=World(seed=4)),
    "bare-history": Setting(20_000, 200, 2000, 100, False, False, World(seed=5)),
    "keys": Setting(40_000, 0, 5000, 0, True, world=World(seed=6), is_typed=True),
    "loose": Setting(30_000, 400, 2500, 0, False, world=World(seed=7), is_loose=True),
}


def dataset_of(name: str, folder: Path) -> Dataset:
    place, setting = epath.Path(folder / name), WORLDS[name]
    if not formats.DATASET.is_whole(place):
        seed = setting.world.seed
        given = invented_catalog(setting.items, seed) if setting.items else built_in_catalog()
        catalog = read_catalog(given, READING)
        if setting.is_typed:
            typed = keystroke_log(catalog, setting, folder / f"{name}.parquet")
            write_dataset(replace(prepare(typed), retrieved_again=Chained([])), place)
            return open_dataset(place)
        people = population(
            catalog, setting.people, setting.searches, seed, setting.world, setting.plays or 300
        )
        if not setting.has_popularity:
            catalog = replace(catalog, popularity=[None] * len(catalog))
        searches = loosely_typed(people.searches, catalog) if setting.is_loose else people.searches
        log = read_log([searches], catalog, READING)
        history = read_plays(people.plays, catalog, READING, log.tally) if setting.plays else None
        write_dataset(prepare(log, invented=not setting.has_counts, history=history), place)
    return open_dataset(place)


def keystroke_log(catalog: Catalog, setting: Setting, file: Path) -> Log:
    simulate(catalog, file, sessions=setting.searches, seed=setting.world.seed, world=setting.world)
    return read_log([file], catalog, READING)


def loosely_typed(searches: pa.Table, catalog: Catalog) -> pa.Table:
    rng, rows = random.Random(0), searches.to_pylist()
    for row in rows:
        item = catalog.index[row["item_id"]]
        kind = rng.choice(LOOSE_KINDS)
        row["prefix"] = query_for(catalog[item], rng, row_of(catalog, item), kind).text
    return pa.Table.from_pylist(rows)


def merged(datasets: list[Dataset]) -> tuple[Blocks, Blocks, Catalog, np.ndarray]:
    """The training and validation lists of all, over one catalog and one table of embeddings."""
    train, validation, items, vectors = [], [], [], []
    width = max(dataset.embeddings.vectors.shape[1] for dataset in datasets)
    for dataset, setting in zip(datasets, WORLDS.values(), strict=True):
        first_item, first_row = len(items), sum(map(len, vectors))
        for blocks, parts in (
            (dataset.training(again=True), train),
            (dataset.splits["test"], validation),
            (dataset.splits["validation"], validation),
        ):
            lists = read_range(blocks, 0, sum(blocks.sizes))
            lists = varied(lists, len(dataset.served), AS_IF_GIVEN * (4 if setting.is_loose else 1))
            parts.append(shifted(lists, first_item, first_row))
        catalog = replace(dataset.catalog, popularity=percentiles(dataset))
        items += map(catalog.__getitem__, range(len(catalog)))
        own = dataset.embeddings.vectors
        vectors.append(np.pad(own, ((0, 0), (0, width - own.shape[1]))))
    return shuffled(train), shuffled(validation), Catalog.of(items), np.concatenate(vectors)


def percentiles(dataset: Dataset) -> list[float | None]:
    """Popularity on the one scale that all the worlds share."""
    scale, popularity = (
        np.array(dataset.statistics.scales["popularity"]),
        dataset.catalog.popularity,
    )
    ranks = mid_ranks(scale, np.array(popularity, np.float64)).tolist()
    return [None if own is None else rank for own, rank in zip(popularity, ranks, strict=True)]


def varied(lists: Lists, items: int, as_if_given: float) -> Lists:
    """With the cases that serving meets and these logs lack: see UNDATED and AS_IF_GIVEN."""
    pair = {name: values.copy() for name, values in lists.pair_features.items()}
    is_undated = (hashing.uniform(lists.user, 7) < UNDATED)[lists.owner]
    is_given = (hashing.uniform(lists.session, lists.turn, 8) < as_if_given)[lists.owner]
    rng = np.random.default_rng(0)
    is_unrelated = is_given & ~lists.label & (rng.random(len(lists.item)) < 0.3)
    for name, values in pair.items():
        if name in PERSONAL_COUNTS and PERSONAL_COUNTS[name].half_life:
            values[is_undated] = 0
        if BUILT_IN[name].feature.source == Provider.RETRIEVAL:
            values[is_given] = np.nan
    # An unrelated item keeps the counts of the one that it replaces, as a favourite would.
    for name in ("pair_relevant", "pair_clicks"):
        pair[name][is_unrelated] = 0
    item = np.where(is_unrelated, rng.integers(0, items, len(lists.item)), lists.item)
    return replace(lists, item=item.astype(np.int32), pair_features=pair)


def shifted(lists: Lists, first_item: int, first_row: int) -> Lists:
    if "taste" in lists.pair_features:
        pool = lists.request_features["taste_pool"].copy()
        pool[:, :POOLED] += first_row
        taste = lists.pair_features["taste"] + first_row
        lists = lists.with_features({"taste_pool": pool}, {"taste": taste})
    return replace(lists, item=lists.item + np.int32(first_item))


def shuffled(parts: list[Lists]) -> Blocks:
    lists = Lists.concatenate(parts)
    return InMemory(lists, np.random.default_rng(0).permutation(np.flatnonzero(lists.length)))


def main(work: str, steps: str = "7500") -> None:
    devices.configure_process()
    datasets = [dataset_of(name, Path(work)) for name in WORLDS]
    train, validation, catalog, vectors = merged(datasets)
    training = {"steps": int(steps), "batch_size": 96, "candidates": 16, "patience": 10}
    # With less of the listwise term, scores stay calibrated for kinds of search that are rare here.
    config = DEFAULT.updated({"training": training | {"listwise": 4.0}})
    config = replace(config, model=config.model.reading(built_in_schema(has_embeddings=True)))
    scales = {"popularity": (np.arange(MOST_QUANTILES) + 0.5).tolist()}
    vocabulary = Vocabulary(datasets[0].statistics.alphabet, [], scales)
    table = ItemTable.of(catalog, vocabulary, config.model.features, vectors)
    with ConsoleMonitor() as monitor, storage.scratch() as folder:
        trainer = Trainer(
            config, train, validation, table, Checkpoints(epath.Path(folder)), monitor
        )
        trainer.run(checkpoint_seconds=3600, on_validation=lambda history: None)
    blank = replace(vocabulary, scales={"popularity": []})
    model = Model(config.model, trainer.best_params, blank, Catalog.of([]), ClickCounts())
    saved.save(model, saved.BUILT_IN_MODEL)


if __name__ == "__main__":
    main(*sys.argv[1:])
