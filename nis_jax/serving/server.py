"""`nis serve`."""

import gc
import signal
import socket
from collections.abc import Sequence

import uvicorn

from nis_jax.core.errors import NisError
from nis_jax.io.events import EventLog
from nis_jax.runtime.monitor import Monitor
from nis_jax.serving.app import build_app
from nis_jax.serving.callers import Callers
from nis_jax.serving.live import Files, LiveEngine


def serve(
    files: Files,
    host: str,
    port: int,
    allowed_hosts: Sequence[str],
    log_dir: str | None,
    monitor: Monitor,
) -> None:
    """Until a signal. Requests that have begun are answered first."""
    callers = Callers(host, allowed_hosts)
    is_v6 = ":" in host
    with socket.socket(socket.AF_INET6 if is_v6 else socket.AF_INET) as listener:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        try:  # Before the slow part, so that a taken port is reported at once.
            listener.bind((host, port))
        except OSError as error:
            raise NisError(
                f"Cannot listen on {host}, port {port}: {error.strerror}. "
                "Choose another --host or --port."
            ) from None
        monitor.notice(
            f"Opening {files.run}. The first start indexes the catalog and compiles the model."
        )
        live = LiveEngine(files, monitor)
        signal.signal(signal.SIGUSR1, lambda *_: live.confirm())
        app = callers.guard(build_app(live, EventLog(log_dir, monitor) if log_dir else None))
        gc.freeze()  # Or a search would now and then wait for a sweep of all that is loaded.
        listener.listen()
        address = f"http://{f'[{host}]' if is_v6 else host}:{listener.getsockname()[1]}"
        recording = f"Recording searches in {log_dir}." if log_dir else "Nothing is recorded."
        monitor.notice(
            f"Serving {len(live.engine.model.catalog):,} items at {address}/ {recording}"
        )
        # An access log would record what people type.
        config = uvicorn.Config(app, access_log=False, log_level="warning", ws="none")
        with live.following():
            uvicorn.Server(config).run([listener])
