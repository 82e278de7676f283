"""`nis serve`."""

import functools
import gc
import hashlib
import ipaddress
import json
import os
import signal
import socket
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import FrameType

import uvicorn

from nis_jax.core.errors import NisError
from nis_jax.io.events import EventLog
from nis_jax.io.finding import find_files
from nis_jax.io.listeners import each_history
from nis_jax.io.tally import Tally
from nis_jax.model.model import Model
from nis_jax.runtime import devices, storage
from nis_jax.runtime.monitor import Monitor
from nis_jax.serving import connections, workers
from nis_jax.serving.access import Access
from nis_jax.serving.app import build_app
from nis_jax.serving.callers import Callers
from nis_jax.serving.files import Files, writable_cache
from nis_jax.serving.histories import Histories
from nis_jax.serving.live import (
    LOOK_AT_STATE_SECONDS,
    LiveEngine,
    repeating,
)
from nis_jax.serving.metrics import SHARED_FOLDER_VARIABLE
from nis_jax.serving.state import State

SECONDS_TO_FINISH = 5
SECONDS_TO_EXIT = 8
THREAD_SWITCH_SECONDS = 0.0002
"""A search gives up Python's lock often. At the usual 5 ms, any busy thread would stall it."""


@dataclass(frozen=True)
class Setup:
    files: Files
    host: str = "127.0.0.1"
    port: int = 8000
    allowed_hosts: Sequence[str] = ()
    allowed_origins: Sequence[str] = ()
    log_dir: str | None = None
    state: str | None = None
    history: str | None = None
    require_token: bool | None = None
    workers: int = 1

    def callers(self) -> Callers:
        return Callers(self.host, self.allowed_hosts, self.allowed_origins)

    def access(self, key: str | None) -> Access:
        """Where others can call, a token's filter is worth nothing unless a token is required."""
        if self.require_token is not None:
            return Access(key, self.require_token)
        is_public = self.allowed_hosts or self.allowed_origins or not _is_loopback(self.host)
        return Access(key, key is not None and bool(is_public))


def serve(setup: Setup, key: str | None, monitor: Monitor) -> None:
    """Until a signal. Requests that have begun are answered first."""
    setup.callers()  # Before the slow part, a bad name or a taken port is reported at once.
    access = setup.access(key)
    _check_folders(setup.state, setup.log_dir)
    with _bound(setup.host, setup.port) as listener, storage.scratch() as scratch, writable_cache():
        monitor.notice(
            f"Opening {setup.files.run or setup.files.catalog}. "
            "The first start indexes the catalog and compiles the model."
        )

        def announce(items: int) -> None:
            host = f"[{setup.host}]" if ":" in setup.host else setup.host
            address = f"http://{host}:{listener.getsockname()[1]}/"
            log_dir = setup.log_dir
            recording = f"Recording searches in {log_dir}." if log_dir else "Nothing is recorded."
            tokens = " Every search needs a token." if access.requires_token else ""
            monitor.notice(f"Serving {items:,} items at {address} {recording}{tokens}")

        work = functools.partial(_work, setup, access, listener, scratch, os.getpid(), monitor)
        if setup.workers == 1:
            work(announce)
        else:
            (scratch / "metrics").mkdir()
            os.environ[SHARED_FOLDER_VARIABLE] = str(scratch / "metrics")
            workers.supervise(work, setup.workers, announce, monitor)


def _work(
    setup: Setup,
    access: Access,
    listener: socket.socket,
    scratch: Path,
    first_process: int,
    monitor: Monitor,
    announce: Callable[[int], None],
) -> None:
    """One process's life."""
    devices.use_compilation_cache()
    devices.start()
    log = EventLog(setup.log_dir, monitor) if setup.log_dir else None
    state = State(setup.state or scratch / "state", lasts=bool(setup.state))
    live, histories = LiveEngine(setup.files, monitor, state), Histories(state)
    live.confirming_process = first_process
    if setup.history:
        import_history(setup.history, setup.files, live.engine.model, histories, monitor)
    live.look_for_changes()
    signal.signal(signal.SIGUSR1, lambda *_: live.confirm())

    config = uvicorn.Config(
        setup.callers().guard(build_app(live, log, histories, access)),
        http=connections.Connection,
        ws="none",
        lifespan="off",
        proxy_headers=False,
        access_log=False,  # It would record what people type.
        log_level="warning",
        timeout_graceful_shutdown=SECONDS_TO_FINISH,
    )
    connections.fit_to_file_limit()
    sys.setswitchinterval(THREAD_SWITCH_SECONDS)
    gc.freeze()  # Or a search would now and then wait for a sweep of all that is loaded.
    listener.listen(config.backlog)
    announce(live.engine.item_count)
    with (
        repeating(live.look, live.seconds_between_looks),
        repeating(live.look_for_changes, LOOK_AT_STATE_SECONDS),
        repeating(histories.look, LOOK_AT_STATE_SECONDS),
    ):
        _Server(config).run([listener])


class _Server(uvicorn.Server):
    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        if not self.should_exit:
            signal.alarm(SECONDS_TO_EXIT)  # It ends the process, whatever its threads are doing.
        super().handle_exit(sig, frame)


def import_history(
    given: str, files: Files, model: Model, histories: Histories, monitor: Monitor
) -> None:
    options, tally = files.history_options(model), Tally()
    contents = [storage.checksum(file) for file in find_files([given], "history")]
    described = json.dumps([contents, dict(options.columns), options.encoding], sort_keys=True)
    checksum = hashlib.sha256(described.encode()).hexdigest()
    histories.import_file(checksum, each_history(given, model.catalog, options, tally))
    for line in tally.lines():
        monitor.notice(line)


def _check_folders(state: str | None, log_dir: str | None) -> None:
    if state and log_dir and Path(state).resolve().is_relative_to(Path(log_dir).resolve()):
        raise NisError(
            f"--state {state} is within --log-dir {log_dir}, where every file is read as a log. "
            "Give each a folder of its own."
        )


@contextmanager
def _bound(host: str, port: int) -> Iterator[socket.socket]:
    with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET) as listener:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        try:
            listener.bind((host, port))
        except OSError as error:
            raise NisError(
                f"Cannot listen on {host}, port {port}: {error.strerror}. "
                "Choose another --host or --port."
            ) from None
        yield listener


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
