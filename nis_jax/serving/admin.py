"""The endpoints that change something. They run on threads, since each waits for the disk."""

from typing import Annotated

from fastapi import Body, HTTPException, Path

from nis_jax.core.history import History
from nis_jax.core.request import MAX_FIELD
from nis_jax.io.erasing import Erased, erase_person
from nis_jax.io.events import EventLog
from nis_jax.serving import schemas
from nis_jax.serving.histories import Histories
from nis_jax.serving.live import LiveEngine

InPath = Annotated[str, Path(min_length=1, max_length=MAX_FIELD)]


class Admin:
    def __init__(self, live: LiveEngine, log: EventLog | None, histories: Histories | None) -> None:
        self._live, self._log, self._histories = live, log, histories

    def put_items(self, items: Annotated[list[schemas.NewItem], Body(fail_fast=True)]) -> None:
        """Adds or replaces whole rows. They are on the disk and searchable when it answers."""
        self._check_kept()
        # The ID comes last, so that no other spelling of that column can take its place.
        rows = [{**(i.model_extra or {}), "title": i.title, "item_id": i.item_id} for i in items]
        self._live.change({row["item_id"]: row for row in rows})

    def delete_item(self, item_id: InPath) -> None:
        """Takes an item down, in this catalog and in any later one, until it is put again."""
        self._check_kept()
        self._live.change({item_id.strip(): None})

    def add_history(self, plays: Annotated[list[schemas.UserPlay], Body(fail_fast=True)]) -> None:
        """Adds plays, saves or follows to people's stored histories."""
        self._check_kept()
        assert self._histories is not None
        rows_of: dict[str, list[dict[str, object]]] = {}
        for play in plays:
            rows_of.setdefault(play.user_id, []).append(vars(play))
        self._histories.add({user_id: History(rows) for user_id, rows in rows_of.items()})

    def forget(self, user_id: InPath) -> schemas.Forgotten:
        """Removes a person from the state and from the event logs."""
        has_logs = self._log is not None and self._log.folder.is_dir()
        erased = erase_person(user_id, self._log.folder) if self._log and has_logs else Erased()
        plays = self._histories.forget(user_id) if self._histories else 0
        return schemas.Forgotten(plays=plays, log_rows=erased.rows, unread_files=[*erased.unread])

    def _check_kept(self) -> None:
        if self._live.state is None or not self._live.state.lasts:
            raise HTTPException(
                409, "A restart would lose this. Start the server with --state DIR."
            )
