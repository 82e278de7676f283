"""What a long history adds to a search, and `prepare` on a large history file.

Usage: python benchmarks/history_speed.py WORK_FOLDER [--catalog FILE] [--plays 100000000]
"""

import argparse
import resource
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pyarrow.compute as pc
import pyarrow.parquet as pq
from catalogs import add_catalog_option, catalog_file
from typists import searches_of

from nis_jax import Engine, History
from nis_jax.simulation.people import Population, population

LONG_HISTORY = 30_000


def search_with_a_history(engine: Engine) -> None:
    person = population(engine.model.catalog, 1, 150, seed=1, plays=8 * LONG_HISTORY)
    rows = person.plays.drop_columns("user_id").to_pylist()[-LONG_HISTORY:]
    as_text = [row | {"timestamp": f"{row['timestamp']:%Y-%m-%dT%H:%M:%S}Z"} for row in rows]
    for name, given in (("datetimes", rows), ("ISO 8601 text", as_text)):
        seconds = []
        for _ in range(7):
            started = time.perf_counter()
            engine.search("a", history=(history := History(given)))
            seconds.append(time.perf_counter() - started)
        print(f"{len(rows):,} plays as {name}, to the first answer: {np.median(seconds):.3f} s")

    keys = [key for search in searches_of(person, 150) for key in search.keys]
    seconds = np.zeros((2, len(keys)))
    for column, key in enumerate(keys):
        for row, own in enumerate((None, history)):
            started = time.perf_counter()
            engine.search(key, history=own)
            seconds[row, column] = time.perf_counter() - started
    print("A search without and with it: {:.2f} and {:.2f} ms".format(*np.median(seconds, 1) * 1e3))


def prepare_many_plays(people: Population, plays: int, catalog: str, folder: Path) -> None:
    """The people are copied under new IDs, until there are that many plays."""
    pq.write_table(people.searches, folder / "clicks.parquet")
    with pq.ParquetWriter(folder / "plays.parquet", people.plays.schema) as file:
        for copy in range(-(-plays // len(people.plays))):
            users = pc.binary_join_element_wise(people.plays["user_id"], "+" * bool(copy), "")
            users = pc.replace_substring(users, "+", f"-{copy}")
            file.write_table(people.plays.set_column(0, "user_id", users))
    files = folder / "clicks.parquet", "--catalog", catalog, "--history", folder / "plays.parquet"
    command = sys.executable, "-m", "nis_jax", "prepare", *files, "--overwrite"
    started = time.perf_counter()
    subprocess.run([*command, "--out", folder / "dataset"], check=True)
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6
    print(f"nis prepare: {time.perf_counter() - started:.0f} s, {peak:.1f} GB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    add_catalog_option(parser)
    parser.add_argument("--plays", type=int, default=100_000_000, help="0 leaves prepare out.")
    given = parser.parse_args()
    file = catalog_file(given.catalog, given.folder)
    uncached = Engine(Engine.open(catalog=file).model, cache=False)
    search_with_a_history(uncached)
    if given.plays:
        crowd = population(uncached.model.catalog, 300, 2000, plays=3000)
        prepare_many_plays(crowd, given.plays, str(file), given.folder)
