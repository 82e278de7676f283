"""Instant search over a catalog: retrieval, then the model."""

import copy
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np
from etils import epath

from nis_jax.core.errors import NisError
from nis_jax.core.filters import TYPE
from nis_jax.core.history import History
from nis_jax.core.request import Moment, Request, check_text
from nis_jax.core.reuse import Recent
from nis_jax.core.times import DAY_MS
from nis_jax.features.compute import given_features
from nis_jax.features.listening import Listener
from nis_jax.features.schema import Kind, Level
from nis_jax.model.model import Context, Model
from nis_jax.model.saved import load
from nis_jax.retrieval.retriever import CACHED_PREFIXES, MOST_HITS, Retriever
from nis_jax.retrieval.shelf import Shelf
from nis_jax.retrieval.sources import CANDIDATES
from nis_jax.search import asking
from nis_jax.search.asking import Filter, Types
from nis_jax.search.blocks import Block, ranked
from nis_jax.search.changes import Original, Stock
from nis_jax.search.hits import Marker, SearchHit, SearchResults, fields_of
from nis_jax.search.rules import Rules, WithSynonyms

__all__ = ["MAX_QUERY", "MOST_HITS", "Engine", "SearchHit", "SearchResults"]

MAX_QUERY = 256
CACHED_ANSWERS = 16_384
OFFERED_VALUES = 250


class Engine:
    """Several threads may search at once. It never changes: a change gives a new engine."""

    def __init__(self, model: Model, cache: bool = True, rules: Rules | None = None) -> None:
        """`cache` keeps what is the same for everyone, for recent prefixes, in memory."""
        stock = Stock.of(model, cache)
        self._original, self._cache = Original(stock, cache), cache
        self._reads_the_time = any(each.kind == Kind.DATE for each in model.config.features)
        self._signals = tuple(each for each in model.config.features if each.is_own)
        self._serve(stock, rules or Rules())

    @classmethod
    def open(
        cls,
        run: epath.PathLike | None = None,
        catalog: Any = None,
        config: Any = None,
        *,
        rules: epath.PathLike | None = None,
    ) -> Self:
        """As `nis_jax.load`. The catalog is indexed the first time, and the index is kept."""
        if run is None and catalog is None:
            raise NisError("Nothing to search. Give a run, a catalog, or both.")
        read = None if rules is None else Rules.read(rules)
        return cls(load(run, catalog, config), rules=read)

    def changed(self, put: Sequence[Mapping[str, Any]] = (), deleted: Collection[str] = ()) -> Self:
        """An engine for the catalog that was opened, with these changes and no earlier ones.

        An item that is put replaces the whole of any with its ID, unless that ID is deleted too.
        """
        return copy.copy(self)._serve(self._original.changed(put, deleted), self.rules)

    def with_rules(self, rules: Rules) -> Self:
        """An engine with these synonyms, pins and blocks in place of its own."""
        return copy.copy(self)._serve(self._stock, rules)

    @property
    def item_count(self) -> int:
        return len(self.model.catalog)

    def offers(self) -> dict[str, Any]:
        """What a search page can offer. Types and values are the commonest first."""
        catalog = self.model.catalog

        def commonest() -> dict[str, list[str]]:
            facets = {name: catalog.facet(name) for name in (TYPE, *catalog.filtered)}
            return {name: each.commonest(OFFERED_VALUES) for name, each in facets.items() if each}

        filters = copy.deepcopy(self._offered.get(None, commonest))
        return {"types": filters.pop(TYPE), "filters": filters, "show": list(catalog.shown)}

    def notices(self) -> list[str]:
        """What to tell whoever opened it, once."""
        catalog, notices = self.model.catalog, []
        if catalog.unused:
            names = ", ".join(name[:40] for name in catalog.unused[:40])
            notices.append(f"Unused columns of the catalog: {names}. A --config can name them.")
        named = self.rules.blocks.union(*self.rules.pins.values())
        if unknown := sorted(each for each in named if each not in catalog.index):
            notices.append(f"Pinned or blocked, but not in the catalog: {', '.join(unknown[:10])}.")
        return notices

    def filter_text(self, type: Types = None, filter: Filter = None) -> str:
        """The two as an event log holds them, or "" for none. Raises what `search` would."""
        if type is None and filter is None:
            return ""
        return asking.filter_text(self.model.catalog, type, filter)

    def search(
        self,
        prefix: str,
        limit: int = 10,
        type: Types = None,
        *,
        offset: int = 0,
        filter: Filter = None,
        history: History | None = None,
        time: Moment | None = None,
        context: Context | None = None,
        explain: bool = False,
    ) -> SearchResults:
        """`type` is one or several of the catalog's types, or `music` or `podcast`.

        `filter` gives columns a value, or a list of alternatives. The hits end after 1,000.
        """
        check_text("The query", prefix, MAX_QUERY)
        asking.check_count("limit", limit, least=1)
        asking.check_count("offset", offset, least=0)
        prefix = prefix.encode(errors="ignore").decode()  # Without any half of a character.
        request = Request.checked(prefix, time, context, self.filter_text(type, filter))
        listener = None
        if self.item_count and (self.model.config.history or not prefix.strip()):
            listener = self.model.listener(history, request)

        first = self._first_block(request, listener, explain)
        start, end = int(offset), min(int(offset) + int(limit), MOST_HITS)
        hits = self._hits(prefix, first, slice(start, end))
        if len(first.item) >= CANDIDATES and end > max(start, len(first.item)):
            start, end = max(start - len(first.item), 0), end - len(first.item)
            for block, places in self._later_blocks(request, listener, explain, start, end):
                hits += self._hits(prefix, block, places)
        return SearchResults(hits, first.podcast_probability)

    def _serve(self, stock: Stock, rules: Rules) -> Self:
        """Every cache of results starts empty."""
        model = stock.model
        index = WithSynonyms(stock.index, rules) if rules.synonyms else stock.index
        shelf = Shelf(model.audience, index, model.counts, rules.blocks, rules.pins)
        shelf.prepare()
        self.model, self.rules, self._stock = model, rules, stock
        self._retriever = Retriever(shelf, CACHED_PREFIXES * self._cache)
        self._answers = Recent[Block](CACHED_ANSWERS * self._cache)
        self._marker = Marker(model.catalog, rules, CACHED_ANSWERS * self._cache)
        self._offered = Recent[dict[str, list[str]]](1)
        return self

    def _first_block(self, request: Request, listener: Listener | None, explain: bool) -> Block:
        def answer() -> Block:
            found = self._retriever.retrieve(request, listener)
            return ranked(self._stock, request, listener, found, explain)

        if listener is not None or explain:
            return answer()
        return self._answers.get(self._all_that_is_read_of(request), answer)

    def _later_blocks(
        self, request: Request, listener: Listener | None, explain: bool, start: int, end: int
    ) -> Iterator[tuple[Block, slice]]:
        """`start` and `end` count from the end of the first block."""
        numbers = range(start // CANDIDATES, (end - 1) // CANDIDATES + 1)
        blocks = self._retriever.later_blocks(request, listener, numbers)
        for number, found in zip(numbers, blocks, strict=False):
            places = slice(max(start - number * CANDIDATES, 0), end - number * CANDIDATES)
            yield ranked(self._stock, request, listener, found, explain), places

    def _all_that_is_read_of(self, request: Request) -> Hashable:
        """The model reads the time as a float32 of days, which moves every three minutes."""
        day = float(np.float32(request.time / DAY_MS)) if self._reads_the_time else None
        signals = given_features(self._signals, Level.REQUEST, [request.context])
        return request.prefix, request.filter, day, *(raw.tobytes() for raw in signals.values())

    def _hits(self, prefix: str, block: Block, places: slice) -> list[SearchHit]:
        """Each is made anew, so that a caller who edits one does not edit the cache."""
        catalog, hits = self.model.catalog, []
        items, scores, played = (column[places].tolist() for column in block[:3])
        reasons = block.explanations[places] if block.explanations else [None] * len(items)
        rows = zip(items, scores, self._marker.marks(prefix, items), played, reasons, strict=True)
        for item, score, marks, was_played, why in rows:
            fields = fields_of(catalog, item, marks)
            hits.append(SearchHit(*catalog[item][:4], score, marks, fields, was_played, why))
        return hits
