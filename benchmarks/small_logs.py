"""What training on a few clicks does to the built-in model.

Usage: python benchmarks/small_logs.py WORK_FOLDER [--catalog FILE] [--sessions 14 46 300 3000]

Five of the sessions type one prefix and choose its eighth hit. The others are simulated people's.
"""

import argparse
from pathlib import Path

import numpy as np
import pyarrow as pa
from catalogs import add_catalog_option, catalog_file
from typists import Search, figures, ranks, searches_of

import nis_jax
from nis_jax.core.catalog import PODCAST
from nis_jax.simulation.people import population

PREFIX, PLACE, FANS = "the d", 8, 5


def clicks(engine: nis_jax.Engine, sessions: int, favourite: str) -> pa.Table:
    people = population(engine.model.catalog, sessions // 3, sessions - FANS, seed=1, plays=500)
    rows = people.searches.select(["user_id", "timestamp", "prefix", "item_id"]).to_pylist()
    for fan, other in enumerate(rows[:: len(rows) // FANS][:FANS]):
        rows.append(other | {"user_id": f"fan{fan}", "prefix": PREFIX, "item_id": favourite})
    return pa.Table.from_pylist([row | {"session_id": n, "click": 1} for n, row in enumerate(rows)])


def measured(engine: nis_jax.Engine, favourite: str, strangers: list[Search]) -> str:
    def ids(prefix: str, _: object = None) -> list[str]:
        return [hit.item_id for hit in engine.search(prefix).hits]

    catalog = engine.model.catalog
    popular = np.argsort([-(each or 0) for each in catalog.popularity], kind="stable")
    is_show = catalog.intent[popular] == PODCAST
    names = [catalog.title[item][:10] for item in popular[is_show][:100]]
    as_podcasts = sum(engine.search(name).podcast_probability > 0.5 for name in names)
    first = sum(ids(catalog.title[i][:3])[:1] == [catalog.item_id[i]] for i in popular[:300])
    place = [*ids(PREFIX), favourite].index(favourite) + 1
    return f"{place} | {figures(ranks(strangers, ids))[0]:.3f} | {first} | {as_podcasts} |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    add_catalog_option(parser)
    parser.add_argument("--sessions", type=int, nargs="+", default=[14, 46, 300, 3000])
    given = parser.parse_args()
    file = catalog_file(given.catalog, given.folder)
    built_in = nis_jax.Engine.open(catalog=file)
    chosen = built_in.search(PREFIX).hits[PLACE - 1].item_id
    others = searches_of(population(built_in.model.catalog, 100, 400, seed=2, plays=500), 400)
    print("| Sessions | Their choice | MRR@10 | First of 300 | Podcasts of 100 |")
    print("| Built-in |", measured(built_in, chosen, others), flush=True)
    for count in given.sessions:
        run = given.folder / f"sessions-{count}"
        nis_jax.train(clicks(built_in, count, chosen), catalog=file, out=run, quiet=True)
        print(f"| {count:,} |", measured(nis_jax.Engine.open(run), chosen, others), flush=True)
