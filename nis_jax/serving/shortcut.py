"""Takes a well-formed search straight to its endpoint.

FastAPI's routing and checks cost several times what a cached search does. The same schemas check
a request here, and one that they refuse goes the long way, to be refused by FastAPI.
"""

from collections import Counter
from collections.abc import Iterable
from typing import Any
from urllib.parse import parse_qsl

from pydantic import ValidationError
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from nis_jax.core.errors import NisError
from nis_jax.serving import schemas
from nis_jax.serving.refusals import REFUSED, refusal
from nis_jax.serving.searching import Searching

REPEATABLE = ("type", "filter")


def with_shortcut(app: ASGIApp, searching: Searching) -> ASGIApp:
    route = Route("/search", app)

    async def middleware(scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("path") != route.path:
            await app(scope, receive, send)
            return
        scope["route"] = route  # For the metrics.
        request = Request(scope, receive)
        try:
            answer = await _answer(request, searching)
        except REFUSED as error:
            answer = await refusal(request, error)

        async def again() -> Message:
            return {"type": "http.request", "body": await request.body()}

        await (answer or app)(scope, again, send)

    return middleware


async def _answer(request: Request, searching: Searching) -> Response | None:
    query = request.scope["query_string"].decode("latin-1")
    if request.method == "GET":
        try:
            asked = schemas.Search.model_validate(_parameters(query))
        except ValidationError:
            return None
        return await searching.search(request, asked)
    is_json = request.headers.get("content-type") == "application/json"
    if request.method == "POST" and is_json and not query:
        try:
            posted = schemas.PostedSearch.model_validate_json(await request.body())
        except ValidationError:
            return None
        return await searching.posted(request, posted)
    return None


def _parameters(query: str) -> dict[str, Any]:
    pairs = parse_qsl(query, keep_blank_values=True)
    parameters: dict[str, Any] = dict(pairs)
    if len(parameters) < len(pairs):
        _refuse_repeats(name for name, _ in pairs)
    for repeatable in parameters.keys() & REPEATABLE:
        parameters[repeatable] = [value for name, value in pairs if name == repeatable]
    return parameters


def _refuse_repeats(names: Iterable[str]) -> None:
    """FastAPI would keep the last value and drop the others."""
    for name, times in Counter(names).items():
        if times > 1 and name not in REPEATABLE:
            raise NisError(f"query.{name:.80}: Given {times} times; expected one value.")
