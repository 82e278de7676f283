"""Times each command and public call, with peak memory, on a small input and on ten times that.

The catalog and the log both grow. The compilation cache is warm, except for `train` and
`evaluate`, whose shapes depend on the data.
"""

import argparse
import json
import os
import random
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from urllib.parse import urlencode

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from catalogs import add_catalog_option, catalog_table
from processes import NIS, measured, nis_server

from nis_jax.runtime import storage

SESSIONS, ITEMS, STEPS = 1500, 6500, 60


def commands(folder: Path, items: pa.Table, scale: int) -> Iterator[tuple[str, str]]:
    catalog, logs = folder / "catalog.parquet", folder / "logs.parquet"
    dataset, run = folder / "dataset", folder / "run"
    pq.write_table(items, catalog)
    for name, arguments in {
        "--help": (),
        "simulate": ("--catalog", catalog, "--sessions", SESSIONS * scale, "--out", logs),
        "prepare": (logs, "--catalog", catalog, "--out", dataset),
        "analyze": (logs, "--catalog", catalog),
        "train": (dataset, "--out", run, "--steps", STEPS * scale),
        "evaluate": (run,),
        "search": (run, "the"),
        "search, again": (run, "the"),
    }.items():
        seconds, gigabytes, _ = measured(*NIS, name.partition(",")[0], *arguments)
        yield f"nis {name}", f"{seconds:.2f} s, {gigabytes:.2f} GB"

    _, gigabytes, out = measured(sys.executable, __file__, "--calls", run)
    yield from json.loads(out).items()
    yield "Those calls' memory", f"{gigabytes:.2f} GB"

    titles = pq.read_table(catalog)["title"].to_pylist()
    with nis_server(run):  # It compiles the shapes that only the server needs.
        pass
    with nis_server(run) as server:
        yield (
            "nis serve, again",
            f"{server.start_seconds:.2f} s, {server.gigabytes('VmHWM'):.2f} GB",
        )
        yield (
            "GET /search",
            median(titles, lambda q, _: server.ask("/search?" + urlencode({"q": q}))),
        )
        yield (
            "POST /rerank, 50",
            median(
                titles, lambda q, names: server.ask("/rerank", {"query": q, "documents": names})
            ),
        )


def calls(run: str) -> Iterator[tuple[str, str]]:
    started = time.perf_counter()
    import nis_jax

    model = nis_jax.load(run)
    titles, ids = (
        model.catalog.title,
        dict(zip(model.catalog.title, model.catalog.item_id, strict=True)),
    )
    yield "import and load", f"{time.perf_counter() - started:.2f} s"
    model.rank("the", model.catalog.item_id[:50])
    yield "and the first rank", f"{time.perf_counter() - started:.2f} s"
    yield "rank, 50", median(titles, lambda q, names: model.rank(q, [ids[name] for name in names]))
    started = time.perf_counter()
    engine = nis_jax.Engine.open(run)
    yield "Engine.open, again", f"{time.perf_counter() - started:.2f} s"
    yield "Engine.search", median(titles, lambda q, _: engine.search(q))


def median(titles: list[str], call: Callable[[str, list[str]], object]) -> str:
    rng, seconds = random.Random(0), []
    for _ in range(400):
        prefix, names = rng.choice(titles)[: rng.randint(1, 12)], rng.sample(titles, 50)
        started = time.perf_counter()
        call(prefix, names)
        seconds.append(time.perf_counter() - started)
    return f"{1000 * np.median(seconds):.1f} ms"


def main(catalog: str | None) -> None:
    many = catalog_table(catalog).slice(0, 10 * ITEMS)
    few = many.take(np.arange(0, len(many), 10))
    with storage.scratch() as small, storage.scratch() as large:
        cache = str(small / "cache")
        os.environ["XDG_CACHE_HOME"] = os.environ["JAX_COMPILATION_CACHE_DIR"] = cache
        print(f"| | {SESSIONS:,} sessions, {len(few):,} items | Ten times both |\n|---|---|---|")
        both = zip(commands(small, few, 1), commands(large, many, 10), strict=True)
        for (name, first), (_, second) in both:
            print(f"| {name} | {first} | {second} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", metavar="RUN", help="Time only the Python calls, on this run.")
    add_catalog_option(parser)
    given = parser.parse_args()
    if given.calls:
        print(json.dumps(dict(calls(given.calls))))
    else:
        main(given.catalog)
