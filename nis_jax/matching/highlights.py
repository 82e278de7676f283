"""Which characters of an item to show as matched."""

import functools
import itertools
import string
from collections.abc import Iterator, Mapping
from types import MappingProxyType
from typing import NamedTuple

from nis_jax.core.catalog import Item
from nis_jax.matching.marking import Span, Text
from nis_jax.matching.names import LONGEST_VALUE, ArtistAliases, inherited_aliases, values
from nis_jax.matching.pairs import SHORTEST_NAME
from nis_jax.matching.readings import Reading, keyboard_readings, readings
from nis_jax.matching.terms import FILLERS


class Highlight(NamedTuple):
    field: str
    """`title`, `creator` or one of the other searched columns."""
    start: int
    end: int
    """In code points, as Python slices them."""


class _Alias(NamedTuple):
    text: Text
    name: Highlight
    """What it stands for."""


class _Query(NamedTuple):
    readings: list[Reading]
    plain: bytes | None
    """A space and then its words, if they are ASCII."""


_PUNCTUATION = string.punctuation.replace("'", "").replace("?", "").encode()
_AS_SPACES = bytes.maketrans(_PUNCTUATION, b" " * len(_PUNCTUATION))


def highlights(
    prefix: str,
    item: Item,
    texts: Mapping[str, str] = MappingProxyType({}),
    artists: ArtistAliases = MappingProxyType({}),
) -> list[Highlight]:
    """The whole prefix where it is one stretch of a name, and else each of its words.

    A name that is matched through one of its aliases is marked whole. `artists` are the catalog's
    `artist_aliases`.
    """
    query = _query(prefix)
    if not query.readings:
        return []
    for field, name in (("title", item.title), ("creator", item.creator)):
        if query.plain and (start := _plain(name).find(query.plain)) >= 0:
            return [Highlight(field, start, start + len(query.plain) - 1)]
    names = {"title": _name(item.title), "creator": _name(item.creator)}
    columns = {field: _column(text) for field, text in texts.items() if text}
    aliases = _aliases(item, artists)
    for marks in _attempts(prefix, query.readings, names, aliases, columns):
        if marks:
            return _merged(sorted(marks))
    return []


def _aliases(item: Item, artists: ArtistAliases) -> list[_Alias]:
    title = Highlight("title", 0, len(item.title))
    found = [_Alias(_name(alias), title) for alias in values(item.aliases) if item.title]
    for name, alias in inherited_aliases(item.creator, artists) if artists else ():
        start = item.creator.find(name)
        found.append(_Alias(_name(alias), Highlight("creator", start, start + len(name))))
    return found


@functools.lru_cache(maxsize=1024)  # The next key shows many of the same hits.
def _name(text: str) -> Text:
    return Text(text)


def _column(text: str) -> Text:
    return Text(text, is_prose=any(len(value) > LONGEST_VALUE for value in values(text)))


@functools.lru_cache(maxsize=256)
def _query(prefix: str) -> _Query:
    typed = readings(prefix)
    plain = " " + " ".join(typed[0].words) if typed else ""
    return _Query(typed, plain.encode() if plain.isascii() else None)


def _plain(name: str) -> bytes:
    """A space, and then a byte for each character. Most matches are found here, quickly."""
    return b" " + name.encode("ascii", "replace").lower().translate(_AS_SPACES)


def _attempts(
    prefix: str,
    typed: list[Reading],
    names: dict[str, Text],
    aliases: list[_Alias],
    columns: dict[str, Text],
) -> Iterator[list[Highlight]]:
    """From the surest kind of match to the least sure."""
    own = typed[0]
    for field, name in names.items():
        for reading in typed:
            yield _marks(field, name.stretch(reading.letters))
    for alias, reading in itertools.product(aliases, typed):
        if alias.text.stretch(reading.letters):
            yield [alias.name]
    for field, name in names.items():
        yield _marks(field, name.initials(own.letters))
    for field, column in columns.items():
        yield _marks(field, column.stretch(own.letters))
    if len(own.words) == 1:
        for field, name in names.items():
            yield _marks(field, name.stretch_with_typos(own.letters, 1))

    share, marks = _word_by_word(typed, names)
    if share < 1 and columns:
        share, marks = _word_by_word(typed, names | columns)
    if share == 1:
        yield marks
    yield _joined_names(own.letters, names)
    for typos, (field, name) in itertools.product((1, 2), names.items()):
        yield _marks(field, name.stretch_with_typos(own.letters, typos))
    for alias in aliases:
        if _word_by_word(typed, names | columns | {"": alias.text})[0] > share:
            yield [*marks, alias.name]
    for field, name in names.items():
        yield _marks(field, name.sounding_like(own.words))
    yield marks
    for reading, (field, name) in itertools.product(keyboard_readings(prefix), names.items()):
        yield _marks(field, name.stretch(reading.letters))
    for alias in aliases:
        if alias.text.stretch_with_typos(own.letters, 1):
            yield [alias.name]


def _joined_names(typed: str, names: dict[str, Text]) -> list[Highlight]:
    """One name and then the other, perhaps with a slip for the space."""
    for first, second in itertools.permutations(names):
        cut = 1
        while cut < len(typed) and names[first].stretch(typed[: cut + 1]):
            cut += 1
        for rest in (typed[cut:], typed[cut + 1 :]):
            if min(cut, len(rest)) >= SHORTEST_NAME and (spans := names[second].stretch(rest)):
                return _marks(first, names[first].stretch(typed[:cut])) + _marks(second, spans)
    return []


def _word_by_word(typed: list[Reading], fields: dict[str, Text]) -> tuple[float, list[Highlight]]:
    """The share of the words that are found, and where, for the reading that has the most."""
    return max((_words_of(reading, fields) for reading in typed), key=lambda found: found[0])


def _words_of(reading: Reading, fields: dict[str, Text]) -> tuple[float, list[Highlight]]:
    marks: list[Highlight] = []
    found = 0
    for word in reading.words:
        places = (
            Highlight(field, *span)
            for field, span in _places(word, fields)
            if not any(m.field == field and m.start <= span[0] < m.end for m in marks)
        )
        if mark := next(places, None):
            marks.append(mark)
        found += bool(mark) or word in FILLERS
    return found / len(reading.words), marks


def _places(word: str, fields: dict[str, Text]) -> Iterator[tuple[str, Span]]:
    ways = [Text.whole_words, Text.begun_words]
    if word not in FILLERS:
        ways += [Text.insides, Text.words_with_typo, Text.abbreviated]
    for way in ways:
        for field, text in fields.items():
            for span in way(text, word):
                yield field, span


def _marks(field: str, spans: list[Span]) -> list[Highlight]:
    return [Highlight(field, *span) for span in spans]


def _merged(ordered: list[Highlight]) -> list[Highlight]:
    merged: list[Highlight] = []
    for each in ordered:
        if merged and merged[-1].field == each.field and each.start <= merged[-1].end:
            merged[-1] = merged[-1]._replace(end=max(each.end, merged[-1].end))
        else:
            merged.append(each)
    return merged
