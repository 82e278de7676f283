"""Meilisearch, tuned, with the same catalog and click counts as an engine."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from processes import Server

from nis_jax.model.model import Model
from nis_jax.retrieval.clicks import Clicks
from nis_jax.runtime import storage

RULES = {
    "clicks last": ["words", "typo", "proximity", "attribute", "exactness", "clicks:desc"],
    "clicks after attribute": ["words", "typo", "proximity", "attribute", "clicks:desc"],
    "clicks after proximity": ["words", "typo", "proximity", "clicks:desc", "attribute"],
    "clicks after typo": ["words", "typo", "clicks:desc", "proximity", "attribute"],
}


class Meilisearch:
    def __init__(self, server: Server) -> None:
        self.server = server

    def search(self, prefix: str) -> list[int]:
        body = {"q": prefix, "limit": 10, "attributesToHighlight": ["title", "creator"]}
        return [hit["id"] for hit in self.server.ask("/indexes/items/search", body)["hits"]]

    def tune(self, rules: str, shortest_typo: int) -> None:
        settings = {
            "rankingRules": [*RULES[rules], "popularity:desc"],
            "typoTolerance": {"minWordSizeForTypos": {"oneTypo": shortest_typo, "twoTypos": 9}},
        }
        self.change("settings", settings, "PATCH")

    def change(self, what: str, body: object, method: str = "POST") -> None:
        task = self.server.ask(f"/indexes/items/{what}", body, method)["taskUid"]
        while (state := self.server.ask(f"/tasks/{task}"))["status"] in ("enqueued", "processing"):
            time.sleep(0.2)
        if state["status"] != "succeeded":
            raise SystemExit(f"Meilisearch failed: {state['error']}")


@contextmanager
def meilisearch(
    program: str, model: Model, rules: str, shortest_typo: int
) -> Iterator[Meilisearch]:
    catalog, server = model.catalog, Server()
    documents = [
        {"id": i, "title": item.title, "creator": item.creator, "aliases": item.aliases}
        | {"clicks": clicks, "popularity": item.popularity or 0}
        for i, clicks in enumerate(Clicks(model.counts, catalog).by_item.tolist())
        for item in [catalog[i]]
    ]
    options = "--http-addr", f"127.0.0.1:{server.port}", "--no-analytics", "--log-level", "ERROR"
    with storage.scratch() as folder, server.running(program, *options, cwd=folder):
        peer = Meilisearch(server)
        peer.change("settings", {"searchableAttributes": ["title", "aliases", "creator"]}, "PATCH")
        peer.tune(rules, shortest_typo)
        peer.change("documents?primaryKey=id", documents)
        yield peer
