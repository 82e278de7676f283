"""People's histories in the state, each under a hash of its user ID."""

import hashlib
import json
import sqlite3
import threading
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from cachetools import LRUCache

from nis_jax.core.history import MOST_PLAYS, NO_TIME, History
from nis_jax.io.events import now
from nis_jax.serving.state import State

CACHED_PLAYS = 2 * MOST_PLAYS
LEAST_CACHED_SIZE = 500
"""A prepared history takes the memory of this many plays, however short it is."""
MOST_CLICKS = 2000
"""Of one person, since whoever holds a token can click without end."""

_FILE = "file"
_KINDS = ("<i4", "<i8", "<f4")
_DROP_OLD_CLICKS = """DELETE FROM plays WHERE id IN (
    SELECT id FROM plays WHERE person = ? AND origin <> ? ORDER BY id DESC LIMIT -1 OFFSET ?
)"""


class Histories:
    def __init__(self, state: State) -> None:
        self._state, self._lock, self._forgotten = state, threading.Lock(), 0
        self._cache: LRUCache[bytes, tuple[object, History]] = LRUCache(
            CACHED_PLAYS, getsizeof=lambda entry: max(len(entry[1]), LEAST_CACHED_SIZE)
        )

    def of(self, user_id: str) -> History | None:
        """The same object until any process changes it, so that a model prepares it once."""
        person = _hashed(user_id)
        [stamp] = self._state.read("SELECT count(), max(id) FROM plays WHERE person = ?", person)
        if not stamp[0]:
            return None
        with self._lock:
            cached = self._cache.get(person)
        if cached is None or cached[0] != stamp:
            cached = stamp, self._read(person)
            with self._lock:
                self._cache[person] = cached
        return cached[1]

    def add(self, histories: Mapping[str, History]) -> None:
        with self._state.writing() as database:
            for user_id, history in histories.items():
                _insert(database, _hashed(user_id), None, history)

    def add_click(self, user_id: str, item_id: str, request_id: str) -> None:
        """Once, however often it is sent."""
        person, origin = _hashed(user_id), f"{request_id} {item_id}"
        with self._state.writing() as database:
            known = "SELECT 1 FROM plays WHERE person = ? AND origin = ?"
            if not database.execute(known, (person, origin)).fetchall():
                play = History([{"item_id": item_id, "timestamp": now()}])
                _insert(database, person, origin, play)
                database.execute(_DROP_OLD_CLICKS, (person, _FILE, MOST_CLICKS))

    def import_file(self, checksum: str, people: Iterable[tuple[str, History]]) -> None:
        """In place of the last file's plays. `people` is not read if that file was the same."""
        if self._state.read("SELECT history_file FROM versions") == [(checksum,)]:
            return
        with self._state.writing() as database:
            database.execute("DELETE FROM plays WHERE origin = ?", [_FILE])
            forgotten_at = dict(database.execute("SELECT person, time FROM forgotten"))
            for user_id, history in people:
                person = _hashed(user_id)
                if person in forgotten_at:
                    history = _only(history, history.time > forgotten_at[person])
                _insert(database, person, _FILE, history)
            database.execute("UPDATE versions SET history_file = ?", [checksum])
        self._state.drop_old_pages()

    def forget(self, user_id: str) -> int:
        """Returns how many plays there were. No file can bring back a play from before now."""
        person = _hashed(user_id)
        with self._state.writing() as database:
            sizes = "SELECT total(length(item)) / 4 FROM plays WHERE person = ?"
            [(plays,)] = database.execute(sizes, [person])
            database.execute("DELETE FROM plays WHERE person = ?", [person])
            database.execute("REPLACE INTO forgotten VALUES (?, ?)", (person, now()))
            database.execute("UPDATE versions SET forgotten = forgotten + 1")
        self._state.drop_old_pages()
        self.look()
        return int(plays)

    def look(self) -> None:
        """Drops from memory whomever any process has forgotten."""
        [(forgotten,)] = self._state.read("SELECT forgotten FROM versions")
        if forgotten == self._forgotten:
            return
        with self._lock:
            self._forgotten, people = forgotten, list(self._cache)
        for person in people:
            if self._state.read("SELECT 1 FROM forgotten WHERE person = ?", person):
                with self._lock:
                    self._cache.pop(person, None)

    def _read(self, person: bytes) -> History:
        rows = self._state.read(
            "SELECT iif(origin = ?, 0, id), item_ids, item, time, count FROM plays "
            "WHERE person = ? ORDER BY 1",
            _FILE,
            person,
        )
        parts = [
            History.of_arrays(json.loads(item_ids), *map(np.frombuffer, arrays, _KINDS))
            for _, item_ids, *arrays in rows
        ]
        history = _joined(parts)
        batch = np.repeat([row[0] for row in rows], list(map(len, parts)))
        kept = ~_is_sent_again(history, batch) if len(parts) > 1 else np.ones(len(history), bool)
        if len(history) > MOST_PLAYS:
            kept[np.argsort(history.time)[:-MOST_PLAYS]] = False
        return history if kept.all() else _only(history, kept)


def with_other_items(stored: History | None, given: History | None) -> History | None:
    """What was given about an item that is stored already is most likely the same click."""
    if not stored or not given:
        return stored or given
    unknown = set(given.item_ids).difference(stored.item_ids)
    if not unknown:
        return stored
    is_new = np.array([item_id in unknown for item_id in given.item_ids])
    return _joined([stored, _only(given, is_new[given.item])])


def _hashed(user_id: str) -> bytes:
    return hashlib.sha256(user_id.encode(errors="replace")).digest()[:16]


def _insert(database: sqlite3.Connection, person: bytes, origin: str | None, of: History) -> None:
    if len(of):
        arrays = map(np.asarray, (of.item, of.time, of.count), _KINDS)
        row = person, origin, json.dumps(of.item_ids), *(array.tobytes() for array in arrays)
        database.execute("INSERT INTO plays VALUES (NULL, ?, ?, ?, ?, ?, ?)", row)


def _only(history: History, kept: np.ndarray) -> History:
    used, item = np.unique(history.item[kept], return_inverse=True)
    item_ids = [history.item_ids[number] for number in used.tolist()]
    time, count = history.time[kept], history.count[kept]
    return History.of_arrays(item_ids, item.astype(np.int32), time, count)


def _joined(parts: Sequence[History]) -> History:
    if len(parts) < 2:
        return parts[0] if parts else History()
    number_of: dict[str, int] = {}
    items = []
    for part in parts:
        numbers = [number_of.setdefault(item_id, len(number_of)) for item_id in part.item_ids]
        items.append(np.array(numbers, np.int32)[part.item])
    time = np.concatenate([part.time for part in parts])
    count = np.concatenate([part.count for part in parts])
    return History.of_arrays(list(number_of), np.concatenate(items), time, count)


def _is_sent_again(history: History, batch: np.ndarray) -> np.ndarray:
    """The plays whose item and time an earlier batch has, as after a retry or in a later export."""
    order = np.lexsort((batch, history.time, history.item))
    item, time, batch = history.item[order], history.time[order], batch[order]
    is_first = np.ones(len(order), bool)
    is_first[1:] = (item[1:] != item[:-1]) | (time[1:] != time[:-1])
    first_batch = batch[is_first][np.cumsum(is_first) - 1]
    is_repeat = np.empty(len(order), bool)
    is_repeat[order] = (batch != first_batch) & (time != NO_TIME)
    return is_repeat
