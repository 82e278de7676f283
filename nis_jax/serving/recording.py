"""What a search and a click leave in the event log."""

import secrets
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from typing import Any

from nis_jax.core.errors import NisError
from nis_jax.core.text import column_key
from nis_jax.features.signals import declared
from nis_jax.io.columns import LOG
from nis_jax.io.events import UNIDENTIFIED, EventLog, NotRecordedError, Row
from nis_jax.io.request_ids import NOWHERE, new_request_id
from nis_jax.serving import schemas
from nis_jax.serving.metrics import Metrics

CLICKS_REMEMBERED = 50_000
"""A repeat of an older click, or of another server's, adds a row that the log reader drops."""

_NO_HITS: Row = {"rank": None, "item_id": None, "title": None, "click": 0}
_OUR_COLUMNS = {column_key(name) for name in (*LOG.names, "nis_jax_log")}


class Recorder:
    def __init__(self, log: EventLog | None, measured: Metrics) -> None:
        self._log, self._measured = log, measured
        self._clicked: OrderedDict[tuple[str, int], None] = OrderedDict()

    def shown(
        self, asked: schemas.FromSomeone, person: str | None, about: Row, rows: Sequence[Row] | None
    ) -> dict[str, Any]:
        """Returns the IDs that a click must bring back. A search goes on even if the log fails."""
        session_id = asked.session_id or secrets.token_urlsafe(12) + "s"
        # Without a user a session counts as a person, and one that we make up must not.
        user_id = person or asked.user_id or (None if asked.session_id else UNIDENTIFIED)
        shared = {"session_id": session_id, "user_id": user_id, **about}
        return {"session_id": session_id, "request_id": self._write_list(shared, rows)}

    def click(self, click: schemas.Click) -> str | None:
        """Returns only if the click is in the log, or there is no log. It returns whose it is."""
        key, user_id = (click.request_id, click.rank), click.user_id
        try:
            if self._log is not None:
                shown = _row_clicked(click, self._log.read_list(click.request_id))
                user_id = None if shown["user_id"] == UNIDENTIFIED else shown["user_id"]
                if key not in self._clicked:
                    self._log.write_click(shown)
        except NotRecordedError:
            self._measured.log_errors.inc()
            raise
        if key not in self._clicked:
            self._measured.click_ranks.observe(click.rank)
        self._clicked[key] = None
        if len(self._clicked) > CLICKS_REMEMBERED:
            self._clicked.popitem(last=False)
        return user_id

    def _write_list(self, shared: Row, rows: Sequence[Row] | None) -> str:
        """No rows are a list that found nothing. None is one that is not to be recorded."""
        if self._log is not None and rows is not None:
            try:
                return self._log.write_list(shared, rows or [_NO_HITS])
            except NotRecordedError:
                self._measured.log_errors.inc()
        return new_request_id(NOWHERE)


def hit_row(rank: int, item_id: str, title: str) -> Row:
    return {"rank": rank, "item_id": item_id, "title": title, "click": 0}


def named_signals(given: Row, reading: Mapping[str, Any]) -> dict[str, Any]:
    """Only what the config names is logged, and never in place of a column of our own."""
    if not given:
        return {}
    names = [declared(entry)[0] for entry in reading.get("log_features", [])]
    named = {column_key(name): name for name in names if column_key(name) not in _OUR_COLUMNS}
    return {named[column_key(k)]: value for k, value in given.items() if column_key(k) in named}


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
