"""Keeps other sites' pages from using the server through a visitor's browser.

Such a page can point its own host name at this machine (DNS rebinding), which shows in `Host`. Or
it can call our address, which shows in `Sec-Fetch-Site`, `Origin` or `Referer`.
"""

import functools
import ipaddress
import re
import socket
from collections.abc import Sequence
from fnmatch import fnmatchcase
from urllib.parse import SplitResult, urlsplit

from starlette.datastructures import Headers
from starlette.middleware.cors import CORSMiddleware
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from nis_jax.core.errors import NisError

OPEN_TO_LINKS = ("/", "/docs")
"""Any site may link to these: they hold no data and record nothing."""


class Callers:
    def __init__(
        self, listening_on: str, allowed_hosts: Sequence[str], origins: Sequence[str] = ()
    ) -> None:
        self._origins = list(map(_checked_origin, origins))
        for name in allowed_hosts:
            if not re.fullmatch(r"[\w.*-]+", name, re.ASCII):
                raise NisError(
                    f"--allow-host is {name!r}; expected a host name with no scheme or port, as "
                    "in search.example.com or *.example.com."
                )
        self._allowed = [name.lower().rstrip(".") for name in allowed_hosts]
        self._own = {"localhost", listening_on.lower(), socket.gethostname().lower()}
        self._answers_to = functools.lru_cache(maxsize=64)(self._is_our_host)

    def guard(self, app: ASGIApp) -> ASGIApp:
        if self._origins:
            app = CORSMiddleware(
                app,
                allow_origins=self._origins,
                allow_methods=["GET", "POST"],
                allow_headers=["Authorization"],
                expose_headers=["Retry-After"],
            )

        async def middleware(scope: Scope, receive: Receive, send: Send) -> None:
            refusal = self._refusal(scope) if scope["type"] == "http" else None
            answer = JSONResponse({"detail": refusal}, 403) if refusal else app
            await answer(scope, receive, send)

        return middleware

    def _refusal(self, scope: Scope) -> str | None:
        headers = Headers(scope=scope)
        host = headers.get("host", "localhost")  # Browsers always send one.
        if not self._answers_to(host):
            return (
                f"This server does not answer to the Host {host!r:.80}. If that name is yours, "
                "start the server with --allow-host NAME."
            )
        if scope["path"] not in OPEN_TO_LINKS and self._is_from_another_site(headers, host):
            return (
                "This request comes from a page of another origin. If that page is yours, start "
                "the server with --allow-origin https://NAME."
            )
        return None

    def _is_our_host(self, host: str) -> bool:
        """Only a name can be rebound, so every IP address is ours."""
        name = _host_name(_parsed(f"//{host}"))
        return name in self._own or _is_address(name) or self._is_allowed(name)

    def _is_from_another_site(self, headers: Headers, host: str) -> bool:
        site, source = headers.get("sec-fetch-site"), headers.get("origin", headers.get("referer"))
        if site in ("same-origin", "none") or (site is None and source is None):
            return False
        page = _parsed(source or "")
        # Browsers send Sec-Fetch-Site only to HTTPS and loopback addresses.
        if site is None and page.netloc.lower() == host.lower():
            return False
        if "*" in self._origins or f"{page.scheme}://{page.netloc}" in self._origins:
            return False
        return not self._is_allowed(_host_name(page))

    def _is_allowed(self, name: str) -> bool:
        return any(fnmatchcase(name, pattern) for pattern in self._allowed)


def _checked_origin(given: str) -> str:
    """As a browser spells it."""
    origin = re.sub(r"^(https:.*):443$|^(http:.*):80$", r"\1\2", given.lower().removesuffix("/"))
    if not re.fullmatch(r"\*|[a-z][\w+.-]*://[\w.:\[\]-]+", origin, re.ASCII):
        raise NisError(
            f"--allow-origin is {given!r}; expected a scheme and a host with no path, as in "
            "https://app.example.com or http://localhost:3000, or * for every site."
        )
    return origin


def _parsed(url: str) -> SplitResult:
    try:
        return urlsplit(url)
    except ValueError:
        return urlsplit("")


def _host_name(url: SplitResult) -> str:
    return (url.hostname or "").rstrip(".")


def _is_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True
