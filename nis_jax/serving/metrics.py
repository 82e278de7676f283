"""Prometheus metrics. No label holds anything that a client sent."""

import time

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from nis_jax.serving.live import LiveEngine

BUCKETS = (0.001, 0.002, 0.004, 0.006, 0.01, 0.02, 0.05, 0.1, 0.5, 2)


class Metrics:
    def __init__(self, live: LiveEngine) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.seconds = Histogram(
            "nis_request_seconds",
            "Time to answer.",
            ["route", "status"],
            registry=registry,
            buckets=BUCKETS,
        )
        self.empty = Counter("nis_empty_searches", "Searches with no hit.", registry=registry)
        self.log_errors = Counter("nis_log_errors", "Events not recorded.", registry=registry)
        for name, meaning, value in (
            ("nis_catalog_items", "Items being served.", lambda: len(live.engine.model.catalog)),
            ("nis_reloads", "Models or catalogs taken since the start.", lambda: live.reloads),
            (
                "nis_reload_failed",
                "1 while new files cannot be opened, or are held back.",
                lambda: bool(live.problem),
            ),
        ):
            Gauge(name, meaning, registry=registry).set_function(value)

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
