"""The server with the built-in model on a large catalog, over HTTP, beside Meilisearch.

python benchmarks/search_speed.py --meilisearch PROGRAM [--catalog FILE.parquet] [--parts ...]

Each request has a new connection. Searches are simulated people's, typed key by key.
"""

import argparse
import gc
import http.client
import itertools
import math
import os
import secrets
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlencode

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from catalogs import LARGE_ITEMS, add_catalog_option, catalog_file
from forms import read_catalog
from load import Call, calls
from meilisearch import Meilisearch, meilisearch
from processes import Server, nis_server

from nis_jax.runtime import storage
from nis_jax.simulation.people import population

PARTS = ("start", "latency", "personal", "load", "overload", "changes", "no-cache")
PARTS_IF_HUGE = ("start", "latency")
WARMING_SEARCHES, TIMED_SEARCHES, LOAD_SEARCHES = 2000, 300, 20_000
CROWD, CROWD_PLAYS = 500, 1000
LISTENERS, LISTENER_PLAYS = 40, 15_000
REQUESTS_A_SECOND, LOAD_SECONDS, OVERLOAD_SECONDS = 600, 60, 10
CHANGES, PATIENCE_SECONDS = 10, 10
MARKETS, FILTER = ("US", "US|DE"), "markets:DE"


class Key(NamedTuple):
    prefix: str
    user_id: str


Search = Callable[[Key], Any]


def keys_of(searches: pa.Table) -> list[Key]:
    typed = zip(searches["prefix"].to_pylist(), searches["user_id"].to_pylist(), strict=True)
    return [Key(text[: end + 1], user) for text, user in typed for end in range(len(text))]


class Workload:
    """The catalog's files, and a crowd's searches, each of which is handed out once."""

    def __init__(self, given: argparse.Namespace, folder: Path) -> None:
        self.given, self.folder, self.admin_key = given, folder, secrets.token_hex(32)
        self.catalog_file = catalog_file(given.catalog, folder, given.items)
        self.catalog = read_catalog(self.catalog_file)
        has_load = not {"load", "overload"}.isdisjoint(given.parts)
        searches = self.scaled(given.warming + TIMED_SEARCHES + has_load * LOAD_SEARCHES)
        crowd = population(self.catalog, self.scaled(CROWD), searches, 1, plays=CROWD_PLAYS)
        order = np.random.default_rng(0).permutation(searches)
        self._unused = crowd.searches.take(order)

    def scaled(self, count: float) -> int:
        return math.ceil(count * self.given.scale)

    def fresh(self, searches: int) -> list[Key]:
        count = self.scaled(searches)
        taken, self._unused = self._unused[:count], self._unused[count:]
        return keys_of(taken)

    def listeners(self) -> tuple[list[Key], list[object]]:
        """Their keys, and the server's options for their year of plays and for a market filter."""
        counts = self.scaled(LISTENERS), self.scaled(TIMED_SEARCHES)
        people = population(self.catalog, *counts, 2, plays=LISTENER_PLAYS)
        played = people.plays["timestamp"].cast(pa.int64())
        until_now = pc.add(played, int(1000 * time.time()) - pc.max(played).as_py())
        plays = people.plays.set_column(2, "timestamp", until_now.cast(pa.timestamp("ms")))
        history, catalog, config = (
            self.folder / name for name in ("plays.parquet", "markets.parquet", "markets.toml")
        )
        pq.write_table(plays, history)
        items = pq.read_table(self.catalog_file)
        markets = np.random.default_rng(0).choice(MARKETS, len(items))
        pq.write_table(items.append_column("markets", pa.array(markets)), catalog)
        config.write_text('[catalog]\nfilter = ["markets"]\n')
        options = ["--catalog", catalog, "--config", config, "--history", history]
        return keys_of(people.searches), options

    def server(self, *options: object) -> Any:
        """Its caches on disk begin empty, and later servers of this workload share them."""
        environment = os.environ | {
            "XDG_CACHE_HOME": str(self.folder / "cache"),
            "JAX_COMPILATION_CACHE_DIR": str(self.folder / "compiled"),
            "NIS_ADMIN_KEY": self.admin_key,
        }
        workers = ("--workers", self.given.workers) if self.given.workers > 1 else ()
        state = "--state", tempfile.mkdtemp(dir=self.folder)
        return nis_server(*options, *state, *workers, env=environment)


def path_of(prefix: str, **more: str) -> str:
    return "/search?" + urlencode({"q": prefix, **more})


def anonymous(server: Server) -> Search:
    return lambda key: server.ask(path_of(key.prefix))


def personal(server: Server, admin_key: str) -> Search:
    def search(key: Key) -> Any:
        return server.ask(path_of(key.prefix, user_id=key.user_id, filter=FILTER), key=admin_key)

    return search


def percentiles(seconds: list[float]) -> str:
    if not seconds:
        return "none"
    return "median {:.2f} ms, p99 {:.2f} ms".format(*1000 * np.percentile(seconds, [50, 99]))


def in_turns(ours: Search, peer: Meilisearch | None, keys: list[Key]) -> list[list[float]]:
    """The seconds of ours, and of the peer's. Each key goes to both, and each is first by turns."""
    searches = [ours, lambda key: peer.search(key.prefix)] if peer else [ours]
    seconds: list[list[float]] = [[] for _ in searches]
    for number, key in enumerate(keys):
        for which in range(len(searches))[:: -1 if number % 2 else 1]:
            started = time.perf_counter()
            searches[which](key)
            seconds[which].append(time.perf_counter() - started)
    return seconds


def compare(
    name: str, ours: Search, peer: Meilisearch | None, warming: list[Key], timed: list[Key]
) -> None:
    in_turns(ours, peer, warming)
    our_seconds, *theirs = in_turns(ours, peer, timed)
    new = {key.prefix for key in timed} - {key.prefix for key in warming}
    repeats = f"{1 - len(new) / len(timed):.0%} repeat a prefix"
    report(f"{name}: {len(timed):,} keys after {len(warming):,}; {repeats}")
    report(f"  nis-jax      {percentiles(our_seconds)}")
    for seconds in theirs:
        median, p99 = np.percentile(our_seconds, [50, 99]) / np.percentile(seconds, [50, 99])
        report(f"  Meilisearch  {percentiles(seconds)}; ours is {median:.2f} and {p99:.2f} times")


def compare_personal(
    name: str, server: Server, work: Workload, peer: Meilisearch | None, *keys: list[Key]
) -> None:
    name += ", with a stored history and a filter that Meilisearch is spared"
    search = personal(server, work.admin_key)
    compare(name, search, peer, *keys)
    if not any(hit.get("played") for key in keys[-1][:100] for hit in search(key)["hits"]):
        raise SystemExit("No hit was marked as played, so the histories were not used.")


def first_answer(name: str, server: Server, peer: Meilisearch | None = None) -> None:
    started = time.perf_counter()
    server.ask(path_of("love"))
    seconds = server.start_seconds + time.perf_counter() - started
    memory = f"{server.gigabytes():.2f} GB, at most {server.gigabytes('VmHWM'):.2f}"
    report(f"{name}: first answer after {seconds:.1f} s; {memory}")
    if peer:
        times = f"ours is {seconds / peer.index_seconds:.2f} times"
        report(f"  Meilisearch indexed in {peer.index_seconds:.1f} s; {times}")


def outcomes(ended: list[Call], seconds: float) -> str:
    counts = Counter(call.status for call in ended)
    answered, refused = counts.pop(200, 0), counts.pop(503, 0)
    accepted = [call.seconds for call in ended if call.status == 200]
    return (
        f"  {len(ended) / seconds:,.0f} a second sent: {answered:,} answered, {refused:,} refused "
        f"with 503, {counts.total():,} failed {dict(counts) or ''}\n"
        f"  answered in {percentiles(accepted)}, at most {1000 * max(accepted, default=0):.0f} ms"
    )


def steady_load(server: Server, paths: Iterator[str], seconds: int) -> None:
    ended, memory = [], []
    for number, call in enumerate(calls(server.port, paths, REQUESTS_A_SECOND, seconds)):
        ended.append(call)
        if number % (REQUESTS_A_SECOND * seconds // 6) == 0:
            memory.append(server.gigabytes())
    report(f"{REQUESTS_A_SECOND} requests a second for {seconds} s\n{outcomes(ended, seconds)}")
    report("  GB over time: " + " ".join(f"{each:.3f}" for each in [*memory, server.gigabytes()]))


def overload(server: Server, paths: Iterator[str], seconds: int) -> None:
    flat_out = calls(server.port, paths, math.inf, seconds / 2, most_open=8)
    capacity = max(sum(call.status == 200 for call in flat_out) / (seconds / 2), 1)
    ended = list(calls(server.port, paths, 3 * capacity, seconds))

    def is_well() -> bool:
        """Twenty searches in a row, each within 100 ms."""
        with suppress(http.client.HTTPException, OSError):
            return all(timed(server.ask, next(paths)) < 0.1 for _ in range(20))
        return False

    recovery = waited_for(is_well, since=max(call.started for call in ended))
    report(f"Three times the {capacity:,.0f} a second that it can serve, for {seconds} s")
    report(f"{outcomes(ended, seconds)}\n  recovered within {recovery:.2f} s")


def changes(server: Server, admin_key: str) -> None:
    """From sending each change until a search shows it."""
    put, deleted = [], []
    for number in range(CHANGES):
        item = {"item_id": f"new-{number}", "title": f"Zyxwv Quorble {number}", "type": "track"}

        def is_found(item: dict[str, str] = item) -> bool:
            hits = server.ask(path_of(item["title"]))["hits"]
            return any(hit["item_id"] == item["item_id"] for hit in hits)

        started = time.perf_counter()
        server.ask("/items", [item], "PUT", key=admin_key)
        put.append(waited_for(is_found, started))
        started = time.perf_counter()
        server.ask(f"/items/{item['item_id']}", method="DELETE", key=admin_key)
        deleted.append(waited_for(lambda: not is_found(), started))
    for name, seconds in (("PUT is searchable", put), ("DELETE is gone", deleted)):
        report(f"{name} after {np.median(seconds):.2f} s, at most {max(seconds):.2f} s")


def timed(function: Callable[[str], object], argument: str) -> float:
    started = time.perf_counter()
    function(argument)
    return time.perf_counter() - started


def waited_for(is_done: Callable[[], bool], since: float) -> float:
    """Seconds, which are infinite if patience ran out."""
    for _ in range(100 * PATIENCE_SECONDS):
        if is_done():
            return time.perf_counter() - since
        if time.perf_counter() > since + PATIENCE_SECONDS:
            break
        time.sleep(0.01)
    return math.inf


def report(line: str) -> None:
    print(line, flush=True)


def measure(work: Workload, peer: Meilisearch | None) -> None:
    parts, options = set(work.given.parts), ["--catalog", work.catalog_file]
    warming, fresh = work.fresh(work.given.warming), work.fresh(TIMED_SEARCHES)
    if "start" in parts:
        with work.server(*options) as server:
            first_answer("From the catalog file, with cold caches", server, peer)
    if "personal" in parts:
        listeners, options = work.listeners()
    paths = itertools.cycle([path_of(key.prefix) for key in work.fresh(LOAD_SEARCHES)])
    gc.freeze()  # Or its pauses over the catalog would be timed.

    if parts - {"start", "no-cache"}:
        with work.server(*options) as server:
            first_answer("Starting" + ", with histories to read" * ("personal" in parts), server)
            if "latency" in parts:
                compare("Fresh typists", anonymous(server), peer, warming, fresh)
                report(f"  {server.gigabytes():.2f} GB afterwards")
            elif parts & {"load", "overload"}:
                in_turns(anonymous(server), None, warming)
            if "personal" in parts:
                others = warming[: len(warming) // 4]
                compare_personal("Fresh typists", server, work, peer, others, listeners)
            if "load" in parts:
                steady_load(server, paths, work.scaled(LOAD_SECONDS))
            if "overload" in parts:
                overload(server, paths, work.scaled(OVERLOAD_SECONDS))
            if "changes" in parts:
                changes(server, work.admin_key)
    if "no-cache" in parts:
        with work.server(*options, "--no-cache") as server:
            few = warming[: len(warming) // 20]
            compare("With --no-cache", anonymous(server), peer, few, fresh)
            if "personal" in parts:
                compare_personal("With --no-cache", server, work, peer, few, listeners)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_catalog_option(parser)
    parser.add_argument("--items", type=int, default=LARGE_ITEMS, help="Of an invented catalog.")
    parser.add_argument("--meilisearch", metavar="PROGRAM", help="Default: ours alone.")
    parser.add_argument(
        "--parts",
        nargs="+",
        choices=PARTS,
        help="Default: all, or start and latency from a million items up.",
    )
    parser.add_argument(
        "--warming", type=int, default=WARMING_SEARCHES, help="Searches before the timed ones."
    )
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--scale", type=float, default=1, help="Of the searches and the seconds.")
    given = parser.parse_args()
    given.parts = given.parts or (PARTS if given.items < 10**6 else PARTS_IF_HUGE)
    with storage.scratch() as folder, ExitStack() as running:
        work, peer = Workload(given, folder), None
        report(f"{len(work.catalog):,} items, {os.cpu_count()} cores, {given.workers} worker(s)")
        if given.meilisearch:
            peer = running.enter_context(meilisearch(given.meilisearch, work.catalog))
        measure(work, peer)


if __name__ == "__main__":
    main()
