"""The server on the large catalog, over HTTP, beside Meilisearch. Neither caches results."""

import argparse
import random
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlencode

import numpy as np
from meilisearch import meilisearch
from processes import Server, nis_server
from typists import typists

import nis_jax

CATALOG = Path(__file__).parent.parent / "data" / "catalog-large.parquet"
REQUESTS_A_SECOND, LOAD_SECONDS = 150, 60


def percentiles(seconds: list[float]) -> str:
    return "median {:.1f} ms, p99 {:.1f} ms".format(*1000 * np.percentile(seconds, [50, 99]))


def one_at_a_time(search: Callable[[str], object], prefixes: list[str]) -> list[float]:
    seconds = []
    for prefix in prefixes:
        started = time.perf_counter()
        search(prefix)
        seconds.append(time.perf_counter() - started)
    return seconds


def under_load(server: Server, search: Callable[[str], object], prefixes: list[str]) -> None:
    """Requests leave on time whether or not earlier ones are back. Any error stops it."""

    def timed(prefix: str, due: float) -> float:
        search(prefix)
        return time.perf_counter() - due

    answers, memory, started = [], [], time.perf_counter()
    with ThreadPoolExecutor(32) as pool:
        for number in range(REQUESTS_A_SECOND * LOAD_SECONDS + 1):
            due = started + number / REQUESTS_A_SECOND
            time.sleep(max(due - time.perf_counter(), 0))
            answers.append(pool.submit(timed, prefixes[number % len(prefixes)], due))
            if number % (REQUESTS_A_SECOND * LOAD_SECONDS // 4) == 0:
                memory.append(f"{server.gigabytes():.3f}")
    seconds = [answer.result() for answer in answers]
    print(f"  at {REQUESTS_A_SECOND} a second: {percentiles(seconds)}; GB over time:", *memory)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("--meilisearch", default="meilisearch", help="The program.")
    given = parser.parse_args()
    model = nis_jax.load(given.run, CATALOG)
    prefixes = [key for _, keys in typists(model.catalog, 1000, seed=3) for key in keys]
    random.Random(0).shuffle(prefixes)

    with nis_server(given.run, "--catalog", CATALOG) as server:
        print(f"First start {server.start_seconds:.1f} s, peak {server.gigabytes('VmHWM'):.2f} GB")
    with nis_server(given.run, "--catalog", CATALOG) as server:

        def search(prefix: str) -> object:
            return server.ask("/search?" + urlencode({"q": prefix}))

        print(f"nis-jax: {percentiles(one_at_a_time(search, prefixes[:3000]))}", flush=True)
        under_load(server, search, prefixes[3000:])
        print(
            f"  second start {server.start_seconds:.1f} s, peak {server.gigabytes('VmHWM'):.2f} GB"
        )
    with meilisearch(given.meilisearch, model, "clicks after proximity", 3) as peer:
        print(f"Meilisearch: {percentiles(one_at_a_time(peer.search, prefixes[:3000]))}")
