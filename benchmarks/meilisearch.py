"""Meilisearch, tuned, with the same catalog and click counts as nis-jax."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from processes import Server

from nis_jax.core.catalog import Catalog
from nis_jax.runtime import storage

DEMAND = ["clicks:desc", "popularity:desc"]
RULES = {
    "demand last": ["words", "typo", "proximity", "attribute", "exactness", *DEMAND],
    "demand after attribute": ["words", "typo", "proximity", "attribute", *DEMAND, "exactness"],
    "demand after proximity": ["words", "typo", "proximity", *DEMAND, "attribute"],
    "demand after typo": ["words", "typo", *DEMAND, "proximity", "attribute"],
}


class Meilisearch:
    def __init__(self, server: Server) -> None:
        self.server, self.index_seconds = server, 0.0

    def search(self, prefix: str) -> list[int]:
        body = {"q": prefix, "limit": 10, "attributesToHighlight": ["title", "creator"]}
        return [hit["id"] for hit in self.server.ask("/indexes/items/search", body)["hits"]]

    def tune(self, rules: str, shortest_typo: int) -> None:
        settings = {
            "rankingRules": RULES[rules],
            "typoTolerance": {"minWordSizeForTypos": {"oneTypo": shortest_typo, "twoTypos": 9}},
        }
        self.change("settings", settings, "PATCH")

    def change(self, what: str, body: object, method: str = "POST") -> None:
        task = self.server.ask(f"/indexes/items/{what}", body, method)["taskUid"]
        while (state := self.server.ask(f"/tasks/{task}"))["status"] in ("enqueued", "processing"):
            time.sleep(0.05)
        if state["status"] != "succeeded":
            raise SystemExit(f"Meilisearch failed: {state['error']}")


@contextmanager
def meilisearch(
    program: str, catalog: Catalog, clicks: Sequence[float] | None = None
) -> Iterator[Meilisearch]:
    """`clicks` are each item's. Hits are indices into the catalog."""
    server = Server()
    documents = [
        {"id": i, "title": item.title, "creator": item.creator, "aliases": item.aliases}
        | {"clicks": 0 if clicks is None else clicks[i], "popularity": item.popularity or 0}
        for i, item in enumerate(map(catalog.__getitem__, range(len(catalog))))
    ]
    options = "--http-addr", f"127.0.0.1:{server.port}", "--no-analytics", "--log-level", "ERROR"
    with storage.scratch() as folder, server.running(program, *options, cwd=folder):
        peer = Meilisearch(server)
        peer.change("settings", {"searchableAttributes": ["title", "aliases", "creator"]}, "PATCH")
        peer.tune("demand after attribute", 4)
        started = time.perf_counter()
        peer.change("documents?primaryKey=id", documents)
        peer.index_seconds = time.perf_counter() - started
        yield peer
