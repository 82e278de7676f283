"""Five rounds of serving, clicking and retraining, with and without the correction for rank.

Usage: python benchmarks/position.py WORK_FOLDER [--people readers|typists] [--sessions 4000]

Readers type a few letters and look down the page, seeing rank r with a chance of 1 / r. Typists are
the simulator's, who go on typing until their item is near the top. A fifth of the sessions get
their pages shuffled. Each round is judged by what fresh people really want, clicked or not.
"""

import argparse
import functools
import random
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
from catalogs import add_catalog_option, catalog_file

import nis_jax
from nis_jax.core.catalog import Catalog
from nis_jax.simulation.typist import Keystroke, look_for
from nis_jax.simulation.world import WEEK_STARTS_MS, World, demand

ROUNDS, SHUFFLED, MOST_LETTERS, JUDGES = 5, 0.2, 3, 20_000

Search = Callable[[str], tuple[int, ...]]


def read_down(wanted: int, catalog: Catalog, search: Search, rng: random.Random) -> list[Keystroke]:
    prefix = catalog.title[wanted][: rng.randint(1, MOST_LETTERS)].lower()
    shown = search(prefix)
    is_seen = wanted in shown and rng.random() < 1 / (1 + shown.index(wanted))
    return [Keystroke(prefix, shown, shown.index(wanted) if is_seen else None)]


def type_on(wanted: int, catalog: Catalog, search: Search, rng: random.Random) -> list[Keystroke]:
    return look_for(wanted, catalog[wanted], search, World().typo_rate, rng)


def pages(engine: nis_jax.Engine, catalog: Catalog) -> Search:
    return functools.cache(
        lambda prefix: tuple(catalog.index[hit.item_id] for hit in engine.search(prefix).hits)
    )


def visits(search: Search, catalog: Catalog, person: Callable, wants: dict[int, int]) -> list[dict]:
    """The log of those sessions. Each is the same person in both arms."""
    rows = []
    for session, wanted in wants.items():
        rng = random.Random(session)
        is_shuffled = rng.random() < SHUFFLED

        def page(prefix: str, rng=rng, is_shuffled=is_shuffled) -> tuple[int, ...]:
            shown = search(prefix)
            return tuple(rng.sample(shown, len(shown))) if is_shuffled else shown

        for turn, key in enumerate(person(wanted, catalog, page, rng)):
            time = WEEK_STARTS_MS + 60_000 * session + 300 * turn
            request = {"session_id": session, "timestamp": time, "prefix": key.prefix}
            for place, item in enumerate(key.shown):
                hit = {"rank": place + 1, "item_id": catalog.item_id[item]}
                rows.append(request | hit | {"click": int(place == key.clicked)})
    return rows


def judged(search: Search, catalog: Catalog, wants: list[int]) -> float:
    """MRR@10 of the wanted item, over the first letters of its title."""
    gains = []
    for wanted in wants:
        for letters in range(1, MOST_LETTERS + 1):
            shown = search(catalog.title[wanted][:letters].lower())
            gains.append(1 / (1 + shown.index(wanted)) if wanted in shown else 0)
    return float(np.mean(gains))


def main(given: argparse.Namespace) -> None:
    file = catalog_file(given.catalog, given.folder, items=3000)
    built_in = nis_jax.Engine.open(catalog=file)
    catalog, person = (
        built_in.model.catalog,
        {"readers": read_down, "typists": type_on}[given.people],
    )
    chance, rng = demand(catalog, World(drift=0))[0], np.random.default_rng(0)
    judges = rng.choice(len(catalog), JUDGES, p=chance).tolist()
    wants = rng.choice(len(catalog), (ROUNDS, given.sessions), p=chance).tolist()
    for name, corrects in (("Corrected", True), ("At face value", False)):
        search, rows = pages(built_in, catalog), []
        figures = [judged(search, catalog, judges)]
        for number, wanted in enumerate(wants):
            rows += visits(search, catalog, person, dict(enumerate(wanted, number * len(wanted))))
            run = given.folder / f"{given.people}-{corrects}-{number}"
            config = {"log": {"position_bias": corrects}}
            nis_jax.train(
                pa.Table.from_pylist(rows), catalog=file, config=config, out=run, quiet=True
            )
            search = pages(nis_jax.Engine.open(run), catalog)
            figures.append(judged(search, catalog, judges))
        print(f"| {name} |", *(f"{figure:.3f} |" for figure in figures), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--people", choices=["readers", "typists"], default="readers")
    parser.add_argument("--sessions", type=int, default=4000, help="In each round.")
    add_catalog_option(parser)
    main(parser.parse_args())
