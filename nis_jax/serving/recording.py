"""What a search and a click leave in the event log."""

import secrets
from collections import OrderedDict
from collections.abc import Sequence
from typing import Any

from prometheus_client import Counter

from nis_jax.core.errors import NisError
from nis_jax.core.request import type_filter
from nis_jax.io.events import UNIDENTIFIED, EventLog, NotRecordedError, Row
from nis_jax.io.request_ids import NOWHERE, new_request_id
from nis_jax.search.engine import SearchHit
from nis_jax.serving import schemas

CLICKS_REMEMBERED = 50_000
"""A repeat of an older click, or of another server's, adds a row that the log reader drops."""

_NO_HITS: Row = {"rank": None, "item_id": None, "title": None, "click": 0}


class Recorder:
    def __init__(self, log: EventLog | None, errors: Counter) -> None:
        self._log, self._errors = log, errors
        self._clicked: OrderedDict[tuple[str, int], None] = OrderedDict()

    def search(
        self, asked: schemas.Search, timestamp: int, signals: Row, hits: Sequence[SearchHit]
    ) -> dict[str, Any]:
        """Returns the IDs that a click must bring back. A search goes on even if the log fails."""
        session_id = asked.session_id or secrets.token_urlsafe(12) + "s"
        kind = asked.type.strip().lower()
        shared = {
            "timestamp": timestamp,
            "session_id": session_id,
            # Without a user a session counts as a person, and one that we make up must not.
            "user_id": asked.user_id or (None if asked.session_id else UNIDENTIFIED),
            "prefix": asked.q,
            "filter": type_filter(kind) or None,
            **signals,
        }
        return {"session_id": session_id, "request_id": self._write_list(shared, hits)}

    def click(self, click: schemas.Click) -> None:
        """Returns only if the click is in the log, or there is no log."""
        if self._log is None:
            return
        key = click.request_id, click.rank
        try:
            shown = _row_clicked(click, self._log.read_list(click.request_id))
            if key not in self._clicked:
                self._log.write_click(shown)
        except NotRecordedError:
            self._errors.inc()
            raise
        self._clicked[key] = None
        if len(self._clicked) > CLICKS_REMEMBERED:
            self._clicked.popitem(last=False)

    def _write_list(self, shared: Row, hits: Sequence[SearchHit]) -> str:
        if self._log is not None:
            rows = [
                {"rank": rank, "item_id": hit.item_id, "title": hit.title, "click": 0}
                for rank, hit in enumerate(hits, start=1)
            ]
            try:
                return self._log.write_list(shared, rows or [_NO_HITS])
            except NotRecordedError:
                self._errors.inc()
        return new_request_id(NOWHERE)


def _row_clicked(click: schemas.Click, rows: Sequence[Row]) -> Row:
    """The message never says what the search did have, which may be another person's."""
    if not rows:
        raise NisError("No recorded search has this request_id. Send the one that /search gave.")
    row = next((row for row in rows if row["rank"] == click.rank), _NO_HITS)
    if row["item_id"] != click.item_id:
        raise NisError(
            f"That search did not show the item {click.item_id!r:.80} at rank {click.rank}. "
            "Ranks count from 1."
        )
    if (row["prefix"], row["session_id"]) != (click.q, click.session_id):
        raise NisError("q and session_id must be those of the search with this request_id.")
    if click.user_id not in (None, row["user_id"]):
        raise NisError("user_id must be that of the search with this request_id, or be left out.")
    return row
