"""The engine beside Meilisearch, with and without histories, for people that no model saw.

Usage: python benchmarks/search_quality.py WORK_FOLDER [--catalog FILE] [--parts PART...]

Datasets and runs are kept in WORK_FOLDER, so the parts can be run one at a time.
"""

import argparse
import functools
import itertools
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from catalogs import add_catalog_option, catalog_file
from etils import epath
from meilisearch import RULES, meilisearch
from typists import figures, histories_of, ranks, searches_of

import nis_jax
from nis_jax.cli.console import print_tables
from nis_jax.dataset.data import Data
from nis_jax.evaluation.tables import main_table
from nis_jax.io.items import read_catalog
from nis_jax.retrieval.clicks import Clicks
from nis_jax.runtime import devices, formats
from nis_jax.runtime.monitor import Monitor
from nis_jax.simulation.people import Population, population

WORLDS = {"large": (170, 15_000), "small": (25, 2500)}  # People, and their searches in all.
TUNING_SEED, TEST_SEED, FIRST_TRAINING_SEED = 1, 2, 3
STRANGERS, SEARCHES_EACH = 60, 90
A_YEAR = pa.scalar(365 * 86_400_000, pa.duration("ms"))


class Study:
    def __init__(self, given: argparse.Namespace) -> None:
        self.given, self.file = given, catalog_file(given.catalog, given.folder)
        self.catalog = read_catalog(self.file)
        self.strangers = self.later_people(TEST_SEED)
        self.searches = searches_of(self.strangers, given.searches)

    def later_people(self, seed: int) -> Population:
        """They search a year after the people who are trained on."""
        people = population(self.catalog, STRANGERS, STRANGERS * SEARCHES_EACH, seed)
        return Population(*(moved(table) for table in (people.plays, people.searches)))

    @functools.cached_property
    def histories(self) -> dict[str, nis_jax.History]:
        return histories_of(self.strangers)

    def dataset(self, world: str, seed: int, history: bool) -> Path:
        """A small world's seed also picks its people."""
        people_seed = FIRST_TRAINING_SEED + (seed + 1) * (world == "small")
        dataset = self.given.folder / f"{world}-{people_seed}{'' if history else '-anonymous'}"
        if not formats.DATASET.is_whole(epath.Path(dataset)):
            people = population(self.catalog, *WORLDS[world], people_seed)
            logs = people.searches if history else people.searches.drop_columns("user_id")
            data = Data([logs], self.file, history=people.plays if history else None)
            data.prepare_into(epath.Path(dataset), False, Monitor())
        return dataset

    def run(self, world: str, seed: int, history: bool = True) -> Path:
        dataset = self.dataset(world, seed, history)
        out = dataset.with_name(f"{dataset.name}-run-{seed}")
        nis_jax.train(dataset, out=out, seed=seed, quiet=True)
        return out

    def ours(self, run: Path | None, history: bool) -> np.ndarray:
        engine = nis_jax.Engine.open(run, None if run else self.file)

        def find(key: str, search) -> list[str]:
            own = self.histories[search.user_id] if history else None
            return [hit.item_id for hit in engine.search(key, history=own, time=search.time).hits]

        return figures(ranks(self.searches, find))

    def show(self, name: str, runs: list[Path | None], history: bool) -> None:
        by_seed = np.array([self.ours(run, history) for run in runs])
        seeds = " ".join(f"{mrr:.3f}" for mrr in by_seed[:, 0])
        print(
            row(f"{name}, {'with' if history else 'no'} history", by_seed.mean(axis=0)),
            seeds,
            flush=True,
        )

    def built_in(self) -> None:
        for history in (False, True):
            self.show("Built-in", [None], history)

    def large(self) -> None:
        runs = [self.run("large", seed) for seed in self.given.seeds]
        for history in (False, True):
            self.show("Large world", runs, history)

    def small(self) -> None:
        runs = [self.run("small", seed) for seed in self.given.seeds]
        for history in (False, True):
            self.show("Small world", runs, history)

    def anonymous(self) -> None:
        runs = [self.run("large", seed, history=False) for seed in self.given.seeds]
        self.show("Large world, trained without any", runs, history=False)

    def meilisearch(self) -> None:
        """At the best of twelve settings, chosen on other people."""
        tuning = searches_of(self.later_people(TUNING_SEED), self.given.searches // 5)
        counts = nis_jax.load(self.run("large", self.given.seeds[0])).counts
        for name, clicks in (("no", None), ("with", Clicks(counts, self.catalog).by_item.tolist())):
            with meilisearch(self.given.meilisearch, self.catalog, clicks) as peer:

                def measured(setting: tuple[str, int], searches: list, peer=peer) -> np.ndarray:
                    peer.tune(*setting)
                    find = functools.cache(
                        lambda key: [self.catalog.item_id[i] for i in peer.search(key)]
                    )
                    return figures(ranks(searches, lambda key, _: find(key)))

                settings = itertools.product(RULES, (3, 4, 5))
                best = max(settings, key=lambda setting: measured(setting, tuning)[0])
                print(
                    row(f"Meilisearch, {name} clicks", measured(best, self.searches)),
                    best,
                    flush=True,
                )

    def lambdamart(self) -> None:
        """`nis evaluate --engine` on the strangers' searches. Its trees take long to grow."""
        result = nis_jax.evaluate(
            [self.run(self.given.trees_world, seed) for seed in self.given.seeds],
            data=self.strangers.searches[:: len(self.strangers.searches) // self.given.searches],
            history=self.strangers.plays,
            engine=True,
            baselines="lambdamart-counts,lambdamart",
            quiet=True,
        )
        print_tables(main_table(result))
        print({name: own.get("p", {}).get("mrr@10") for name, own in result["rankers"].items()})


def moved(table: pa.Table) -> pa.Table:
    place = table.column_names.index("timestamp")
    return table.set_column(place, "timestamp", pc.add(table["timestamp"], A_YEAR))


def row(name: str, values: np.ndarray) -> str:
    return "| {} | {:.3f} | {:.3f} | {:.1%} |".format(name, *values)


if __name__ == "__main__":
    parts = ["built_in", "large", "small", "anonymous", "meilisearch", "lambdamart"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    add_catalog_option(parser)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--searches", type=int, default=1000, help="How many to type again.")
    parser.add_argument("--trees-world", choices=WORLDS, default="large", help="LambdaMART's.")
    parser.add_argument("--meilisearch", default="meilisearch", help="The program.")
    arguments = parser.parse_args()
    devices.configure_process()
    study = Study(arguments)
    print("| | MRR@10 over keys | After 3 keys | Never in the top 5 |")
    for part in arguments.parts:
        getattr(study, part)()
