"""A catalog's distinct names, and the items that bear it."""

import functools
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Self

import numpy as np

from nis_jax.core.catalog import Catalog
from nis_jax.matching import likelihoods, ragged
from nis_jax.matching.matches import Found, Match
from nis_jax.matching.ragged import Numbers
from nis_jax.matching.spelling import Words, tokens

Texts = Mapping[str, Sequence[str | None]]
ArtistAliases = Mapping[Words, Sequence[str]]
"""By the words of the artist's or show's name."""

LONGEST_VALUE = 80
"""In the other columns, a value up to this long is a name, and a longer one is prose."""
_BETWEEN_CREATORS = re.compile(r"\s*[,;|、]\s*|\s(?:[&/+x]|and|with|feat\.?|ft\.?)\s")


class Role(IntEnum):
    TITLE = 0
    ALIAS = 1
    CREATOR = 2
    CREATOR_ALIAS = 3
    COLUMN = 4


OTHER_NAME_OF_ROLE = np.array([0, Match.ALIAS, 0, Match.ALIAS, Match.OTHER_COLUMN], np.int8)
_LIKELIHOOD_OF_ROLE = np.array(
    [
        1,
        likelihoods.ALIAS,
        likelihoods.CREATOR,
        likelihoods.CREATOR * likelihoods.ALIAS,
        likelihoods.OTHER_COLUMN,
    ],
    np.float32,
)


@dataclass(frozen=True)
class Bearers:
    """For each name, the items that bear it and in what role."""

    offsets: Numbers
    item: Numbers
    role: Numbers

    @classmethod
    def of(cls, catalog: Catalog, texts: Texts) -> tuple[list[str], Self]:
        """Also returns the names. They are in order, so that those which match are close."""
        names, item, role = [], [], []
        for each_role, its_items, its_names in _credits(catalog, texts):
            names += its_names
            item += its_items
            role += [each_role.value] * len(its_names)
        ordered = sorted(dict.fromkeys(names), key=lambda name: name[:12].lower())
        numbers = dict(zip(ordered, itertools.count()))
        name = np.fromiter(map(numbers.__getitem__, names), np.int32, len(names))
        offsets, order = ragged.grouped(name, np.arange(len(name)), len(ordered))
        return ordered, cls(
            offsets, np.array(item, np.int32)[order], np.array(role, np.int8)[order]
        )

    def is_creator(self) -> list[bool]:
        """Of each name."""
        creators = ragged.owners(np.diff(self.offsets))[self.role == Role.CREATOR.value]
        return (np.bincount(creators, minlength=len(self.offsets) - 1) > 0).tolist()

    def of_names(self, names: Numbers) -> tuple[Numbers, Numbers]:
        """Their items, and the roles."""
        links, _ = ragged.members(self.offsets, names)
        return self.item.take(links), self.role.take(links)

    def items(self, names: Found) -> Found:
        """From matches of names to matches of their items."""
        links, source = ragged.members_and_sources(self.offsets, names.item)
        role = self.role.take(links).astype(np.intp)
        likelihood = names.likelihood.take(source) * _LIKELIHOOD_OF_ROLE.take(role)
        match = names.match.take(source)
        exact = (match == Match.EXACT.value).nonzero()[0]
        if len(exact):
            not_its_own = exact[role.take(exact) > Role.ALIAS.value]
            match[not_its_own] = Match.CLEAN.value
            likelihood[not_its_own] *= likelihoods.WHOLE_CREATOR / likelihoods.WHOLE_NAME
        other_name = np.maximum(names.other_name.take(source), OTHER_NAME_OF_ROLE.take(role))
        return Found(self.item.take(links), likelihood, match, other_name)


def values(cell: str | None) -> list[str]:
    return [value for value in map(str.strip, cell.split("|")) if value] if cell else []


def artist_aliases(catalog: Catalog) -> ArtistAliases:
    """Each item by one of these artists or shows is found by their aliases too."""
    found: dict[Words, list[str]] = {}
    for title, kind, aliases in zip(catalog.title, catalog.type, catalog.aliases, strict=True):
        if aliases and kind in ("artist", "show"):
            found.setdefault(tokens(title), []).extend(values(aliases))
    return found


def inherited_aliases(creator: str, artists: ArtistAliases) -> list[tuple[str, str]]:
    """Each alias, after the name in the credit whose it is."""
    return [(name, alias) for name in _people(creator) for alias in artists.get(tokens(name), [])]


def _credits(catalog: Catalog, texts: Texts) -> Iterator[tuple[Role, list[int], list[str]]]:
    aliases = list(map(functools.cache(values), catalog.aliases))
    people = {creator: _people(creator) for creator in set(catalog.creator)}

    yield Role.TITLE, list(range(len(catalog))), catalog.title
    yield Role.ALIAS, *_flat(aliases)
    yield Role.CREATOR, *_flat([people[creator] for creator in catalog.creator])
    if artists := artist_aliases(catalog):
        inherited = {
            creator: [alias for _, alias in inherited_aliases(creator, artists)]
            for creator in people
        }
        yield Role.CREATOR_ALIAS, *_flat([inherited[creator] for creator in catalog.creator])
    for column in texts.values():
        short = [[each for each in values(cell) if len(each) <= LONGEST_VALUE] for cell in column]
        yield Role.COLUMN, *_flat(short)


def _people(creator: str) -> list[str]:
    """The whole credit, and each name in it."""
    return [name for name in dict.fromkeys([creator, *_BETWEEN_CREATORS.split(creator)]) if name]


def _flat(names: list[list[str]]) -> tuple[list[int], list[str]]:
    items = [item for item, its_names in enumerate(names) for _ in its_names]
    return items, [name for its_names in names for name in its_names]
