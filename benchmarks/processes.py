"""Runs commands and servers in processes of their own, for the benchmarks."""

import http.client
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

NIS = (sys.executable, "-m", "nis_jax")


def measured(*command: object) -> tuple[float, float, str]:
    """Seconds, peak gigabytes, and what it printed."""
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        started = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), stdout=out, stderr=err)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        out.seek(0), err.seek(0)
        if process.returncode:
            raise SystemExit(err.read())
        return seconds, usage.ru_maxrss * 1024 / 1e9, out.read()


class Server:
    """On a free port of the loopback. Each request has a connection of its own."""

    def __init__(self) -> None:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port: int = probe.getsockname()[1]

    @contextmanager
    def running(self, *command: object, **options: Any) -> Iterator["Server"]:
        started = time.perf_counter()
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(list(map(str, command)), **quiet, **options) as self._process:
            try:
                while not self._is_healthy():
                    time.sleep(0.05)
                self.start_seconds = time.perf_counter() - started
                yield self
            finally:
                self._process.terminate()

    def ask(self, path: str, body: object = None, method: str = "POST") -> Any:
        with closing(http.client.HTTPConnection("127.0.0.1", self.port)) as connection:
            if body is None:
                connection.request("GET", path)
            else:
                data = json.dumps(body).encode()
                connection.request(method, path, data, {"Content-Type": "application/json"})
            response = connection.getresponse()
            if response.status >= 300:
                raise http.client.HTTPException(response.status, response.read())
            return json.load(response)

    def gigabytes(self, line: str = "VmRSS") -> float:
        """`VmHWM` is the peak."""
        with open(f"/proc/{self._process.pid}/status") as status:
            return next(int(row.split()[1]) for row in status if row.startswith(line)) * 1024 / 1e9

    def _is_healthy(self) -> bool:
        if self._process.poll() is not None:
            raise SystemExit(f"This stopped; run it to see why: {self._process.args}")
        with suppress(ConnectionError):
            return bool(self.ask("/health"))
        return False


def nis_server(run: object, *options: object) -> Any:
    server = Server()
    return server.running(*NIS, "serve", run, "--port", server.port, *options)
