"""From a request to the items most likely to be wanted: a list of sources, merged."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from nis_jax.core import text
from nis_jax.core.catalog import Catalog, usual_type
from nis_jax.core.request import Request
from nis_jax.features.built_in import Match
from nis_jax.features.counts import ClickCounts
from nis_jax.retrieval.clicks import Clicks
from nis_jax.retrieval.index import build_index, kept_index
from nis_jax.retrieval.names import CANDIDATES, Names, Offers, Typed
from nis_jax.retrieval.prior import prior
from nis_jax.retrieval.spelling import romanized, spellings


class Source(NamedTuple):
    name: str
    offers: Callable[[Typed, dict[str, Offers]], Offers]
    """It is also given what the sources before it offered."""
    match: Match
    reserved: int = 0
    """This many of its best items are candidates, whatever the others offer."""
    adds: bool = False
    """Whether it is new evidence for an item that an earlier source has offered."""


class Found(NamedTuple):
    item: int
    match: Match
    other_name: Match | None
    """Set where what was typed matched some other name than the item's title and creator."""
    sources: list[str]


class Retriever:
    def __init__(self, catalog: Catalog, names: Names, clicks: Clicks) -> None:
        self._catalog = catalog
        self._sources = [
            Source("names", lambda typed, _: names.clean(typed), Match.CLEAN),
            Source("exact", lambda typed, _: names.exact(typed), Match.EXACT, reserved=3),
            Source("typos", lambda typed, so: names.with_typos(typed, so["names"]), Match.TYPO),
            Source("clicks", lambda typed, _: clicks.chosen_for(typed), Match.CHOSEN, adds=True),
        ]

    def retrieve(self, request: Request) -> list[Found]:
        """At most `CANDIDATES` items, the likeliest first."""
        typed = Typed.of(request.prefix, request.type and usual_type(request.type))
        if not typed.spellings:
            return []
        offered: dict[str, Offers] = {}
        for source in self._sources:
            offered[source.name] = source.offers(typed, offered)

        found, plain = [], text.plain(request.prefix)
        for item in self._merged(offered):
            sources = [source for source in self._sources if item in offered[source.name]]
            match = max([source.match for source in sources])
            other_name = self._other_name(typed, plain, item) if match >= Match.CLEAN else None
            found.append(Found(item, match, other_name, [source.name for source in sources]))
        return found

    def _merged(self, offered: dict[str, Offers]) -> list[int]:
        expected: Offers = {}
        reserved: list[int] = []
        for source in self._sources:
            offers = offered[source.name]
            reserved += list(offers)[: source.reserved]
            if source.adds:
                expected |= {item: expected.get(item, 0) + n for item, n in offers.items()}
            else:
                expected |= {item: n for item, n in offers.items() if item not in expected}
        best = sorted(expected, key=expected.__getitem__, reverse=True)
        return list(dict.fromkeys([*reserved, *best]))[:CANDIDATES]

    def _other_name(self, typed: Typed, plain: str, item: int) -> Match | None:
        title, creator = self._catalog.title[item], self._catalog.creator[item]
        if plain in title.lower():
            return None
        name = f"{text.plain_name(creator)} {text.plain_name(title)}"
        if all(word in name for word in plain.split()):
            return None
        aliases = self._catalog.aliases[item]
        alias_letters = ["".join(words) for words in spellings(aliases)]
        if any(typed.spellings[0][0] in letters for letters in alias_letters):
            return Match.ALIAS
        return Match.SCRIPT if romanized(f"{name} {plain}") else Match.SPELLING


def kept_retriever(catalog: Catalog, counts: ClickCounts) -> Retriever:
    """Its index is built the first time, and kept in the cache folder."""
    clicks = Clicks(counts, catalog)
    expected = prior(catalog, clicks.by_item)
    return Retriever(catalog, Names(kept_index(catalog, expected), 0, expected), clicks)


def retrievers(catalog: Catalog, counts: Sequence[ClickCounts], folder: Path) -> list[Retriever]:
    """One for each of `counts`. They share an index in `folder`."""
    clicks = [Clicks(each, catalog) for each in counts]
    priors = [prior(catalog, each.by_item) for each in clicks]
    index = build_index(catalog, priors, folder)
    return [Retriever(catalog, Names(index, n, priors[n]), clicks[n]) for n in range(len(counts))]
