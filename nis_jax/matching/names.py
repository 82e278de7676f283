"""A catalog's distinct names, the forms in which each is typed, and the items that bear it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple, Self

import numpy as np

from nis_jax.catalog import Catalog
from nis_jax.matching import likelihoods, ragged
from nis_jax.matching.matches import Found, Match
from nis_jax.matching.ragged import Numbers
from nis_jax.matching.spelling import ACCENTED, Words, romanized, spellings, tokens, verbatim
from nis_jax.matching.standard import standard
from nis_jax.matching.variants import initials

Texts = Mapping[str, Sequence[str | None]]

LONGEST_NAME = 1000
LONGEST_VALUE = 80
"""In the other columns, a value up to this long is a name, and a longer one is prose."""
LONGEST_VERBATIM = 32
_BETWEEN_CREATORS = re.compile(r"\s*[,;|、]\s*|\s(?:[&/+x]|and|with|feat\.?|ft\.?)\s")
_AFTER_MAIN_PART = re.compile(r" [(\[|]| [-–—] |: ")
_PUNCTUATION = re.compile(r"[^\w\s]")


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
LIKELIHOOD_OF_FORM = np.ones(len(Match) + 1, np.float32)
"""By a form's `other_name`."""
LIKELIHOOD_OF_FORM[Match.SCRIPT] = likelihoods.OTHER_SCRIPT
LIKELIHOOD_OF_FORM[Match.SPELLING] = likelihoods.OTHER_SPELLING
LIKELIHOOD_OF_FORM[Match.INITIALS] = likelihoods.INITIALS


class Form(NamedTuple):
    words: Words
    name: int
    other_name: int = 0
    main_words: int = 0
    """How many come before an ending such as "(feat. Sia)", if it has one."""


class Forms(NamedTuple):
    plain: list[Form]
    verbatim: list[Form]
    initials: list[Form]


@dataclass(frozen=True)
class Bearers:
    """For each name, the items that bear it and in what role."""

    offsets: Numbers
    item: Numbers
    role: Numbers

    @classmethod
    def of(cls, catalog: Catalog, texts: Texts) -> tuple[list[str], Self]:
        """Also returns the names."""
        numbers: dict[str, int] = {}
        name, item, role = [], [], []
        for each_role, items, names in _credits(catalog, texts):
            name += [numbers.setdefault(each, len(numbers)) for each in names]
            item += items
            role += [each_role.value] * len(names)
        offsets, order = ragged.grouped(np.array(name, int), np.arange(len(name)), len(numbers))
        bearers = cls(offsets, np.array(item, np.int32)[order], np.array(role, np.int8)[order])
        return list(numbers), bearers

    def items(self, names: Found) -> Found:
        """From matches of names to matches of their items."""
        links, sizes = ragged.members(self.offsets, names.item)
        role = self.role.take(links)
        likelihood = names.likelihood.repeat(sizes) * _LIKELIHOOD_OF_ROLE.take(role)
        match = names.match.repeat(sizes)
        not_its_own = ((match == Match.EXACT.value) & (role > Role.ALIAS.value)).nonzero()[0]
        match[not_its_own] = Match.CLEAN
        likelihood[not_its_own] *= likelihoods.WHOLE_CREATOR / likelihoods.WHOLE_NAME
        other_name = np.maximum(names.other_name.repeat(sizes), OTHER_NAME_OF_ROLE.take(role))
        return Found(self.item.take(links), likelihood, match, other_name)


def values(cell: str | None) -> list[str]:
    return [value for value in map(str.strip, cell.split("|")) if value] if cell else []


def _credits(catalog: Catalog, texts: Texts) -> Iterator[tuple[Role, list[int], list[str]]]:
    aliases = list(map(values, catalog.aliases))
    aliases_of_artist: dict[Words, list[str]] = {}
    for title, kind, its_aliases in zip(catalog.title, catalog.type, aliases, strict=True):
        if its_aliases and kind in ("artist", "show"):
            aliases_of_artist.setdefault(tokens(title), []).extend(its_aliases)
    people = {creator: _people(creator) for creator in set(catalog.creator)}

    yield Role.TITLE, list(range(len(catalog))), catalog.title
    yield Role.ALIAS, *_flat(aliases)
    yield Role.CREATOR, *_flat([people[creator] for creator in catalog.creator])
    if aliases_of_artist:
        inherited = {
            creator: [alias for name in names for alias in aliases_of_artist.get(tokens(name), [])]
            for creator, names in people.items()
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


def forms_of(names: list[str]) -> Forms:
    forms = Forms([], [], [])
    for number, whole_name in enumerate(names):
        name = whole_name[:LONGEST_NAME]
        spelled = spellings(name)
        if not spelled:
            continue
        own, main_words = spelled[0], 0
        if _PUNCTUATION.search(name) or not name.isascii():
            if as_written := verbatim_words(name):
                forms.verbatim.append(Form(as_written, number))
            if ending := _AFTER_MAIN_PART.search(name):
                main_words = len(tokens(name[: ending.start()]))
        forms.plain.append(Form(own, number, 0, main_words))
        if (in_standard := standard(spelled[len(spelled) > 1])) not in spelled:
            spelled.append(in_standard)
        for words in spelled[1:]:
            forms.plain.append(Form(words, number, Match.SPELLING))
        if latin := romanized(name):
            forms.plain.append(Form(latin, number, Match.SCRIPT))
        for letters in initials(own[: main_words or None]) + (initials(latin) if latin else []):
            forms.initials.append(Form((letters,), number, Match.INITIALS))
    return forms


def verbatim_words(name: str) -> Words:
    """With its accents, or else its start with its punctuation. Nothing if it has neither."""
    as_written = verbatim(name).replace("\0", " ")
    if not as_written.isascii() and ACCENTED.search(as_written):
        return tuple(as_written.split())
    start = as_written[:LONGEST_VERBATIM]
    return ("".join(start.split()),) if _PUNCTUATION.search(start) else ()
