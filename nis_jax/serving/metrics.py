"""Prometheus metrics. No label holds anything that a client sent."""

import os
import time
from collections.abc import Iterator

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Histogram,
    ProcessCollector,
    generate_latest,
)
from prometheus_client.metrics_core import GaugeMetricFamily, Metric
from prometheus_client.multiprocess import MultiProcessCollector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from nis_jax.serving.live import LiveEngine

BUCKETS = (0.001, 0.002, 0.004, 0.006, 0.01, 0.02, 0.05, 0.1, 0.5, 2)
RANK_BUCKETS = (1, 2, 3, 5, 10, 20, 50)
SHARED_FOLDER_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"
"""Where workers keep their counts, so that any one of them reports the sum."""


class Metrics:
    def __init__(self, live: LiveEngine) -> None:
        self._live, self._counted = live, CollectorRegistry()
        own: CollectorRegistry | None = self._counted
        ProcessCollector(registry=own)
        if SHARED_FOLDER_VARIABLE in os.environ:
            MultiProcessCollector(self._counted)
            own = None
        self.seconds = Histogram(
            "nis_request_seconds",
            "Time to answer.",
            ["route", "status"],
            registry=own,
            buckets=BUCKETS,
        )
        self.click_ranks = Histogram(
            "nis_click_rank", "Where clicked hits stood.", registry=own, buckets=RANK_BUCKETS
        )
        self.lists = Counter("nis_lists", "Searches and reranks answered.", registry=own)
        self.empty = Counter("nis_empty_searches", "Searches with no hit.", registry=own)
        self.log_errors = Counter("nis_log_errors", "Events not recorded.", registry=own)

    def text(self) -> bytes:
        return generate_latest(self)

    def collect(self) -> Iterator[Metric]:
        counted = list(self._counted.collect())
        yield from counted
        totals = {sample.name: sample.value for metric in counted for sample in metric.samples}
        click_rate = totals["nis_click_rank_count"] / max(totals["nis_lists_total"], 1)
        live = self._live
        for name, meaning, value in (
            ("nis_click_rate", "Clicks for each list, since the start.", click_rate),
            ("nis_catalog_items", "Items being served.", live.engine.item_count),
            ("nis_reloads", "Models or catalogs taken since the start.", live.reloads),
            ("nis_reload_failed", "1 while new files are not served.", bool(live.problem)),
        ):
            yield GaugeMetricFamily(name, meaning, value)

    def timed(self, app: ASGIApp) -> ASGIApp:
        async def middleware(scope: Scope, receive: Receive, send: Send) -> None:
            started = time.perf_counter()

            async def noting(message: Message) -> None:
                if message["type"] == "http.response.start":
                    route = getattr(scope.get("route"), "path", "other")
                    taken = time.perf_counter() - started
                    self.seconds.labels(route, message["status"]).observe(taken)
                await send(message)

            await app(scope, receive, noting)

        return middleware
