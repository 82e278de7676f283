"""Finding an artist whom a person has never played, from their first letters, on Last.fm's plays.

Usage: python benchmarks/taste.py PLAYS.parquet WORK_FOLDER

PLAYS has user_id, artist_id, artist and plays: see docs/data-sources.md. A tenth of each person's
artists are held out of the history. Half of the people have theirs logged as clicks, to train on,
and the other half's are the test. A hit's rank is counted among the artists that start with the
letters and are new to the person.
"""

import argparse
from collections import defaultdict
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

import nis_jax

HELD_OUT, LETTERS, LONGEST_CLICKED = 0.1, (1, 2, 3), 3


def tables(plays: pa.Table, seed: int) -> tuple[pa.Table, pa.Table, pa.Table, pa.Table]:
    """The catalog, the history, the clicks to train on, and those to test."""
    plays = plays.rename_columns({"artist_id": "item_id", "artist": "title", "plays": "count"})
    rng = np.random.default_rng(seed)
    is_held = rng.random(len(plays)) < HELD_OUT
    history, held = plays.filter(~is_held), plays.filter(is_held)
    listeners = history.group_by("item_id").aggregate([("user_id", "count")])
    catalog = plays.group_by(["item_id", "title"]).aggregate([]).join(listeners, "item_id")
    catalog = catalog.rename_columns({"user_id_count": "popularity"})
    catalog = catalog.append_column("type", pa.repeat("artist", len(catalog)))
    clicks = pa.table(
        {
            "session_id": np.arange(len(held)),
            "user_id": held["user_id"],
            "prefix": pc.utf8_slice_codeunits(pc.utf8_lower(held["title"]), 0, LONGEST_CLICKED),
            "item_id": held["item_id"],
            "click": np.ones(len(held), int),
        }
    )
    trains = (rng.random(pc.max(plays["user_id"]).as_py() + 1) < 0.5)[held["user_id"].to_numpy()]
    return catalog, history.drop_columns("title"), clicks.filter(trains), clicks.filter(~trains)


def measured(engine: nis_jax.Engine, history: pa.Table | None, played: dict, tests: list) -> list:
    """MRR@10 after each number of `LETTERS`."""
    histories = (
        {} if history is None else {user: nis_jax.History(rows) for user, rows in played.items()}
    )
    gains = np.zeros((len(tests), len(LETTERS)))
    for row, test in enumerate(tests):
        known = {str(each["item_id"]) for each in played[test["user_id"]]}
        for column, letters in enumerate(LETTERS):
            typed = test["prefix"][:letters]
            hits = engine.search(typed, 64, history=histories.get(test["user_id"])).hits
            new = [h.item_id for h in hits if h.title.lower().startswith(typed)]
            new = [item_id for item_id in new if item_id not in known][:10]
            if str(test["item_id"]) in new:
                gains[row, column] = 1 / (1 + new.index(str(test["item_id"])))
    return gains.mean(axis=0).tolist()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plays")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--tests", type=int, default=1500, help="Held-out artists for each seed.")
    given = parser.parse_args()
    results = defaultdict(list)
    for seed in given.seeds:
        catalog, history, clicks, tests = tables(pq.read_table(given.plays), seed)
        run = given.folder / f"taste-{seed}"
        nis_jax.train(clicks, catalog=catalog, history=history, out=run, seed=seed, quiet=True)
        played = defaultdict(list)
        for row in history.to_pylist():
            played[row["user_id"]].append(row)
        chosen = np.random.default_rng(seed).permutation(len(tests))[: given.tests]
        engine, tests = nis_jax.Engine.open(run), tests.take(chosen).to_pylist()
        for name, known in (("No history", None), ("With the history", history)):
            results[name].append(measured(engine, known, played, tests))
            print(f"Seed {seed}, {name.lower()}:", np.round(results[name][-1], 3), flush=True)
    for name, by_seed in results.items():
        print(f"| {name} |", *(f"{mean:.3f} |" for mean in np.mean(by_seed, axis=0)))


if __name__ == "__main__":
    main()
