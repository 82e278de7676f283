"""The server's own log: JSON Lines in the columns of any other log, with a version on each row."""

import datetime
import errno
import json
import os
import re
import secrets
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from etils import epath

from nis_jax.core.errors import NisError
from nis_jax.core.hashing import id_hash
from nis_jax.io.request_ids import (
    BLOCK_BYTES,
    NOWHERE,
    LogFile,
    Place,
    new_request_id,
    place_of,
)
from nis_jax.runtime import storage
from nis_jax.runtime.monitor import Monitor

VERSION = 2
"""Version 1 has no `filter` column, and no blank rows."""
BLANK_ROW = b'{"nis_jax_log": 2, "forgotten": 1}'
"""What is left of a row of someone who was forgotten. Spaces fill the rest of its line."""
UNIDENTIFIED = "(unidentified)"
"""The `user_id` of everyone who cannot be told apart, so that together they count as one person."""
UNIDENTIFIED_USER = id_hash(UNIDENTIFIED)

Row = Mapping[str, Any]

_OPENING = re.compile(rb'\{"nis_jax_log": (\d+),')
_as_json = json.JSONEncoder(ensure_ascii=False).encode


class NotRecordedError(Exception):
    """The log cannot take an event, or has lost the list that the event belongs to."""


class EventLog:
    """Each start and each day (UTC) has a file of its own, which only its owner can read.

    A write puts all of its rows in the kernel's hands, or none. It is for one thread.
    """

    def __init__(self, folder: str, monitor: Monitor) -> None:
        if storage.is_remote(folder):
            raise NisError(f"--log-dir is {folder}; expected a local folder.")
        self.folder, self._monitor = Path(folder), monitor
        self._files: list[LogFile] = []
        self._failing = False
        self.folder.mkdir(parents=True, exist_ok=True)
        if not os.access(folder, os.W_OK):
            raise NisError(f"{folder} cannot be written to. Choose another --log-dir.")

    def write_list(self, shared: Row, rows: Iterable[Row]) -> str:
        """Returns the request ID that the rows were given."""
        with self._appending() as file:
            request_id = new_request_id(Place(self._files[-1], file.tell() // BLOCK_BYTES))
            opening = {"nis_jax_log": VERSION, "request_id": request_id, **shared}
            _write_all(file, ({**opening, **row} for row in rows))
        return request_id

    def write_click(self, shown: Row) -> None:
        """`shown` is a row from `read_list`, so the click has its list's person and filter."""
        with self._appending() as file:
            _write_all(file, [{**shown, "timestamp": now(), "click": 1}])

    def read_list(self, request_id: str) -> list[Row]:
        """The rows that any server wrote to this folder under that ID."""
        place = place_of(request_id)
        if place is None:
            return []
        try:
            with (self.folder / place.file.name).open("rb") as file:
                return _rows_of(request_id, file, place.block)
        except OSError as error:
            was_issued = place == NOWHERE or place.file in self._files
            if isinstance(error, FileNotFoundError) and not was_issued:
                return []
            raise NotRecordedError("The search that showed it is not in the log.") from None

    def is_recording(self) -> bool:
        """Whether the last write worked, and the folder takes another now."""
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryFile(dir=self.folder, prefix=".") as trial:
                trial.write(b"\n")
        except OSError:
            return False
        return not self._failing

    @contextmanager
    def _appending(self) -> Iterator[IO[bytes]]:
        try:
            with open(self._open(), "ab", buffering=0) as file:
                yield file
        except OSError as error:
            if not self._failing:
                self._monitor.notice(f"Cannot record in {self.folder}: {error.strerror}.")
            self._failing = True
            raise NotRecordedError(f"The log cannot be written: {error.strerror}.") from None
        if self._failing:
            self._monitor.notice(f"Recording in {self.folder} again.")
        self._failing = False

    def _open(self) -> int:
        """A file that was moved away is followed by a new name, so the two can share a folder."""
        today, flags = datetime.datetime.now(datetime.UTC).date(), os.O_WRONLY | os.O_APPEND
        if self._files and self._files[-1].day == today:
            with suppress(FileNotFoundError):
                return os.open(self.folder / self._files[-1].name, flags)
        self.folder.mkdir(parents=True, exist_ok=True)
        new = LogFile(today, secrets.token_bytes(4))
        descriptor = os.open(self.folder / new.name, flags | os.O_CREAT | os.O_EXCL, 0o600)
        self._files.append(new)
        return descriptor


def _write_all(file: IO[bytes], rows: Iterable[Row]) -> None:
    data = "".join(_as_json(row) + "\n" for row in rows).encode(errors="replace")
    size = file.tell()
    if file.write(data) != len(data):
        file.truncate(size)
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def _rows_of(request_id: str, file: IO[bytes], block: int) -> list[Row]:
    """A list's rows are together. Typed text cannot pass for the mark: its quotes are escaped."""
    mark = f'"request_id": "{request_id}"'.encode()
    rows: list[Row] = []
    file.seek(block * BLOCK_BYTES)
    for line in file:
        if mark in line and _OPENING.match(line) and _is_whole(line):
            rows.append(json.loads(line))
        elif rows or file.tell() > (block + 1) * BLOCK_BYTES:
            break
    return rows


def now() -> int:
    """A row's `timestamp`."""
    return time.time_ns() // 10**6


def is_ours(opening: bytes, name: str) -> bool:
    """Whether a file that begins so is an event log."""
    found = _OPENING.match(opening)
    if found and int(found[1]) > VERSION:
        raise NisError(
            f"{name} is an event log in format {int(found[1])}, and this nis-jax reads up to "
            f"{VERSION}. Upgrade nis-jax."
        )
    return bool(found)


def is_unwritten(file: epath.Path) -> bool:
    """Whether this is an event log whose rows are all blank or cut short."""
    if not file.match("events-????-??-??-*.jsonl"):
        return False
    with storage.reading(file) as log:
        first = log.readline()
        return bool(_OPENING.match(first)) and not _is_whole(first) and not any(map(_is_whole, log))


def copy_whole_rows(log: IO[bytes], copy: IO[bytes]) -> None:
    """A kill can cut the last row short, and a running server may be in the middle of one."""
    copy.writelines(line for line in log if _is_whole(line))


def _is_whole(line: bytes) -> bool:
    if line.startswith(BLANK_ROW):
        return False
    try:
        return line.endswith(b"\n") or bool(json.loads(line))
    except ValueError:
        return False
