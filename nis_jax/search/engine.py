"""Instant search over a catalog: retrieval, then the model."""

import numbers
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
from etils import epath

from nis_jax.core.catalog import INTENT_OF_TYPE, TYPES
from nis_jax.core.errors import NisError
from nis_jax.core.request import Moment, Request, check_text, type_filter
from nis_jax.features.compute import unanswered
from nis_jax.features.explanation import feature_values
from nis_jax.features.inputs import sigmoid
from nis_jax.model.model import Context, Model
from nis_jax.model.saved import load
from nis_jax.retrieval.retriever import kept_retriever
from nis_jax.search.arrange import arrange
from nis_jax.search.highlights import Highlight, highlights
from nis_jax.search.path import as_matched, featurize

MAX_QUERY = 256


class SearchHit(NamedTuple):
    item_id: str
    title: str
    creator: str
    type: str
    score: float
    highlights: list[Highlight]
    explanation: dict[str, Any] | None = None
    """With `explain=True`: the `sources` that found it, and the values of its `features`."""

    def as_json(self) -> dict[str, Any]:
        given = {name: value for name, value in self._asdict().items() if value is not None}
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

    def __init__(self, model: Model) -> None:
        self.model, self._retriever = model, kept_retriever(model.catalog, model.counts)
        self._types = {*model.catalog.type, *TYPES} - {""}

    @classmethod
    def open(
        cls,
        run: epath.PathLike,
        catalog: Any = None,
        config: Any = None,
    ) -> Self:
        """As `nis_jax.load`. The catalog is indexed the first time, and the index is kept."""
        return cls(load(run, catalog, config))

    def search(
        self,
        prefix: str,
        limit: int = 10,
        type: str | None = None,
        *,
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
        return self._answer(request, limit, explain)

    def _answer(self, request: Request, limit: int, explain: bool) -> SearchResults:
        model, schema = self.model, self.model.config.features
        found = self._retriever.retrieve(request)
        lists = featurize(unanswered([request], schema), [found], model.catalog, model.counts)

        # The scorer is given a catalog of the candidates alone.
        items = model.catalog.take(lists.item.tolist())
        own_rows = replace(lists, item=np.arange(len(found), dtype=np.int32))
        read, names = as_matched(own_rows, items)
        names = items if names is items else names.take(read.item.tolist())
        relevance, podcast_probability = model.score_list(own_rows, names)

        order, relevance = arrange(own_rows, relevance, items)
        values = feature_values(schema, lists, items, request.context) if explain else []
        hits = []
        for i, score in zip(order[:limit], sigmoid(relevance[:limit]).tolist(), strict=True):
            why = {"sources": found[i].sources, "features": values[i]} if explain else None
            hits.append(SearchHit(*items[i][:4], score, highlights(request.prefix, items[i]), why))
        return SearchResults(hits, podcast_probability)

    def _kind(self, given: str | None) -> str | None:
        kind = str(given or "").strip().lower()
        if kind and kind not in self._types and kind not in INTENT_OF_TYPE:
            known = ", ".join(sorted(self._types)[:20])
            raise NisError(f"type is {given!r:.60}; expected one of {known}.")
        return kind or None
