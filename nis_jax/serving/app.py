"""The HTTP interface. Only the event loop writes to the log."""

import asyncio
import time
from collections import Counter
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any

from fastapi import Depends, FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.middleware.body_limit import RequestBodyLimitMiddleware

from nis_jax.core.errors import NisError
from nis_jax.core.request import Moment
from nis_jax.core.text import column_key
from nis_jax.features.signals import declared
from nis_jax.io.columns import LOG
from nis_jax.io.events import EventLog, NotRecordedError, now
from nis_jax.model.model import Context
from nis_jax.serving import schemas
from nis_jax.serving.live import LiveEngine
from nis_jax.serving.metrics import Metrics
from nis_jax.serving.recording import Recorder

PAGE = Path(__file__).parent / "page"
SEARCH_THREADS = 2  # About half of a search runs without Python's lock.


def build_app(live: LiveEngine, log: EventLog | None = None) -> FastAPI:
    app = FastAPI(title="nis-jax", version=version("nis-jax"), redoc_url=None)
    endpoints = _Endpoints(live, log)
    app.get("/search", response_model=schemas.Found)(endpoints.search)
    body_only = [Depends(_refuse_parameters)]
    app.post("/search", response_model=schemas.Found, dependencies=body_only)(endpoints.posted)
    app.post("/click", status_code=204, dependencies=body_only)(endpoints.click)
    app.post("/rerank", dependencies=body_only)(endpoints.rerank)
    app.get("/health")(endpoints.health)
    app.get("/metrics")(endpoints.metrics)
    app.get("/", include_in_schema=False)(_page)
    app.mount("/page", StaticFiles(directory=PAGE))
    app.add_exception_handler(NisError, _refusal)
    app.add_exception_handler(RequestValidationError, _refusal)
    app.add_exception_handler(NotRecordedError, _not_recorded)
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=schemas.MAX_BODY_BYTES)
    app.add_middleware(endpoints.measured.timed)
    return app


class _Endpoints:
    def __init__(self, live: LiveEngine, log: EventLog | None) -> None:
        self._live, self._log, self.measured = live, log, Metrics(live)
        self._recorder = Recorder(log, self.measured.log_errors)
        self._threads = ThreadPoolExecutor(SEARCH_THREADS)

    async def search(self, request: Request, asked: Annotated[schemas.Search, Query()]) -> Response:
        """The best items for a prefix."""
        _refuse_repeated_parameters(request)
        return await self._search(asked, None, {})

    async def posted(self, asked: schemas.PostedSearch) -> Response:
        """The same, with a time and your own signals."""
        return await self._search(asked, asked.time, asked.context)

    async def _search(
        self, asked: schemas.Search, when: Moment | None, context: Context
    ) -> Response:
        started, timestamp, engine = time.perf_counter(), now(), self._live.engine
        searching = self._threads.submit(
            engine.search,
            asked.q,
            asked.limit,
            asked.type,
            time=when,
            context=context,
            explain=asked.explain,
        )
        found = await asyncio.wrap_future(searching)
        if asked.q.strip() and not found.hits:
            self.measured.empty.inc()
        signals = _named_signals(context, engine.model.reading)
        ids = self._recorder.search(asked, timestamp, signals, found.hits)
        took_ms = round(1000 * (time.perf_counter() - started), 2)
        return JSONResponse(found.as_json() | {"took_ms": took_ms} | ids)

    async def click(self, click: schemas.Click) -> None:
        """Records once that a hit was chosen, if the server has a `--log-dir`."""
        if self._log is None and click.item_id not in self._live.engine.model.catalog.index:
            raise NisError(f"The item {click.item_id!r:.80} is not in the catalog.")
        self._recorder.click(click)

    def rerank(self, request: schemas.Rerank) -> schemas.Reranked:
        """Orders your own candidates. A string is a title."""
        candidates = [
            {"title": each}
            if isinstance(each, str)
            else each.model_dump() | {"title": each.text if each.title is None else each.title}
            for each in request.documents
        ]
        model = self._live.engine.model
        ranking = model.rank(request.query, candidates, time=request.time, context=request.context)
        hits = ranking.hits[: request.top_n]
        results = [schemas.Result(index=hit.position, relevance_score=hit.score) for hit in hits]
        return schemas.Reranked(results=results)

    async def health(self) -> schemas.Health:
        """The server listens only once it is ready."""
        recording = self._log is not None and self._log.is_recording()
        recording_failed = self._log is not None and not recording
        reload_failed = self._live.problem is not None
        return schemas.Health(
            status="degraded" if recording_failed or reload_failed else "ok",
            items=len(self._live.engine.model.catalog),
            recording=recording,
            reloads=self._live.reloads,
            reload_failed=reload_failed,
            reload_held=self._live.problem if self._live.is_holding else None,
        )

    async def metrics(self) -> Response:
        """For Prometheus."""
        return Response(generate_latest(self.measured.registry), media_type=CONTENT_TYPE_LATEST)


def _named_signals(context: Context, reading: Mapping[str, Any]) -> dict[str, Any]:
    """Only what the config names is logged, and never in place of a column of our own."""
    names = [declared(entry)[0] for entry in reading.get("log_features", [])]
    ours = {column_key(name) for name in (*LOG.names, "nis_jax_log")}
    named = {column_key(name): name for name in names if column_key(name) not in ours}
    return {named[column_key(k)]: value for k, value in context.items() if column_key(k) in named}


async def _page() -> Response:
    policy = "default-src 'self'; img-src data:"
    return FileResponse(PAGE / "index.html", headers={"Content-Security-Policy": policy})


def _refuse_repeated_parameters(request: Request) -> None:
    """FastAPI would keep the last value and drop the others."""
    parameters = request.query_params.multi_items()
    if len(parameters) > len(request.query_params):
        [(name, times)] = Counter(name for name, _ in parameters).most_common(1)
        raise NisError(f"query.{name}: Given {times} times; expected one value.")


async def _refuse_parameters(request: Request) -> None:
    if names := ", ".join(request.query_params):
        raise NisError(f"query.{names:.80}: Unknown name; this route reads only its JSON body.")


async def _refusal(request: Request, error: Exception) -> Response:
    """One sentence, which unlike FastAPI's own does not send the input back."""
    detail = str(error) if isinstance(error, NisError) else ""
    if isinstance(error, RequestValidationError):
        detail = " ".join(map(_fault, error.errors()[:3]))
    return JSONResponse({"detail": detail.encode(errors="replace").decode()}, 422)


def _fault(error: Mapping[str, Any]) -> str:
    place = ".".join(map(str, error["loc"]))
    if error["type"] == "extra_forbidden":
        return f"{place:.80}: Unknown name; /openapi.json lists the known ones."
    return f"{place}: {error['msg']}."


async def _not_recorded(request: Request, error: Exception) -> Response:
    return JSONResponse({"detail": f"The click was not recorded. {error}"}, 503)
