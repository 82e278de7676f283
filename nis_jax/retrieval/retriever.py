"""From a prefix to the items most likely to be wanted. No text is ever parsed as query syntax."""

from enum import IntEnum
from typing import Any

import numpy as np
import tantivy
from jaxtyping import Float
from tantivy import Occur, Query

from nis_jax.retrieval.clicks import Clicks
from nis_jax.retrieval.index import (
    GAP,
    LONGEST_TERM,
    ROOT,
    SHORTEST_ROMANIZED,
    longest_short,
    phrase,
    term,
)
from nis_jax.retrieval.spelling import Words, accented, romanized, spellings

CANDIDATES = 50
RESERVED_FOR_EXACT = 3
MOST_WORDS = 12
ONE_TYPO, TWO_TYPOS = 3, 8  # The fewest letters that may have that many.

# How likely someone who wants an item is to match it in each way, relative to its name's start.
START, PHRASE, WORDS, ACCENTS, TYPO = 1.0, 0.35, 0.01, 30.0, 0.005


class Fit(IntEnum):
    LOOSE = 0
    """With a typo or other spacing, or only because people chose it for this prefix."""
    CLEAN = 1
    EXACT = 2
    """The whole of a title or an alias, with or without the creator."""


class Retriever:
    """`demand` is the one of that number that the index was built with."""

    def __init__(
        self, index: tantivy.Index, number: int, clicks: Clicks, demand: Float[np.ndarray, " items"]
    ) -> None:
        self._schema, self._searcher, self._clicks = index.schema, index.searcher(), clicks
        self._demand, self._unit = f"demand_{number}", float(demand.min())
        self._best_with_typo = TYPO * float(demand.max())

    def search(self, prefix: str, kind: str | None = None) -> dict[int, Fit]:
        """At most `CANDIDATES` items of the catalog, and how each matched."""
        typed = spellings(prefix)
        if not typed:
            return {}
        if len("".join(latin := romanized(prefix, han=False))) >= SHORTEST_ROMANIZED:
            typed = [*typed, latin]
        own, letters = typed[0], len("".join(typed[0]))
        phrases = [phrase(each) if prefix[-1].isspace() else _open(each) for each in typed]

        exact = self._top(_best(*(self._term("exact", "".join(each)) for each in typed)), kind)
        clean = self._top(self._clean(prefix, typed, phrases), kind)
        loose: dict[int, float] = {}
        is_full = len(clean) == CANDIDATES and min(clean.values()) > self._best_with_typo
        if letters >= ONE_TYPO and not is_full:
            loose = self._top(self._loose(own, phrases[0], 1), kind)
            if not (clean or loose):
                loose = self._top(self._loose_words(own), kind)
            if not (clean or loose) and letters >= TWO_TYPOS:
                loose = self._top(self._loose(own, phrases[0], 2), kind)

        expected = loose | exact | clean
        for item, count in self._clicks.chosen_for(prefix, kind).items():
            expected[item] = expected.get(item, 0) + count
        best = sorted(expected, key=expected.__getitem__, reverse=True)
        kept = list(dict.fromkeys([*list(exact)[:RESERVED_FOR_EXACT], *best]))[:CANDIDATES]
        return {i: Fit.EXACT if i in exact else Fit(i in clean) for i in kept}

    def _clean(self, prefix: str, typed: list[Words], phrases: list[str]) -> Query:
        query = _best(
            *(_weighed(self._begins("start", each), START) for each in phrases),
            *(_weighed(self._begins("phrase", each), PHRASE) for each in phrases),
            *(_weighed(self._all_words(each), WORDS) for each in typed),
        )
        if marked := accented(prefix):
            bonus = _weighed(self._all_words(tuple(marked)), ACCENTS)
            return Query.boolean_query([(Occur.Must, query), (Occur.Should, bonus)])
        return query

    def _loose(self, typed: Words, phrase: str, typos: int) -> Query:
        # One field, because typos cost more than all else. Three letters are near too many others.
        field = "phrase" if len(phrase) > ONE_TYPO else "start"
        joined = self._fuzzy("joined", "".join(typed)[:LONGEST_TERM], typos - 1, prefix=True)
        return _weighed(_best(self._begins(field, phrase, typos), joined), TYPO)

    def _loose_words(self, typed: Words) -> Query:
        return _weighed(self._all_words(typed, typos=1), WORDS * TYPO)

    def _all_words(self, typed: Words, typos: int = 0) -> Query:
        each = (word[:LONGEST_TERM] for word in typed[:MOST_WORDS])
        queries = (self._begins("word", word, typos * (len(word) > ONE_TYPO)) for word in each)
        return Query.boolean_query([(Occur.Must, query) for query in queries])

    def _begins(self, field: str, typed: str, typos: int = 0) -> Query:
        """Terms that begin with `typed`. The short prefixes are terms, which is far quicker."""
        is_long = len(typed) > longest_short(typed)
        if is_long or typos:
            return self._fuzzy(field, typed, typos, prefix=is_long)
        return self._term(field, term(typed))

    def _term(self, field: str, whole: str) -> Query:
        return Query.term_query(self._schema, field, whole, index_option="basic")

    def _fuzzy(self, field: str, typed: str, typos: int, prefix: bool) -> Query:
        return Query.fuzzy_term_query(self._schema, field, term(typed), typos, prefix=prefix)

    def _top(self, query: Query, kind: str | None) -> dict[int, float]:
        """The best matches in order, with how many clicks each can expect for such a prefix."""
        if kind is not None:
            only = Query.const_score_query(self._term("type", kind), 0.0)
            query = Query.boolean_query([(Occur.Must, query), (Occur.Must, only)])
        hits = self._searcher.search(query, CANDIDATES, False, weight_by_field=self._demand).hits
        items: list[Any] = self._searcher.fast_field_values("item", [place for _, place in hits])
        return {item: hit[0] ** ROOT * self._unit for item, hit in zip(items, hits, strict=True)}


def _open(typed: Words) -> str:
    """A phrase whose last word may go on."""
    return phrase(typed).removesuffix(GAP)


def _weighed(query: Query, weight: float) -> Query:
    return Query.const_score_query(query, weight ** (1 / ROOT))


def _best(*queries: Query) -> Query:
    return Query.disjunction_max_query(queries)
