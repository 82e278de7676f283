"""Removes a person's rows from event logs that servers may be writing to.

Rows are blanked where they are: request IDs point into the files, so no other row may move.
"""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from nis_jax.core.errors import NisError
from nis_jax.io import events

_REQUEST_ID = re.compile(rb'"request_id": "([^"]+)"')


class Erased(NamedTuple):
    rows: int = 0
    unread: tuple[str, ...] = ()
    """Files in the folder that are not plain event logs, such as compressed ones."""


def erase_person(user_id: str, folder: Path) -> Erased:
    if not folder.is_dir():
        raise NisError(f"{folder} is not a folder. Give the server's --log-dir.")
    files = sorted(path for path in folder.rglob("[!.]*") if path.is_file() and path.stat().st_size)
    logs = [path for path in files if _is_log(path)]
    unread = tuple(str(path.relative_to(folder)) for path in files if path not in logs)

    # Typed text cannot pass for this mark: its quotes are escaped.
    mark = f'"user_id": {json.dumps(user_id, ensure_ascii=False)}'.encode(errors="replace")
    # In version 1, a click need not name the person whose list it belongs to.
    theirs = {_request_id(line) for log in logs for _, line in _lines(log) if mark in line}
    if not theirs:
        return Erased(0, unread)
    theirs.discard(None)

    erased = 0
    for log in logs:
        rows = [
            (at, line) for at, line in _lines(log) if mark in line or _request_id(line) in theirs
        ]
        if rows:
            _blank(log, rows)
        erased += len(rows)
    return Erased(erased, unread)


def _is_log(path: Path) -> bool:
    with path.open("rb") as file:
        return events.is_ours(file.read(32), str(path))


def _lines(log: Path) -> Iterator[tuple[int, bytes]]:
    start = 0
    with log.open("rb") as file:
        for line in file:
            yield start, line
            start += len(line)


def _request_id(line: bytes) -> bytes | None:
    found = _REQUEST_ID.search(line)
    return found[1] if found else None


def _blank(log: Path, rows: list[tuple[int, bytes]]) -> None:
    with log.open("r+b") as file:
        for start, line in rows:
            file.seek(start)
            file.write(events.BLANK_ROW.ljust(len(line.removesuffix(b"\n"))))
        file.flush()
        os.fsync(file.fileno())
