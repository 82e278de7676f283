"""A plain instant search: word prefixes, then popularity. It knows nothing of clicks.

It is the simulator's logging ranker, so a change here makes results incomparable with earlier ones.
"""

import functools
from typing import Any

import tantivy
from tantivy import Occur, Query

from nis_jax.core import text
from nis_jax.core.catalog import Catalog

LONGEST_TERM = 20
SHORTEST_FUZZY_TERM = 3


class PlainSearch:
    """Every typed word must start a word of the title, creator or aliases.

    Exact titles come first, then names that start with the prefix, then the rest, each by
    popularity. Only if nothing matches may each word be one edit off.
    """

    def __init__(self, catalog: Catalog, limit: int = 20) -> None:
        builder = tantivy.SchemaBuilder()
        for name in ("word", "start", "exact"):
            builder.add_text_field(name, tokenizer_name="whitespace", index_option="basic")
        self._schema, self._limit = builder.build(), limit
        # Tantivy breaks ties by the order of insertion, if there is one segment.
        self._items = sorted(
            range(len(catalog)),
            key=lambda i: (
                -(catalog.popularity[i] or 0),
                len(catalog.title[i]),
                catalog.item_id[i],
            ),
        )
        index = tantivy.Index(self._schema)
        writer = index.writer(heap_size=4_000_000_000, num_threads=1)
        for item in map(catalog.__getitem__, self._items):
            title, creator = _terms(item.title), _terms(item.creator)
            document = tantivy.Document(
                word=_prefixes(*title, *creator, *_terms(item.aliases)),
                start=_prefixes(_joined(title), _joined(creator + title)),
                exact="".join(title),
            )
            writer.add_document(document)
        writer.commit()
        writer.wait_merging_threads()
        index.reload()
        self._searcher = index.searcher()
        self.search = functools.lru_cache(maxsize=2**18)(self._search)

    def _search(self, prefix: str) -> tuple[int, ...]:
        """Indices into the catalog, best first."""
        terms = _terms(prefix)
        if not terms:
            return ()
        bonuses = [
            (Occur.Should, Query.const_score_query(self._term("exact", "".join(terms)), 2.0)),
            (Occur.Should, Query.const_score_query(self._term("start", _joined(terms)), 1.0)),
        ]
        for match in (self._term, self._fuzzy_term):
            words = Query.boolean_query([(Occur.Must, match("word", term)) for term in terms])
            query = Query.boolean_query(
                [(Occur.Must, Query.const_score_query(words, 1.0)), *bonuses]
            )
            hits: list[Any] = self._searcher.search(query, self._limit, count=False).hits
            if hits:
                break
        return tuple(self._items[address.doc] for _, address in hits)

    def _term(self, field: str, term: str) -> Query:
        return Query.term_query(self._schema, field, term, index_option="basic")

    def _fuzzy_term(self, field: str, term: str) -> Query:
        if len(term) < SHORTEST_FUZZY_TERM:
            return self._term(field, term)
        return Query.fuzzy_term_query(self._schema, field, term, distance=1)


def _terms(name: str) -> list[str]:
    folded = text.fold(name)
    return [word[:LONGEST_TERM] for word in text.words(folded) or folded.split()]


def _joined(terms: list[str]) -> str:
    return "".join(terms)[:LONGEST_TERM]


def _prefixes(*terms: str) -> str:
    return " ".join(term[:end] for term in terms for end in range(1, len(term) + 1))
