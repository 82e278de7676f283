"""Runs commands and servers in processes of their own, for the benchmarks."""

import http.client
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

NIS = (sys.executable, "-m", "nis_jax")
PATIENCE = 600
"""Seconds for an answer, or for a server to start."""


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
        arguments = list(map(str, command))
        with (
            tempfile.TemporaryFile("w+") as said,
            subprocess.Popen(arguments, stdout=said, stderr=said, **options) as self._process,
        ):
            try:
                while not self._is_healthy():
                    if self._process.poll() is not None or time.perf_counter() > started + PATIENCE:
                        said.seek(0)
                        raise SystemExit(f"{' '.join(arguments)} did not start:\n{said.read()}")
                    time.sleep(0.05)
                self.start_seconds = time.perf_counter() - started
                yield self
            finally:
                self._process.terminate()

    def ask(self, path: str, body: object = None, method: str = "", key: str = "") -> Any:
        """With no `method`, it is POST if there is a body, and else GET."""
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, PATIENCE)) as connection:
            if body is None:
                connection.request(method or "GET", path, headers=headers)
            else:
                headers["Content-Type"] = "application/json"
                connection.request(method or "POST", path, json.dumps(body).encode(), headers)
            response = connection.getresponse()
            if response.status >= 300:
                raise http.client.HTTPException(response.status, response.read())
            return json.loads(response.read() or "null")

    def gigabytes(self, line: str = "VmRSS") -> float:
        """`VmHWM` is the peak. It adds up the workers, so what they share counts for each."""
        pid = self._process.pid
        workers = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        status = "".join(Path(f"/proc/{each}/status").read_text() for each in [pid, *workers])
        rows = [row.split() for row in status.splitlines() if row.startswith(line)]
        return sum(int(row[1]) for row in rows) * 1024 / 1e9

    def _is_healthy(self) -> bool:
        with suppress(ConnectionError):
            return bool(self.ask("/health"))
        return False


def nis_server(*options: object, env: Mapping[str, str] | None = None) -> Any:
    server = Server()
    return server.running(*NIS, "serve", *options, "--port", server.port, env=env)
