"""The server's own log: JSON Lines in the columns of any other log, with a version on each row."""

import datetime
import errno
import json
import os
import re
import secrets
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import IO, Any

from etils import epath

from nis_jax import storage
from nis_jax.errors import NisError
from nis_jax.monitor import Monitor

VERSION = 1
_OPENING = re.compile(rb'\{"nis_jax_log": (\d+),')


class EventLog:
    """Each start and each day (UTC) has a file of its own, which only its owner can read."""

    def __init__(self, folder: str, monitor: Monitor) -> None:
        if storage.is_remote(folder):
            raise NisError(f"--log-dir is {folder}; expected a local folder.")
        self._folder, self._start = Path(folder), secrets.token_hex(4)
        self._monitor, self._failing = monitor, False
        self._folder.mkdir(parents=True, exist_ok=True)
        if not os.access(folder, os.W_OK):
            raise NisError(f"{folder} cannot be written to. Choose another --log-dir.")

    def write(self, shared: Mapping[str, Any], rows: Iterable[Mapping[str, Any]]) -> bool:
        """Whether all of the rows are in the kernel's hands. If not, none of them is."""
        opening = {"nis_jax_log": VERSION, **shared}
        lines = (json.dumps(opening | dict(row), ensure_ascii=False) + "\n" for row in rows)
        data = "".join(lines).encode(errors="replace")
        try:
            self._append(data)
        except OSError as error:
            if not self._failing:
                self._monitor.notice(f"Cannot record in {self._folder}: {error.strerror}.")
            self._failing = True
        else:
            self._failing = False
        return not self._failing

    def _append(self, data: bytes) -> None:
        today = datetime.datetime.now(datetime.UTC).date()
        path = self._folder / f"events-{today}-{self._start}.jsonl"
        with open(path, "ab", 0, opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            size = file.tell()
            if file.write(data) != len(data):
                file.truncate(size)
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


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
    """Whether this is an event log whose first row was cut short."""
    if not file.match("events-????-??-??-*.jsonl"):
        return False
    with file.open("rb") as log:
        line = log.readline()
    return bool(_OPENING.match(line)) and not _is_whole(line)


def copy_whole_rows(log: IO[bytes], copy: IO[bytes]) -> None:
    """A kill can cut the last row short, and a running server may be in the middle of one."""
    copy.writelines(line for line in log if _is_whole(line))


def _is_whole(line: bytes) -> bool:
    try:
        return line.endswith(b"\n") or bool(json.loads(line))
    except ValueError:
        return False
