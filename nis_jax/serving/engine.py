"""Instant search over a catalog: retrieval, then the model."""

import numbers
from typing import Any, NamedTuple, Self

import numpy as np
from etils import epath
from jaxtyping import Float

from nis_jax import text
from nis_jax.catalog import INTENT_OF_TYPE, Item
from nis_jax.errors import NisError
from nis_jax.features.inputs import sigmoid
from nis_jax.model.model import Model, check_text
from nis_jax.model.saved import load
from nis_jax.retrieval.clicks import Clicks
from nis_jax.retrieval.demand import demand
from nis_jax.retrieval.index import kept_index
from nis_jax.retrieval.retriever import Fit, Retriever
from nis_jax.retrieval.spelling import literal
from nis_jax.serving.highlights import Highlight, highlights

MAX_QUERY = 256
EXACT_NAME_PLACE = 5
"""The best item with exactly the name typed is no further down than this."""


class SearchHit(NamedTuple):
    item_id: str
    title: str
    creator: str
    type: str
    score: float
    highlights: list[Highlight]


class SearchResults(NamedTuple):
    hits: list[SearchHit]
    """Best first."""
    podcast_probability: float | None
    """None from a model that has not learned intents."""

    def as_json(self) -> dict[str, Any]:
        hits = [
            hit._asdict() | {"highlights": [each._asdict() for each in hit.highlights]}
            for hit in self.hits
        ]
        return {"hits": hits, "podcast_probability": self.podcast_probability}


class Engine:
    """Several threads may search at once."""

    def __init__(self, model: Model) -> None:
        self.model, self._clicks = model, Clicks(model.counts, model.catalog)
        wanted = demand(model.catalog, self._clicks.by_item)
        self._retriever = Retriever(kept_index(model.catalog, wanted), 0, self._clicks, wanted)
        self._types = {*model.catalog.type, *INTENT_OF_TYPE} - {""}

    @classmethod
    def open(cls, run: epath.PathLike, catalog: epath.PathLike | None = None) -> Self:
        """As `nis_jax.load`. The catalog is indexed the first time, and the index is kept."""
        return cls(load(run, catalog))

    def search(self, prefix: str, limit: int = 10, type: str | None = None) -> SearchResults:
        """`type` is one of the catalog's types, or `music` or `podcast` for all of that kind."""
        check_text("The query", prefix, MAX_QUERY)
        if not isinstance(limit, numbers.Integral) or limit < 1:
            raise NisError(f"limit is {limit!r:.60}; expected a whole number from 1 up.")
        prefix = prefix.encode(errors="ignore").decode()  # Tantivy cannot take half a character.
        fits = self._retriever.search(prefix, self._kind(type))
        items = [self.model.catalog[number] for number in fits]
        typed = text.plain(prefix)
        read = [_as_typed(typed, *pair) for pair in zip(items, fits.values(), strict=True)]
        relevance, podcast_probability = self.model.score_items(prefix, read)
        order, relevance = _ordered(
            relevance,
            np.array(list(fits.values()), int) == Fit.EXACT,
            _merit(prefix, items, list(fits.values())),
            self._clicks.by_item[list(fits)] > 0,
        )
        hits = [
            SearchHit(*items[i][:4], score, highlights(prefix, items[i]))
            for i, score in zip(order[:limit], sigmoid(relevance[:limit]).tolist(), strict=True)
        ]
        return SearchResults(hits, podcast_probability)

    def _kind(self, given: str | None) -> str | None:
        kind = str(given or "").strip().lower()
        if kind and kind not in self._types:
            known = ", ".join(sorted(self._types)[:20])
            raise NisError(f"type is {given!r:.60}; expected one of {known}.")
        return kind or None


def _as_typed(typed: str, item: Item, fit: Fit) -> Item:
    """The model matches characters. So it reads an item that was found by an alias, or in another
    script or spelling, as if the title were spelled the way that it was typed."""
    if fit == Fit.LOOSE or typed in item.title.lower():
        return item
    title = text.plain(item.title)
    name = f"{text.plain(item.creator)} {title}"
    if all(word in name for word in typed.split()):
        return item
    return item._replace(title=typed if fit == Fit.EXACT else typed + title[len(typed) :])


def _merit(prefix: str, items: list[Item], fits: list[Fit]) -> np.ndarray:
    """What the model is not shown: accents and punctuation, which nobody types by accident."""
    merit, typed = 2 * np.array(fits, int), literal(prefix).strip()
    if not (typed.isascii() and typed.replace(" ", "").isalnum()):
        names = (literal(f"{item.creator} {item.title} {item.aliases}") for item in items)
        merit += np.array([typed in name for name in names], bool)
    return merit


def _ordered(
    relevance: Float[np.ndarray, " items"],
    exact: np.ndarray,
    merit: np.ndarray,
    clicked: np.ndarray,
) -> tuple[list[int], Float[np.ndarray, " items"]]:
    """The items' order, and their scores in that order, raised where a rule moved one up."""
    relevance = relevance.copy()
    unclicked = np.flatnonzero(~clicked)
    rising = unclicked[np.lexsort((relevance[unclicked], merit[unclicked]))]
    relevance[rising] = np.maximum.accumulate(relevance[rising])
    order = np.lexsort((-merit, -relevance)).tolist()
    if exact.any() and (place := int(exact[order].argmax())) >= EXACT_NAME_PLACE:
        order.insert(EXACT_NAME_PLACE - 1, order.pop(place))
    return order, np.maximum.accumulate(relevance[order][::-1])[::-1]
