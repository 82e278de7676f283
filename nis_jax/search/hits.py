"""What a search returns."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

from nis_jax.core.catalog import Catalog
from nis_jax.matching.highlights import Highlight, highlights


class SearchHit(NamedTuple):
    item_id: str
    title: str
    creator: str
    type: str
    score: float
    highlights: list[Highlight]
    fields: Mapping[str, Any] = MappingProxyType({})
    """The columns that the config shows, and the searched ones in which the query matched."""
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


def marked(catalog: Catalog, item: int, queries: list[str]) -> list[Highlight]:
    """By the first of the queries that matches. A list is marked as if joined with |."""
    texts = {}
    for name in catalog.searched:
        value = catalog.value(name, item)
        texts[name] = "|".join(value) if isinstance(value, list) else value or ""
    for query in queries:
        if marks := highlights(query, catalog[item], texts):
            return marks
    return []


def fields_of(catalog: Catalog, item: int, marks: list[Highlight]) -> dict[str, Any]:
    matched = [mark.field for mark in marks if mark.field in catalog.searched]
    return {name: catalog.value(name, item) for name in (*catalog.shown, *matched)}
