"""An engine that follows its files."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from etils import epath

from nis_jax import storage
from nis_jax.errors import describe
from nis_jax.logs.files import find_files
from nis_jax.model.saved import FOLDER_IN_RUN
from nis_jax.monitor import Monitor
from nis_jax.serving.engine import Engine

LOOK_EVERY_SECONDS = 1.0


class LiveEngine:
    """`engine` is replaced only by one that is open and compiled, so no request waits or fails."""

    def __init__(self, run: str, catalog: str | None, monitor: Monitor) -> None:
        self._run, self._catalog, self._monitor = run, catalog, monitor
        self._tried = self._seen = self._files()
        self.engine = self._open()
        self.reloads = 0
        self.problem: str | None = None
        """Why the files as they are now are not being served."""

    @contextmanager
    def following(self) -> Iterator[None]:
        stopped = threading.Event()

        def follow() -> None:
            while not stopped.wait(LOOK_EVERY_SECONDS):
                self.look()

        threading.Thread(target=follow, daemon=True).start()
        try:
            yield
        finally:
            stopped.set()

    def look(self) -> None:
        """Reloads files that have changed, once two looks have found them the same."""
        before, self._seen = self._seen, self._files()
        if self._seen != before or self._seen == self._tried:
            return
        self._tried = self._seen
        try:
            engine = self._open()
        except Exception as error:
            self.problem = describe(error)
            self._monitor.notice(f"Still serving the old model and catalog: {self.problem}")
            return
        if self._files() == self._tried:  # Otherwise it may have read half of a file.
            self.engine, self.problem, self.reloads = engine, None, self.reloads + 1
            self._monitor.notice(f"Reloaded: {len(engine.model.catalog):,} items.")

    def _open(self) -> Engine:
        engine = Engine.open(self._run, self._catalog)
        engine.model.compile()
        engine.search("warm up")
        return engine

    def _files(self) -> object:
        """Something that changes when they do."""
        run = epath.Path(self._run)
        try:
            folder = run / FOLDER_IN_RUN if storage.RUN.owns(run) else run
            return list(map(_state, find_files([folder, *filter(None, [self._catalog])])))
        except Exception as error:
            return describe(error)


def _state(file: epath.Path) -> object:
    if storage.is_remote(file):
        return file, file.stat()
    stat = os.stat(file)  # epath rounds times to seconds.
    return file, stat.st_ino, stat.st_size, stat.st_mtime_ns
