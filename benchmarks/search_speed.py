"""The server on a large catalog, over HTTP, beside Meilisearch. Neither caches results."""

import argparse
import random
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlencode

import numpy as np
from catalogs import LARGE_ITEMS, add_catalog_option, catalog_file
from meilisearch import meilisearch
from processes import Server, nis_server
from typists import typists

import nis_jax
from nis_jax.runtime import storage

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


def main(run: str, catalog: str, program: str) -> None:
    model = nis_jax.load(run, catalog)
    prefixes = [key for _, keys in typists(model.catalog, 1000, seed=3) for key in keys]
    random.Random(0).shuffle(prefixes)

    with nis_server(run, "--catalog", catalog) as server:
        print(f"First start {server.start_seconds:.1f} s, peak {server.gigabytes('VmHWM'):.2f} GB")
    with nis_server(run, "--catalog", catalog) as server:

        def search(prefix: str) -> object:
            return server.ask("/search?" + urlencode({"q": prefix}))

        print(f"nis-jax: {percentiles(one_at_a_time(search, prefixes[:3000]))}", flush=True)
        under_load(server, search, prefixes[3000:])
        print(
            f"  second start {server.start_seconds:.1f} s, peak {server.gigabytes('VmHWM'):.2f} GB"
        )
    clicks = model.counts["item_clicks"].of(model.counts.item_rows(model.catalog.item_id))
    with meilisearch(program, model.catalog, clicks.tolist()) as peer:
        peer.tune("demand after proximity", 3)
        print(f"Meilisearch: {percentiles(one_at_a_time(peer.search, prefixes[:3000]))}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("--meilisearch", default="meilisearch", help="The program.")
    add_catalog_option(parser)
    given = parser.parse_args()
    with storage.scratch() as folder:
        main(given.run, catalog_file(given.catalog, folder, LARGE_ITEMS), given.meilisearch)
