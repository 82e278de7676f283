"""Queues and connections, around work that stands in for searches."""

import asyncio
import socket
import threading
import time
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

import pytest
import uvicorn
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from nis_jax.serving import connections, queues
from nis_jax.serving.connections import Connection
from nis_jax.serving.queues import Queues

GET = b"GET /%s HTTP/1.1\r\n\r\n"


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(queues, "monotonic", lambda: clock.now)
    return clock


async def burst(queue, count, work):
    return await asyncio.gather(*(queue({}, work) for _ in range(count)), return_exceptions=True)


def test_a_search_is_answered_soon_or_refused(clock):
    def work():
        clock.now += 0.005
        return clock.now

    async def overload_and_recover():
        both = Queues()
        return await burst(both.search, 100, work), await burst(both.search, 10, work)

    overloaded, later = asyncio.run(overload_and_recover())
    finished = [each for each in overloaded if isinstance(each, float)]
    refusals = [each for each in overloaded if isinstance(each, HTTPException)]
    assert len(finished) >= 12
    assert max(finished) < 0.1
    assert {(each.status_code, each.headers["Retry-After"]) for each in refusals} == {(503, "1")}
    assert all(isinstance(each, float) for each in later)


def test_the_queue_is_bounded(clock):
    answers = asyncio.run(burst(Queues().search, queues.MOST_WAITING + 5, lambda: "found"))
    assert answers.count("found") == queues.MOST_WAITING


def test_searches_pass_reranks_that_are_running_or_waiting(clock):
    async def search_among_reranks():
        both, released = Queues(), threading.Event()
        reranks = asyncio.create_task(burst(both.long_work, 40, lambda: released.wait(30)))
        await asyncio.sleep(0.01)
        await both.search({}, released.set)
        return await reranks

    assert asyncio.run(search_among_reranks()) == [True] * 40


@contextmanager
def running():
    """A way to connect, the paths that were worked on, and an event that `/block` waits for."""
    both, done, released = Queues(), [], threading.Event()

    async def app(scope, receive, send):
        def work():
            done.append(scope["path"])
            if scope["path"] == "/block":
                released.wait(30)

        try:
            await Request(scope, receive).body()
            await both.search(scope, work)
        except (ClientDisconnect, HTTPException):
            await Response(status_code=503)(scope, receive, send)
        else:
            await Response()(scope, receive, send)

    options = {"http": Connection, "lifespan": "off", "log_config": None, "ws": "none"}
    server = uvicorn.Server(uvicorn.Config(app, **options))
    with socket.create_server(("127.0.0.1", 0), backlog=512) as listener, ExitStack() as stack:
        address = listener.getsockname()

        def connect(sent=b""):
            client = stack.enter_context(socket.create_connection(address, timeout=30))
            client.sendall(sent)
            return client

        thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
        thread.start()
        try:
            yield connect, done, released
        finally:
            server.should_exit = True
            thread.join(30)
        assert not thread.is_alive()


def is_dropped(client):
    try:
        return client.recv(1) == b""
    except ConnectionResetError:
        return True


def test_abandoned_requests_are_not_worked_on(clock):
    with running() as (connect, done, released):
        connect(GET % b"block")
        while not done:
            time.sleep(0.01)
        for _ in range(100):
            connect(GET % b"abandoned").close()
        wanted = connect(GET % b"wanted")
        released.set()
        assert b" 200 " in wanted.recv(99)
    assert done == ["/block", "/wanted"]


def test_clients_that_never_finish_a_request_are_dropped(monkeypatch):
    monkeypatch.setattr(connections, "REQUEST_SECONDS", 0.2)
    unfinished = [
        b"",
        b"\r\n",
        b"GET / HTTP/1.1\r\n",
        b"POST / HTTP/1.1\r\ncontent-length: 9\r\n\r\n{",
    ]
    with running() as (connect, done, _):
        assert all(map(is_dropped, list(map(connect, unfinished))))
    assert not done


def test_idle_connections_make_room_for_new_ones(monkeypatch):
    monkeypatch.setattr(Connection, "most", 20)
    monkeypatch.setattr(connections, "REQUEST_SECONDS", 600)
    with running() as (connect, _, _):
        idle = [connect() for _ in range(30)]
        assert b" 200 " in connect(GET % b"health").recv(99)
        assert all(map(is_dropped, idle[:10]))


def test_an_unfinished_request_does_not_hold_up_the_exit(monkeypatch):
    monkeypatch.setattr(connections, "REQUEST_SECONDS", 600)
    with running() as (connect, done, _):
        connect(b"POST / HTTP/1.1\r\ncontent-length: 9\r\n\r\n{")
        connect(GET % b"health").recv(99)
    assert done == ["/health"]
