"""An engine that follows its files."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from etils import epath

from nis_jax.core.catalog import Catalog
from nis_jax.core.errors import describe
from nis_jax.io.files import find_files
from nis_jax.io.options import ReadOptions
from nis_jax.model.saved import FOLDER_IN_RUN, load
from nis_jax.runtime import storage
from nis_jax.runtime.monitor import Monitor
from nis_jax.search.engine import Engine

LOOK_EVERY_SECONDS = 1.0
MOST_LOOKS_BETWEEN_TRIES = 300
FEWEST_LOST_TO_HOLD = 10
"""A catalog of a few items, made to try things out, may change altogether."""


class Files(NamedTuple):
    """What is served, and how the command line says to read it."""

    run: str
    catalog: str | None = None
    config: str | None = None
    options: ReadOptions | None = None


class LiveEngine:
    """`engine` is replaced only by one that is open and compiled, so no request waits or fails."""

    def __init__(self, files: Files, monitor: Monitor) -> None:
        self._given, self._monitor = files, monitor
        self._served = self._seen = self._files()
        self._held: object = None
        self._confirmed: object = None
        self._steady_looks = self._next_try = 0
        self.engine = self._open()
        self.reloads = 0
        self.problem: str | None = None
        """Why the files as they are now are not being served."""

    @property
    def is_holding(self) -> bool:
        """Whether the problem is a collapse of the catalog, which waits for `confirm`."""
        return self._held is not None

    def confirm(self) -> None:
        """Lets the files that are held now be served, and no later ones."""
        self._confirmed = self._held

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
        self._steady_looks += 1
        if self._seen != before:
            self._steady_looks, self._next_try = 0, 1
        elif isinstance(self._seen, str):
            self._keep_old(self._seen, held=None)
        elif self._seen == self._served:
            self.problem, self._held, self._confirmed = None, None, None
        elif self._seen == self._held and self._seen != self._confirmed:
            return
        elif self._steady_looks >= self._next_try:
            self._reload(self._seen)

    def _reload(self, files: object) -> None:
        try:
            engine = self._open()
        except Exception as error:
            # The fault may pass, so try again after twice as long.
            wait = min(self._steady_looks, MOST_LOOKS_BETWEEN_TRIES)
            self._next_try = self._steady_looks + wait
            self._keep_old(describe(error), held=None)
            return
        if self._files() != files:  # It may have read half of a file.
            return
        collapse = _collapse(self.engine.model.catalog, engine.model.catalog)
        if collapse and files != self._confirmed:
            how = f"If that is meant, confirm it with: kill -USR1 {os.getpid()}"
            self._keep_old(f"{collapse} {how}", held=files)
            return
        self.engine, self._served, self.reloads = engine, files, self.reloads + 1
        self.problem, self._held, self._confirmed = None, None, None
        self._monitor.notice(f"Reloaded: {len(engine.model.catalog):,} items.")

    def _keep_old(self, problem: str, held: object) -> None:
        is_news = (problem, held) != (self.problem, self._held)
        self.problem, self._held = problem, held
        if is_news:
            self._monitor.notice(f"Still serving the old model and catalog: {problem}")

    def _open(self) -> Engine:
        run, catalog, config, options = self._given
        engine = Engine(load(run, catalog, config, options=options))
        engine.model.compile()
        engine.search("warm up")
        return engine

    def _files(self) -> list[object] | str:
        """Something that changes when they do, or else why they cannot be listed."""
        run = epath.Path(self._given.run)
        try:
            folder = run / FOLDER_IN_RUN if storage.RUN.owns(run) else run
            others = filter(None, [self._given.catalog, self._given.config])
            return list(map(_state, find_files([folder, *others])))
        except Exception as error:
            return describe(error)


def _collapse(old: Catalog, new: Catalog) -> str | None:
    """Describes the loss of most IDs, which is more often a broken export than a decision."""
    lost = len(old.index.keys() - new.index.keys())
    if lost < FEWEST_LOST_TO_HOLD or 2 * lost <= len(old):
        return None
    return f"The new catalog of {len(new):,} items lacks {lost:,} of the {len(old):,} served now."


def _state(file: epath.Path) -> object:
    if storage.is_remote(file):
        return file, file.stat()
    stat = os.stat(file)  # epath rounds times to seconds, and fails on a nameless owner.
    return file, stat.st_ino, stat.st_size, stat.st_mtime_ns
