"""The SQLite database under `--state`, which any number of processes may share."""

import os
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from nis_jax.core.errors import NisError
from nis_jax.runtime import storage

VERSION = 1
FILE = "state.db"
BUSY_SECONDS = 30

_TABLES = (
    # A row is a batch of one person's plays. `origin` is 'file', a click's key, or null.
    """CREATE TABLE plays (
        id INTEGER PRIMARY KEY AUTOINCREMENT, person BLOB NOT NULL, origin TEXT,
        item_ids TEXT NOT NULL, item BLOB NOT NULL, time BLOB NOT NULL, count BLOB NOT NULL
    )""",
    "CREATE INDEX plays_by_person ON plays (person, origin)",
    "CREATE TABLE forgotten (person BLOB PRIMARY KEY, time INTEGER NOT NULL)",
    # `row` is JSON, or null for an item that was deleted.
    "CREATE TABLE items (item_id TEXT PRIMARY KEY, row TEXT)",
    "CREATE TABLE versions (items INTEGER, forgotten INTEGER, history_file TEXT)",
    "INSERT INTO versions VALUES (0, 0, '')",
    f"PRAGMA user_version = {VERSION}",
)


class StateError(OSError):
    """The database cannot be read or written now."""


class State:
    """Any thread may use it. `lasts` is false for a temporary one."""

    def __init__(self, folder: str | Path, lasts: bool = True) -> None:
        if storage.is_remote(folder):
            raise NisError(f"--state is {folder}; expected a local folder.")
        self.lasts, self._path, self._own = lasts, Path(folder) / FILE, threading.local()
        self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with suppress(FileExistsError):  # SQLite gives its other files the mode of this one.
            os.close(os.open(self._path, os.O_CREAT | os.O_EXCL, 0o600))
        self.read("PRAGMA journal_mode = WAL")
        with self.writing() as database:
            [(found,)] = database.execute("PRAGMA user_version")
            if found > VERSION:
                raise NisError(
                    f"{self._path} is in format {found}, and this nis-jax reads up to {VERSION}. "
                    "Upgrade nis-jax."
                )
            for statement in () if found else _TABLES:
                database.execute(statement)

    def read(self, sql: str, *parameters: object) -> list[Any]:
        """It never waits for a writer."""
        try:
            if not hasattr(self._own, "reader"):
                self._own.reader = self._connect()
            return self._own.reader.execute(sql, parameters).fetchall()
        except sqlite3.Error as error:
            raise StateError(0, f"Cannot read the state: {error}", str(self._path)) from None

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        """One transaction, which is on the disk when the block ends."""
        try:
            with closing(self._connect()) as database, database:
                database.execute("BEGIN IMMEDIATE")
                yield database
        except sqlite3.Error as error:
            raise StateError(0, f"Cannot write the state: {error}", str(self._path)) from None

    def drop_old_pages(self) -> None:
        """The write-ahead log holds what was deleted until it is emptied."""
        [(is_busy, *_)] = self.read("PRAGMA wal_checkpoint(TRUNCATE)")
        if is_busy:
            raise StateError(0, "Another program is holding the state open", str(self._path))

    def _connect(self) -> sqlite3.Connection:
        address = f"{self._path.absolute().as_uri()}?mode=rw"
        database = sqlite3.connect(address, BUSY_SECONDS, isolation_level=None, uri=True)
        database.executescript("PRAGMA secure_delete = ON; PRAGMA synchronous = FULL")
        return database
