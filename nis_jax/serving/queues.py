"""Who is served next, and who is turned away.

A search is too short to be worth a thread: it runs on the event loop, between looks at the
sockets. Long work, such as a rerank, runs on a thread and leaves most of the time to searches.
"""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from time import monotonic
from typing import TypeVar

from starlette.exceptions import HTTPException
from starlette.types import Scope

from nis_jax.serving.connections import Connection, is_abandoned

T = TypeVar("T")

MOST_WAITING = 256
FEW_WAITING = 4
"""A queue this short is no overload, however long a pause has kept it waiting."""
SEARCH_WAIT_SECONDS = 0.05
LONG_WORK_WAIT_SECONDS = 1.0
LISTEN_SECONDS = 0.01
REST_PER_SECOND_WORKED = 3
SEARCHES_ARE_RECENT_SECONDS = 1.0


class Queue:
    """One at a time, in the order of arrival."""

    def __init__(self, longest_wait: float) -> None:
        self._longest_wait, self._lock, self._waiting = longest_wait, asyncio.Lock(), 0

    @asynccontextmanager
    async def turn(self, scope: Scope) -> AsyncIterator[None]:
        if self._waiting >= MOST_WAITING:
            raise _overloaded()
        deadline = monotonic() + self._longest_wait
        self._waiting += 1
        try:
            async with self._lock:
                self._check(scope, deadline)
                await _listen()
                self._check(scope, deadline)
                yield
        finally:
            self._waiting -= 1

    def _check(self, scope: Scope, deadline: float) -> None:
        if is_abandoned(scope):
            raise HTTPException(499, "The client has gone.")
        if self._waiting > FEW_WAITING and monotonic() > deadline:
            raise _overloaded()


class Queues:
    def __init__(self) -> None:
        self._searches, self._long_work = Queue(SEARCH_WAIT_SECONDS), Queue(LONG_WORK_WAIT_SECONDS)
        self._last_search = self._rested = -float("inf")

    async def search(self, scope: Scope, work: Callable[[], T]) -> T:
        async with self._searches.turn(scope):
            self._last_search = monotonic()
            return work()

    async def long_work(self, scope: Scope, work: Callable[[], T]) -> T:
        async with self._long_work.turn(scope):
            if monotonic() - self._last_search < SEARCHES_ARE_RECENT_SECONDS:
                await asyncio.sleep(min(self._rested - monotonic(), LONG_WORK_WAIT_SECONDS))
            started = monotonic()
            try:
                return await asyncio.to_thread(work)
            finally:
                self._rested = monotonic() + REST_PER_SECOND_WORKED * (monotonic() - started)


async def _listen() -> None:
    """Takes in all who are calling, or they would wait in the kernel, uncounted and untimed.

    The loop accepts one connection in a round, and sees in another that its client has gone.
    """
    deadline, quiet_rounds = monotonic() + LISTEN_SECONDS, 0
    while quiet_rounds < 2 and monotonic() < deadline:
        opened = Connection.opened
        await asyncio.sleep(0)
        quiet_rounds = quiet_rounds + 1 if Connection.opened == opened else 0


def _overloaded() -> HTTPException:
    return HTTPException(503, "The server is overloaded. Try again.", {"Retry-After": "1"})
