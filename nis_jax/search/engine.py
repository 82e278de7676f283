"""Instant search over a catalog: retrieval, then the model."""

import numbers
from collections.abc import Mapping
from dataclasses import replace
from types import MappingProxyType
from typing import Any, NamedTuple, Self

import numpy as np
from etils import epath

from nis_jax.core.catalog import INTENT_OF_TYPE, TYPES
from nis_jax.core.errors import NisError
from nis_jax.core.history import History
from nis_jax.core.request import Moment, Request, check_text, type_filter
from nis_jax.features.compute import featurized, unanswered
from nis_jax.features.inputs import sigmoid
from nis_jax.features.listening import Listener, with_history
from nis_jax.matching.highlights import Highlight, highlights
from nis_jax.matching.kept import kept_index
from nis_jax.model.model import Context, Model
from nis_jax.model.saved import load
from nis_jax.retrieval.retriever import Retriever
from nis_jax.retrieval.shelf import Shelf
from nis_jax.search.arrange import arrange
from nis_jax.search.path import as_matched, with_found

MAX_QUERY = 256


class SearchHit(NamedTuple):
    item_id: str
    title: str
    creator: str
    type: str
    score: float
    highlights: list[Highlight]
    fields: Mapping[str, Any] = MappingProxyType({})
    """The catalog's other columns in which the query matched."""
    played: bool = False
    """Whether the item is in the history that was given."""
    explanation: dict[str, Any] | None = None
    """With `explain=True`: the `sources` that found it, and the values of its `features`."""

    def as_json(self) -> dict[str, Any]:
        """Without the optional parts that it does not have."""
        optional = self._field_defaults
        given = {k: value for k, value in self._asdict().items() if value or k not in optional}
        return given | {"highlights": [each._asdict() for each in self.highlights]}


class SearchResults(NamedTuple):
    hits: list[SearchHit]
    """Best first."""
    podcast_probability: float | None
    """None from a model that has not learned intents."""

    def as_json(self) -> dict[str, Any]:
        hits = [hit.as_json() for hit in self.hits]
        return {"hits": hits, "podcast_probability": self.podcast_probability}


class Engine:
    """Several threads may search at once."""

    def __init__(self, model: Model, cache: bool = True) -> None:
        """`cache` keeps what is the same for everyone, for recent prefixes, in memory."""
        index = kept_index(model.catalog, model.catalog.texts)
        shelf = Shelf(model.audience, index if cache else index.with_cache(0), model.counts)
        shelf.prepare()
        self.model, self._retriever = model, Retriever(shelf) if cache else Retriever(shelf, 0)
        self._types = {*model.catalog.type, *TYPES} - {""}

    @classmethod
    def open(
        cls, run: epath.PathLike | None = None, catalog: Any = None, config: Any = None
    ) -> Self:
        """As `nis_jax.load`. The catalog is indexed the first time, and the index is kept."""
        if run is None and catalog is None:
            raise NisError("Nothing to search. Give a run, a catalog, or both.")
        return cls(load(run, catalog, config))

    def search(
        self,
        prefix: str,
        limit: int = 10,
        type: str | None = None,
        *,
        history: History | None = None,
        time: Moment | None = None,
        context: Context | None = None,
        explain: bool = False,
    ) -> SearchResults:
        """`type` is one of the catalog's types, or `music` or `podcast` for all of that kind."""
        check_text("The query", prefix, MAX_QUERY)
        if not isinstance(limit, numbers.Integral) or limit < 1:
            raise NisError(f"limit is {limit!r:.60}; expected a whole number from 1 up.")
        prefix = prefix.encode(errors="ignore").decode()  # Tantivy cannot take half a character.
        request = Request.checked(prefix, time, context, type_filter(self._kind(type)))
        listener = None
        if self.model.config.history or not prefix.strip():
            listener = self.model.listener(history, request)
        return self._answer(request, listener, limit, explain)

    def _answer(
        self, request: Request, listener: Listener | None, limit: int, explain: bool
    ) -> SearchResults:
        model = self.model
        found = self._retriever.retrieve(request, listener)
        lists = with_found(unanswered([request], model.config.features), [found])
        lists = featurized(lists, model.catalog, model.counts)
        if listener is not None:
            creator = model.audience.creators.of_item[found.item]
            lists = with_history(lists, found.item, creator, [listener], model.audience)

        # The scorer is given a catalog of the candidates alone.
        items = model.catalog.take(lists.item.tolist())
        own_rows = replace(lists, item=np.arange(len(items), dtype=np.int32))
        read, names = as_matched(own_rows, items)
        names = items if names is items else names.take(read.item.tolist())
        relevance, podcast_probability = model.score_list(own_rows, names)

        order, relevance = arrange(own_rows, relevance, items)
        values = model.feature_values(lists, items, request.context) if explain else []
        played = lists.pair_features.get("item_plays", np.zeros(len(items))) > 0
        hits = []
        for i, score in zip(order[:limit], sigmoid(relevance[:limit]).tolist(), strict=True):
            why = {"sources": found.sources(i), "features": values[i]} if explain else None
            texts = {name: items.fields[name][i] or "" for name in items.searched}
            marks = highlights(request.prefix, items[i], texts)
            fields = {mark.field: texts[mark.field] for mark in marks if mark.field in texts}
            hits.append(SearchHit(*items[i][:4], score, marks, fields, bool(played[i]), why))
        return SearchResults(hits, podcast_probability)

    def _kind(self, given: str | None) -> str | None:
        kind = str(given or "").strip().lower()
        if kind and kind not in self._types and kind not in INTENT_OF_TYPE:
            known = ", ".join(sorted(self._types)[:20])
            raise NisError(f"type is {given!r:.60}; expected one of {known}.")
        return kind or None
