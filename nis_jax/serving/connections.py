"""Connections that cannot be held open for ever, nor use up the process's files."""

import asyncio
import resource
from typing import Any, ClassVar

from starlette.types import Scope
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

REQUEST_SECONDS = 10.0
"""To send a whole request, from the connection's start or its last answer."""
MOST_CONNECTIONS = 10_000
OTHER_FILES = 256


class Connection(HttpToolsProtocol):
    opened: ClassVar[int] = 0
    most: ClassVar[int] = MOST_CONNECTIONS
    _awaited: ClassVar[dict["Connection", asyncio.TimerHandle]] = {}
    """Those whose client has yet to send or finish a request, the longest awaited first."""

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        Connection.opened += 1
        self._await_client()
        if len(self.connections) > self.most:
            next(iter(self._awaited))._drop()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_awaiting()
        super().connection_lost(exc)

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self.scope["state"]["transport"] = self.transport

    def on_message_complete(self) -> None:
        if not self.cycle.response_complete:
            self._stop_awaiting()
        super().on_message_complete()

    def on_response_complete(self) -> None:
        self._await_client()
        super().on_response_complete()

    def shutdown(self) -> None:
        if self.cycle is not None and self.cycle.more_body:
            self._drop()
        else:
            super().shutdown()

    def _await_client(self) -> None:
        self._stop_awaiting()
        self._awaited[self] = self.loop.call_later(REQUEST_SECONDS, self._drop)

    def _stop_awaiting(self) -> None:
        if timer := self._awaited.pop(self, None):
            timer.cancel()

    def _drop(self) -> None:
        self._stop_awaiting()
        self.transport.abort()


def is_abandoned(scope: Scope) -> bool:
    transport = scope.get("state", {}).get("transport")
    return transport is not None and bool(transport.is_closing())


def fit_to_file_limit() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = MOST_CONNECTIONS + OTHER_FILES
    files = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
    if 0 <= soft < files:
        resource.setrlimit(resource.RLIMIT_NOFILE, (files, hard))
    Connection.most = max(files - OTHER_FILES, files // 2)
