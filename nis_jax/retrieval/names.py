"""Matches what was typed against items' names. No text is ever parsed as query syntax."""

from typing import Any, NamedTuple

import numpy as np
import tantivy
from jaxtyping import Float
from tantivy import Occur, Query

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
MOST_WORDS = 12
ONE_TYPO, TWO_TYPOS = 3, 8  # The fewest letters that may have that many.

# How likely someone who wants an item is to match it in each way, relative to its name's start.
START, PHRASE, WORDS, ACCENTS, TYPO = 1.0, 0.35, 0.01, 30.0, 0.005


Offers = dict[int, float]
"""Items of the catalog, best first, with how many clicks each can expect for such a prefix."""


class Typed(NamedTuple):
    """A request as the index is asked it."""

    prefix: str
    kind: str | None
    """The item type that it is limited to."""
    spellings: list[Words]
    """Its own first. There are none if nothing was typed."""
    phrases: list[str]

    @classmethod
    def of(cls, prefix: str, kind: str | None) -> "Typed":
        typed = spellings(prefix)
        latin = romanized(prefix, han=False)
        if typed and len("".join(latin)) >= SHORTEST_ROMANIZED:
            typed = [*typed, latin]
        phrases = [phrase(each) if prefix[-1].isspace() else _open(each) for each in typed]
        return cls(prefix, kind, typed, phrases)


class Names:
    """`prior` is the one of that number that the index was built with."""

    def __init__(
        self, index: tantivy.Index, number: int, prior: Float[np.ndarray, " items"]
    ) -> None:
        self._schema, self._searcher = index.schema, index.searcher()
        self._prior, self._unit = f"prior_{number}", float(prior.min())
        self._best_with_typo = TYPO * float(prior.max())

    def exact(self, typed: Typed) -> Offers:
        wholes = (self._term("exact", "".join(each)) for each in typed.spellings)
        return self._top(_best(*wholes), typed.kind)

    def clean(self, typed: Typed) -> Offers:
        query = _best(
            *(_weighed(self._begins("start", each), START) for each in typed.phrases),
            *(_weighed(self._begins("phrase", each), PHRASE) for each in typed.phrases),
            *(_weighed(self._all_words(each), WORDS) for each in typed.spellings),
        )
        if marked := accented(typed.prefix):
            bonus = _weighed(self._all_words(tuple(marked)), ACCENTS)
            query = Query.boolean_query([(Occur.Must, query), (Occur.Should, bonus)])
        return self._top(query, typed.kind)

    def with_typos(self, typed: Typed, clean: Offers) -> Offers:
        """It tries harder only while nothing is found, and not at all if no typo could place."""
        own, own_phrase, kind = typed.spellings[0], typed.phrases[0], typed.kind
        letters = len("".join(own))
        is_full = len(clean) == CANDIDATES and min(clean.values()) > self._best_with_typo
        if letters < ONE_TYPO or is_full:
            return {}
        found = self._top(self._loose(own, own_phrase, 1), kind)
        if not (clean or found):
            found = self._top(self._loose_words(own), kind)
        if not (clean or found) and letters >= TWO_TYPOS:
            found = self._top(self._loose(own, own_phrase, 2), kind)
        return found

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

    def _top(self, query: Query, kind: str | None) -> Offers:
        if kind is not None:
            only = Query.const_score_query(self._term("type", kind), 0.0)
            query = Query.boolean_query([(Occur.Must, query), (Occur.Must, only)])
        hits = self._searcher.search(query, CANDIDATES, False, weight_by_field=self._prior).hits
        items: list[Any] = self._searcher.fast_field_values("item", [place for _, place in hits])
        return {item: hit[0] ** ROOT * self._unit for item, hit in zip(items, hits, strict=True)}


def _open(typed: Words) -> str:
    """A phrase whose last word may go on."""
    return phrase(typed).removesuffix(GAP)


def _weighed(query: Query, weight: float) -> Query:
    return Query.const_score_query(query, weight ** (1 / ROOT))


def _best(*queries: Query) -> Query:
    return Query.disjunction_max_query(queries)
