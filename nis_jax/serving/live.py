"""An engine that follows its files, and the changes to its items."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from nis_jax.core.catalog import Catalog
from nis_jax.core.errors import NisError, describe
from nis_jax.io.finding import stored_files
from nis_jax.runtime import storage
from nis_jax.runtime.monitor import Monitor
from nis_jax.search.engine import Engine
from nis_jax.serving import changes
from nis_jax.serving.changes import Changes
from nis_jax.serving.files import Files
from nis_jax.serving.state import State, StateError

LOOK_EVERY_SECONDS, LOOK_AT_BUCKET_SECONDS = 1.0, 15.0
LOOK_AT_STATE_SECONDS = 0.1
MOST_LOOKS_BETWEEN_TRIES = 300
FEWEST_LOST_TO_HOLD = 10
"""A catalog of a few items, made to try things out, may change altogether."""


class LiveEngine:
    """`engine` is replaced only by one that is open and compiled, so no request waits or fails."""

    def __init__(self, files: Files, monitor: Monitor, state: State | None = None) -> None:
        self._given, self._monitor, self.state = files, monitor, state
        self._served = self._seen = self._files()
        self._held: object = None
        self._confirmed: object = None
        self._steady_looks = self._next_try = 0
        self._switching = threading.Lock()
        self._unfit_version: int | None = None
        self.changes = Changes.read(state) if state else Changes()
        self._original, self.model_name = self._open(), files.model_name()
        self.engine = _with_stored(self.changes, self._original)
        for notice in self.engine.notices():
            monitor.notice(notice)
        self.confirming_process = os.getpid()
        self.reloads = 0
        self.problem: str | None = None
        """Why the files as they are now are not being served."""

    @property
    def seconds_between_looks(self) -> float:
        given = self._given
        places = filter(None, [given.run, given.catalog, given.config, given.rules])
        return LOOK_AT_BUCKET_SECONDS if any(map(storage.is_remote, places)) else LOOK_EVERY_SECONDS

    @property
    def is_holding(self) -> bool:
        """Whether the problem is a collapse of the catalog, which waits for `confirm`."""
        return self._held is not None

    def confirm(self) -> None:
        """Lets the files that are held now be served, and no later ones."""
        self._confirmed = self._held

    def change(self, rows: changes.Rows) -> None:
        """Returns once the change is on the disk and in `engine`. A bad row changes nothing."""
        assert self.state is not None
        with self._switching:
            changed = self.changes.then(rows)
            engine = changed.applied_to(self._original)
            changes.store(self.state, rows)
            if changes.stored_version(self.state) == changed.version:
                self.engine, self.changes = engine, changed
            else:  # Another process has changed something too.
                self._take_stored_changes(self.state)

    def look_for_changes(self) -> None:
        """Takes those that other processes have stored."""
        if self.state is None:
            return
        version = changes.stored_version(self.state)
        if version in (self.changes.version, self._unfit_version):
            return
        with self._switching:
            try:
                self._take_stored_changes(self.state)
            except NisError as error:  # The other process has newer files. Our reload will mend it.
                self._unfit_version = version
                self._monitor.notice(str(error))

    def _take_stored_changes(self, state: State) -> None:
        stored = Changes.read(state)
        if stored.version != self.changes.version:
            self.engine, self.changes = _with_stored(stored, self._original), stored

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
            self._switch_to(self._open(), files)
        except Exception as error:
            # The fault may pass, so try again after twice as long.
            wait = min(self._steady_looks, MOST_LOOKS_BETWEEN_TRIES)
            self._next_try = self._steady_looks + wait
            self._keep_old(describe(error), held=None)

    def _switch_to(self, original: Engine, files: object) -> None:
        name = self._given.model_name()
        if self._files() != files:  # It may have read half of a file.
            return
        collapse = _collapse(self._original.model.catalog, original.model.catalog)
        if collapse and files != self._confirmed:
            how = f"If that is meant, confirm it with: kill -USR1 {self.confirming_process}"
            self._keep_old(f"{collapse} {how}", held=files)
            return
        with self._switching:
            stored = Changes.read(self.state) if self.state else self.changes
            self.engine, self.changes = _with_stored(stored, original), stored
            self._original, self.model_name = original, name
        self._served, self.reloads = files, self.reloads + 1
        self.problem, self._held, self._confirmed = None, None, None
        self._monitor.notice(f"Reloaded: {self.engine.item_count:,} items.")

    def _keep_old(self, problem: str, held: object) -> None:
        is_news = (problem, held) != (self.problem, self._held)
        self.problem, self._held = problem, held
        if is_news:
            self._monitor.notice(f"Still serving the old model and catalog: {problem}")

    def _open(self) -> Engine:
        engine = self._given.opened(compiled=True)
        engine.search("warm up")
        return engine

    def _files(self) -> list[object] | str:
        """Something that changes when they do, or else why they cannot be listed."""
        given = self._given
        try:
            places = filter(None, [given.model_folder(), given.catalog, given.config, given.rules])
            return [file for place in places for file in stored_files(os.fspath(place))]
        except Exception as error:
            return describe(error)


@contextmanager
def repeating(look: Callable[[], None], seconds: float) -> Iterator[None]:
    """On a thread of its own."""
    stopped = threading.Event()

    def repeat() -> None:
        while not stopped.wait(seconds):
            with suppress(StateError):  # Requests that need the state report it.
                look()

    threading.Thread(target=repeat, daemon=True).start()
    try:
        yield
    finally:
        stopped.set()


def _with_stored(stored: Changes, original: Engine) -> Engine:
    try:
        return stored.applied_to(original)
    except NisError as error:
        raise NisError(
            f"An item that was put into --state does not fit this config: {error} With the earlier "
            "config, put that item again or delete it."
        ) from None


def _collapse(old: Catalog, new: Catalog) -> str | None:
    """Describes the loss of most IDs, which is more often a broken export than a decision."""
    lost = len(old.index.keys() - new.index.keys())
    if lost < FEWEST_LOST_TO_HOLD or 2 * lost <= len(old):
        return None
    return f"The new catalog of {len(new):,} items lacks {lost:,} of the {len(old):,} served now."
