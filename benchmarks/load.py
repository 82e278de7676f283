"""Requests at a steady rate, each on a new connection, for little of the server's CPU."""

import math
import selectors
import socket
import time
from collections.abc import Iterator
from dataclasses import dataclass

PATIENCE_SECONDS = 5.0
MOST_OPEN = 900
"""Under the usual limit of 1,024 files."""


@dataclass
class Call:
    unsent: bytes
    started: float
    ended: float = math.inf
    status: int = 0
    """0 if no whole answer came."""
    answer: bytes = b""

    @property
    def seconds(self) -> float:
        return self.ended - self.started


def calls(
    port: int, paths: Iterator[str], rate: float, seconds: float, most_open: int = MOST_OPEN
) -> Iterator[Call]:
    """Yields each as it ends. They leave on time unless `most_open` are still unanswered."""
    started, sent = time.perf_counter(), 0
    waiting: dict[socket.socket, Call] = {}  # The oldest first.
    with selectors.DefaultSelector() as selector:
        while (now := time.perf_counter()) < started + seconds or waiting:
            due = started + sent / rate
            may_send = now < started + seconds and len(waiting) < most_open
            if may_send and due <= now:
                connection, call = _begun(port, next(paths))
                selector.register(connection, selectors.EVENT_WRITE, call)
                waiting[connection], sent = call, sent + 1
            ready = selector.select(min(due - now, 0.1) if may_send else 0.1)
            ended = [key.fileobj for key, _ in ready if _has_ended(key, selector)]
            oldest = next(iter(waiting), None)
            if not ended and oldest and now > waiting[oldest].started + PATIENCE_SECONDS:
                ended = [oldest]
            for connection in ended:
                call = waiting.pop(connection)
                call.ended = time.perf_counter()
                selector.unregister(connection)
                connection.close()
                yield call


def _begun(port: int, path: str) -> tuple[socket.socket, Call]:
    request = f"GET {path} HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\nConnection: close\r\n\r\n"
    call, connection = Call(request.encode(), time.perf_counter()), socket.socket()
    connection.setblocking(False)
    connection.connect_ex(("127.0.0.1", port))  # A failure shows when it is written to.
    return connection, call


def _has_ended(key: selectors.SelectorKey, selector: selectors.BaseSelector) -> bool:
    connection, call = key.fileobj, key.data
    try:
        if call.unsent:
            connection.sendall(call.unsent)
            call.unsent = b""
            selector.modify(connection, selectors.EVENT_READ, call)
            return False
        received = connection.recv(2**16)
    except OSError:
        return True
    call.answer += received
    if not received:
        call.status, call.answer = int(call.answer[9:12] or 0), b""
    return not received
