"""What a search returns."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

from nis_jax.core.catalog import Catalog
from nis_jax.core.reuse import Recent
from nis_jax.matching.highlights import Highlight, highlights
from nis_jax.matching.names import artist_aliases
from nis_jax.search.rules import Rules

KEPT_FOR_A_PREFIX = 32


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


class Marker:
    """Highlights are the same for everyone, so those of recent prefixes are kept."""

    def __init__(self, catalog: Catalog, rules: Rules, cached: int) -> None:
        self._catalog, self._rules, self._artists = catalog, rules, artist_aliases(catalog)
        self._recent = Recent[dict[int, tuple[Highlight, ...]]](cached)

    def marks(self, prefix: str, items: list[int]) -> list[list[Highlight]]:
        kept, found = self._recent.get(prefix, dict), []
        for item in items:
            if (marks := kept.get(item)) is None:
                marks = tuple(self._marked(prefix, item))
                if len(kept) < KEPT_FOR_A_PREFIX:
                    kept[item] = marks
            found.append(list(marks))
        return found

    def _marked(self, prefix: str, item: int) -> list[Highlight]:
        """By the query, or else by a synonym of it. A list is marked as if joined with |."""
        catalog, texts = self._catalog, {}
        for name in catalog.searched:
            value = catalog.value(name, item)
            texts[name] = "|".join(value) if isinstance(value, list) else value or ""
        if marks := highlights(prefix, catalog[item], texts, self._artists):
            return marks
        for query in self._rules.rewordings(prefix):
            if marks := highlights(query, catalog[item], texts, self._artists):
                return marks
        return []


def fields_of(catalog: Catalog, item: int, marks: list[Highlight]) -> dict[str, Any]:
    matched = [mark.field for mark in marks if mark.field in catalog.searched]
    return {name: catalog.value(name, item) for name in (*catalog.shown, *matched)}
