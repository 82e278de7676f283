"""The HTTP interface: which endpoint answers where."""

from importlib.metadata import version
from pathlib import Path
from typing import Any

from fastapi import APIRouter, Depends, FastAPI, Request, Response
from fastapi.responses import FileResponse, HTMLResponse, PlainTextResponse
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.types import ASGIApp

from nis_jax.core.errors import NisError
from nis_jax.io.events import EventLog
from nis_jax.serving import schemas
from nis_jax.serving.access import Access
from nis_jax.serving.admin import Admin
from nis_jax.serving.histories import Histories
from nis_jax.serving.live import LiveEngine
from nis_jax.serving.metrics import Metrics
from nis_jax.serving.reference import reference_page
from nis_jax.serving.refusals import REFUSED, refusal
from nis_jax.serving.searching import Searching
from nis_jax.serving.shortcut import with_shortcut

PAGE = Path(__file__).parent / "page"
PAGE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data: https: http:",
    "Referrer-Policy": "no-referrer",  # The page's address holds the query.
}

_BEARER = Depends(HTTPBearer(description="The admin key, or a token.", auto_error=False))
_REFUSALS: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": schemas.Refusal, "description": "Refused; `detail` says why."},
    503: {"model": schemas.Refusal, "description": "Overloaded, or the disk cannot be written."},
}


def build_app(
    live: LiveEngine,
    log: EventLog | None = None,
    histories: Histories | None = None,
    access: Access | None = None,
) -> ASGIApp:
    access, measured = access or Access(), Metrics(live)
    searching = Searching(live, log, histories, access, measured)
    app = FastAPI(title="nis-jax", version=version("nis-jax"), docs_url=None, redoc_url=None)
    app.include_router(_searching_routes(searching))
    app.include_router(_admin_routes(Admin(live, log, histories), access))

    @app.get("/health")
    async def health() -> schemas.Health:
        """The server listens only once it is ready."""
        return _health(live, log)

    @app.get("/metrics", response_class=PlainTextResponse)
    async def metrics() -> Response:
        """For Prometheus."""
        return Response(measured.text(), media_type=CONTENT_TYPE_LATEST)

    @app.get("/docs", include_in_schema=False)
    def docs() -> Response:
        policy = {"Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'"}
        return HTMLResponse(reference_page(app.openapi()), headers=policy)

    @app.get("/", include_in_schema=False)
    async def page() -> Response:
        return FileResponse(PAGE / "index.html", headers=PAGE_HEADERS)

    app.mount("/page", StaticFiles(directory=PAGE))
    for kind in REFUSED:
        app.add_exception_handler(kind, refusal)
    quick = with_shortcut(app, searching)
    return measured.timed(RequestBodyLimitMiddleware(quick, max_body_size=schemas.MAX_BODY_BYTES))


def _searching_routes(searching: Searching) -> APIRouter:
    routes = APIRouter(dependencies=[_BEARER], responses=_REFUSALS)
    body_only: dict[str, Any] = {"dependencies": [Depends(_refuse_parameters)]}
    routes.get("/search", response_model=schemas.Found)(searching.search)
    routes.post("/search", response_model=schemas.Found, **body_only)(searching.posted)
    routes.post("/click", status_code=204, **body_only)(searching.click)
    for path in ("/rerank", "/v1/rerank", "/v2/rerank"):
        routes.post(path, response_model=schemas.Reranked, **body_only)(searching.rerank)
    routes.get("/settings", response_model=schemas.Settings)(searching.settings)
    return routes


def _admin_routes(admin: Admin, access: Access) -> APIRouter:
    async def check_admin(request: Request) -> None:
        access.check_admin(request.headers.get("authorization"))

    checks = [_BEARER, Depends(check_admin), Depends(_refuse_parameters)]
    routes = APIRouter(dependencies=checks, responses=_REFUSALS)
    routes.put("/items", status_code=204)(admin.put_items)
    routes.delete("/items/{item_id:path}", status_code=204)(admin.delete_item)
    routes.post("/history", status_code=204)(admin.add_history)
    routes.delete("/users/{user_id:path}")(admin.forget)
    return routes


def _health(live: LiveEngine, log: EventLog | None) -> schemas.Health:
    recording = log is not None and log.is_recording()
    recording_failed = log is not None and not recording
    reload_failed = live.problem is not None
    return schemas.Health(
        status="degraded" if recording_failed or reload_failed else "ok",
        model=live.model_name,
        items=live.engine.item_count,
        recording=recording,
        reloads=live.reloads,
        reload_failed=reload_failed,
        reload_held=live.problem if live.is_holding else None,
    )


async def _refuse_parameters(request: Request) -> None:
    if names := ", ".join(request.query_params):
        raise NisError(f"query.{names:.80}: Unknown name; this route takes no query parameters.")
