"""The endpoints that rank, and `/click`. Only the event loop writes to the log."""

import asyncio
import time
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from fastapi import Query, Request, Response
from pydantic_core import to_json

from nis_jax.core.errors import NisError
from nis_jax.core.history import History
from nis_jax.io.events import EventLog, Row, now
from nis_jax.model.model import Hit
from nis_jax.search.engine import SearchResults
from nis_jax.serving import schemas
from nis_jax.serving.access import Access
from nis_jax.serving.filters import parsed_filter
from nis_jax.serving.histories import Histories, with_other_items
from nis_jax.serving.live import LiveEngine
from nis_jax.serving.metrics import Metrics
from nis_jax.serving.queues import Queues
from nis_jax.serving.recording import Recorder, hit_row, named_signals

MOST_QUICK_HITS = 100
MOST_QUICK_PLAYS = 2000
"""A search that pages deeper, or brings a longer history, must not hold up the others."""

_NO_SIGNALS = schemas.WithSignals.model_validate({})


class Searching:
    def __init__(
        self,
        live: LiveEngine,
        log: EventLog | None,
        histories: Histories | None,
        access: Access,
        measured: Metrics,
    ) -> None:
        self._live, self._log, self._histories, self._access = live, log, histories, access
        self._measured, self._recorder, self._queues = measured, Recorder(log, measured), Queues()

    async def search(self, request: Request, asked: Annotated[schemas.Search, Query()]) -> Response:
        """The best items for a prefix."""
        return await self._search(request, asked, parsed_filter(asked.filter), _NO_SIGNALS)

    async def posted(self, request: Request, asked: schemas.PostedSearch) -> Response:
        """The same, with a history, a time and your own signals."""
        return await self._search(request, asked, asked.filter, asked)

    async def _search(
        self,
        request: Request,
        asked: schemas.Search | schemas.PostedSearch,
        own_filter: Mapping[str, Any] | None,
        signals: schemas.WithSignals,
    ) -> Response:
        started, timestamp = time.perf_counter(), now()
        caller = self._access.caller(request.headers.get("authorization"))
        person = caller.verified(asked.user_id)
        filters = [each for each in (caller.filter, own_filter) if each] or None
        given_types = asked.type if isinstance(asked.type, list) else [asked.type]
        types = [each for each in given_types if each and each.strip()] or None

        def search() -> SearchResults:
            return self._live.engine.search(
                asked.q,
                asked.limit,
                types,
                offset=asked.offset,
                filter=filters,
                history=self._history(person, signals),
                time=signals.time,
                context=signals.context,
                explain=asked.explain,
            )

        is_long = (
            asked.offset + asked.limit > MOST_QUICK_HITS or len(signals.history) > MOST_QUICK_PLAYS
        )
        queue = self._queues.long_work if is_long else self._queues.search
        found = await queue(request.scope, search)
        self._measured.lists.inc()
        if asked.q.strip() and not found.hits:
            self._measured.empty.inc()

        about: Row = {}
        rows: list[Row] = []
        if self._log is not None:
            filter_text = self._live.engine.filter_text(types, filters)
            about = self._about(timestamp, asked.q, filter_text, signals)
            ranked = enumerate(found.hits, start=asked.offset + 1)
            rows = [hit_row(rank, hit.item_id, hit.title) for rank, hit in ranked]
        answer = found.as_json()
        for hit in answer["hits"]:
            hit.setdefault("fields", {})
            hit.setdefault("played", False)
        answer |= self._recorder.shown(asked, person, about, rows)
        answer["took_ms"] = round(1000 * (time.perf_counter() - started), 2)
        return _private_json(answer)

    async def rerank(self, request: Request, asked: schemas.Rerank) -> Response:
        """Orders your own candidates. A string is a title."""
        timestamp = now()
        caller = self._access.caller(request.headers.get("authorization"), may_be_foreign=True)
        person = caller.verified(asked.user_id)
        hits = await self._queues.long_work(request.scope, lambda: self._reranked(asked, person))
        self._measured.lists.inc()

        results: list[dict[str, Any]] = []
        for hit in hits:
            results.append({"index": hit.position, "relevance_score": hit.score})
            if asked.return_documents:
                results[-1]["document"] = _as_sent(asked.documents[hit.position])
        about = self._about(timestamp, asked.query, "", asked)
        rows = self._rerank_rows(asked, hits) if self._log is not None else []
        ids = self._recorder.shown(asked, person, about, rows or None)
        for_other_clients = {
            "id": ids["request_id"],
            "model": self._live.model_name,
            "usage": {"total_tokens": 0},
        }
        return _private_json({"results": results} | ids | for_other_clients)

    def _reranked(self, asked: schemas.Rerank, person: str | None) -> list[Hit]:
        engine, changes = self._live.engine, self._live.changes
        candidates, kept = list(map(_candidate, asked.documents)), []
        for place, candidate in enumerate(candidates):
            item_id = candidate.get("item_id")
            if not changes.is_deleted(item_id) and item_id not in engine.rules.blocks:
                kept.append(place)
        ranking = engine.model.rank(
            asked.query,
            [candidates[n] for n in kept],
            history=self._history(person, asked),
            time=asked.time,
            context=asked.context,
        )
        return [hit._replace(position=kept[hit.position]) for hit in ranking.hits[: asked.top_n]]

    def _rerank_rows(self, asked: schemas.Rerank, hits: Sequence[Hit]) -> list[Row]:
        """One for each `item_id`, at its place in the answer."""
        rows: dict[str, Row] = {}
        for rank, hit in enumerate(hits, start=1):
            document = asked.documents[hit.position]
            if not isinstance(document, str) and document.item_id:
                signals = named_signals(document.model_extra or {}, self._live.engine.model.reading)
                rows.setdefault(hit.item_id, {**hit_row(rank, hit.item_id, hit.title), **signals})
        return list(rows.values())

    async def click(self, request: Request, click: schemas.Click) -> None:
        """Records once that a hit was chosen. A verified person's click joins their history."""
        caller = self._access.caller(request.headers.get("authorization"))
        click.user_id = caller.verified(click.user_id) or click.user_id
        if self._live.changes.is_deleted(click.item_id):
            raise NisError(f"The item {click.item_id!r:.80} has been deleted.")
        if self._log is None and click.item_id not in self._live.engine.model.catalog.index:
            raise NisError(f"The item {click.item_id!r:.80} is not in the catalog.")
        whose = self._recorder.click(click)
        person = whose if caller.is_admin else caller.person
        if person is not None and self._histories is not None:
            add = self._histories.add_click
            await asyncio.to_thread(add, person, click.item_id, click.request_id)

    async def settings(self, request: Request) -> Response:
        """The types and filters that the catalog can use, and the columns that a hit shows."""
        self._access.caller(request.headers.get("authorization"))
        return _private_json(await asyncio.to_thread(self._live.engine.offers))

    def _history(self, person: str | None, signals: schemas.WithSignals) -> History | None:
        stored = self._histories.of(person) if person and self._histories else None
        rows = [row if isinstance(row, str) else vars(row) for row in signals.history]
        return with_other_items(stored, History(rows) if rows else None)

    def _about(self, timestamp: int, prefix: str, filter: str, given: schemas.WithSignals) -> Row:
        signals = named_signals(given.context, self._live.engine.model.reading)
        return {"timestamp": timestamp, "prefix": prefix, "filter": filter or None, **signals}


def _candidate(document: schemas.Document | str) -> dict[str, Any]:
    if isinstance(document, str):
        return {"title": document}
    title = document.text if document.title is None else document.title
    return document.model_dump() | {"title": title}


def _as_sent(document: schemas.Document | str) -> dict[str, Any]:
    """Clients of other rerankers expect a `text`."""
    if isinstance(document, str):
        return {"text": document}
    return {"text": document.title or ""} | document.model_dump(exclude_none=True)


def _private_json(answer: Mapping[str, Any]) -> Response:
    body = to_json(answer, fallback=dict, inf_nan_mode="null")
    return Response(body, headers={"cache-control": "no-store"}, media_type="application/json")
