"""The HTTP interface. Only the event loop writes to the log."""

import asyncio
import secrets
import time
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any

from fastapi import FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.middleware.body_limit import RequestBodyLimitMiddleware

from nis_jax.errors import NisError
from nis_jax.logs.events import EventLog, now
from nis_jax.serving import schemas
from nis_jax.serving.live import LiveEngine
from nis_jax.serving.metrics import Metrics

PAGE = Path(__file__).parent / "page"
SEARCH_THREADS = 2  # About half of a search runs without Python's lock.


def build_app(live: LiveEngine, log: EventLog | None = None) -> FastAPI:
    app = FastAPI(title="nis-jax", version=version("nis-jax"), redoc_url=None)
    endpoints = _Endpoints(live, log)
    app.get("/search", response_model=schemas.Found)(endpoints.search)
    app.post("/click", status_code=204)(endpoints.click)
    app.post("/rerank")(endpoints.rerank)
    app.get("/health")(endpoints.health)
    app.get("/metrics")(endpoints.metrics)
    app.get("/", include_in_schema=False)(_page)
    app.mount("/page", StaticFiles(directory=PAGE))
    app.add_exception_handler(NisError, _refusal)
    app.add_exception_handler(RequestValidationError, _refusal)
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=schemas.MAX_BODY_BYTES)
    app.add_middleware(endpoints.measured.timed)
    return app


class _Endpoints:
    def __init__(self, live: LiveEngine, log: EventLog | None) -> None:
        self._live, self._log, self.measured = live, log, Metrics(live)
        self._threads = ThreadPoolExecutor(SEARCH_THREADS)

    async def search(
        self,
        q: Annotated[schemas.Typed, Query(description="What is in the search box.")],
        limit: Annotated[int, Query(ge=1, le=schemas.MAX_LIMIT)] = 10,
        type: Annotated[str, Query(description="An item type, `music` or `podcast`.")] = "",
        session_id: Annotated[
            schemas.Identifier | None, Query(description="Ties keystrokes together in the log.")
        ] = None,
        user_id: schemas.Identifier | None = None,
    ) -> Response:
        """The best items for a prefix."""
        started, request_id = time.perf_counter(), secrets.token_urlsafe(12) + "r"
        asked = {"timestamp": now(), "user_id": user_id, "prefix": q}
        searching = self._threads.submit(self._live.engine.search, q, limit, type)
        found = await asyncio.wrap_future(searching)
        ids = {"session_id": session_id or request_id, "request_id": request_id}
        if q.strip() and not found.hits:
            self.measured.empty.inc()
        rows = [
            {"rank": rank, "item_id": hit.item_id, "title": hit.title, "click": 0}
            for rank, hit in enumerate(found.hits, start=1)
        ]
        nothing = {"rank": None, "item_id": None, "title": None, "click": 0}
        self._record(ids | asked, rows or [nothing])
        took_ms = round(1000 * (time.perf_counter() - started), 2)
        return JSONResponse(found.as_json() | {"took_ms": took_ms} | ids)

    async def click(self, click: schemas.Click) -> None:
        """Records that a hit was chosen, if the server has a `--log-dir`."""
        catalog = self._live.engine.model.catalog
        if click.item_id not in catalog.index:
            raise NisError(f"The item {click.item_id!r:.80} is not in the catalog.")
        title = catalog.title[catalog.index[click.item_id]]
        row = click.model_dump(exclude={"q"}) | {"prefix": click.q, "title": title, "click": 1}
        self._record({"timestamp": now()}, [row])

    def rerank(self, request: schemas.Rerank) -> schemas.Reranked:
        """Orders your own candidates. A string is a title."""
        candidates = [
            {"title": each}
            if isinstance(each, str)
            else each.model_dump() | {"title": each.text if each.title is None else each.title}
            for each in request.documents
        ]
        hits = self._live.engine.model.rank(request.query, candidates).hits[: request.top_n]
        results = [schemas.Result(index=hit.position, relevance_score=hit.score) for hit in hits]
        return schemas.Reranked(results=results)

    async def health(self) -> schemas.Health:
        """The server listens only once it is ready."""
        return schemas.Health(
            status="ok",
            items=len(self._live.engine.model.catalog),
            recording=self._log is not None,
            reloads=self._live.reloads,
            reload_failed=self._live.problem is not None,
        )

    async def metrics(self) -> Response:
        """For Prometheus."""
        return Response(generate_latest(self.measured.registry), media_type=CONTENT_TYPE_LATEST)

    def _record(self, shared: dict[str, Any], rows: list[dict[str, Any]]) -> None:
        if self._log is not None and not self._log.write(shared, rows):
            self.measured.log_errors.inc()


async def _page() -> Response:
    policy = "default-src 'self'; img-src data:"
    return FileResponse(PAGE / "index.html", headers={"Content-Security-Policy": policy})


async def _refusal(request: Request, error: Exception) -> Response:
    """One sentence, which unlike FastAPI's own does not send the input back."""
    detail = str(error) if isinstance(error, NisError) else ""
    if isinstance(error, RequestValidationError):
        faults = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}." for e in error.errors()[:3])
        detail = " ".join(faults)
    return JSONResponse({"detail": detail.encode(errors="replace").decode()}, 422)
