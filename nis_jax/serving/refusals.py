"""Errors as answers: one sentence, which unlike FastAPI's own does not send the input back."""

from collections.abc import Mapping
from typing import Any

from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response

from nis_jax.core.errors import NisError
from nis_jax.io.events import NotRecordedError

REFUSED = (
    NisError,
    RequestValidationError,
    HTTPException,
    NotRecordedError,
    OSError,
    ClientDisconnect,
)


async def refusal(request: Request, error: Exception) -> Response:
    status, detail, headers = 422, str(error), None
    if isinstance(error, RequestValidationError):
        detail = " ".join(map(_fault, error.errors()[:3]))
    elif isinstance(error, HTTPException):
        status, detail, headers = error.status_code, error.detail, error.headers
    elif isinstance(error, NotRecordedError):
        status, detail = 503, f"The click was not recorded. {error}"
    elif isinstance(error, OSError):
        status, detail = 503, f"{error.strerror}."
    elif isinstance(error, ClientDisconnect):
        status, detail = 499, "The client has gone."
    return JSONResponse({"detail": detail.encode(errors="replace").decode()}, status, headers)


def _fault(error: Mapping[str, Any]) -> str:
    place = ".".join(map(str, error["loc"]))
    if error["type"] == "extra_forbidden":
        return f"{place:.80}: Unknown name; /openapi.json lists the known ones."
    return f"{place:.200}: {error['msg']}."
