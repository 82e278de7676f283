"""Which characters of an item to show as matched."""

import functools
import re
from collections.abc import Iterator, Mapping
from types import MappingProxyType
from typing import NamedTuple

from nis_jax.core.catalog import Item
from nis_jax.matching.marking import Span, Text
from nis_jax.matching.names import values
from nis_jax.matching.readings import Reading, keyboard_readings, readings
from nis_jax.matching.spelling import tokens
from nis_jax.matching.terms import FILLERS


class Highlight(NamedTuple):
    field: str
    """`title`, `creator` or one of the other searched columns."""
    start: int
    end: int
    """In code points, as Python slices them."""


class _Query(NamedTuple):
    readings: list[Reading]
    as_typed: re.Pattern[str] | None
    """Finds a plain query in a plain name, which is most of the work."""


def highlights(
    prefix: str, item: Item, texts: Mapping[str, str] = MappingProxyType({})
) -> list[Highlight]:
    """The whole prefix where it is one stretch of a name, and else each of its words.

    A title that is matched through one of its aliases is marked whole.
    """
    query = _query(prefix)
    if not query.readings:
        return []
    for field, name in (("title", item.title), ("creator", item.creator)):
        if query.as_typed and (found := query.as_typed.search(name)):
            return [Highlight(field, *found.span())]
    names = {"title": Text(item.title), "creator": Text(item.creator)}
    columns = {field: Text(text) for field, text in texts.items() if text}
    aliases = list(map(Text, values(item.aliases)))
    for marks in _attempts(prefix, query.readings, names, aliases, columns):
        if marks:
            return _merged(sorted(marks))
    return []


@functools.lru_cache(maxsize=256)
def _query(prefix: str) -> _Query:
    words = tokens(prefix)
    is_plain = bool(words) and all(word.isascii() and word.isalnum() for word in words)
    pattern = r"(?<![\w'’])" + r"\W*".join(words) + "[\u0300-\u036f]*"
    return _Query(readings(prefix), re.compile(pattern, re.IGNORECASE) if is_plain else None)


def _attempts(
    prefix: str,
    typed: list[Reading],
    names: dict[str, Text],
    aliases: list[Text],
    columns: dict[str, Text],
) -> Iterator[list[Highlight]]:
    """From the surest kind of match to the least sure."""
    own = typed[0]
    whole_title = [Highlight("title", 0, len(names["title"].text))] if names["title"].text else []
    for reading in typed:
        for field, name in names.items():
            yield _marks(field, name.stretch(reading.letters))
    if any(alias.stretch(reading.letters) for alias in aliases for reading in typed):
        yield whole_title
    for field, name in names.items():
        yield _marks(field, name.initials(own.letters))
    for field, column in columns.items():
        yield _marks(field, column.stretch(own.letters))

    fields = names | columns
    by_word = max((_word_by_word(reading, fields) for reading in typed), key=lambda each: each[0])
    if by_word[0] == 1:
        yield by_word[1]
    for field, name in names.items():
        yield _marks(field, name.stretch_with_typos(own.letters))
    if any(_word_by_word(own, {"": alias})[1] for alias in aliases):
        yield by_word[1] + whole_title
    yield by_word[1]
    for field, name in names.items():
        yield _marks(field, name.sounding_like(own.words))
        for reading in keyboard_readings(prefix):
            yield _marks(field, name.stretch(reading.letters))
    if any(alias.stretch_with_typos(own.letters) for alias in aliases):
        yield whole_title


def _word_by_word(reading: Reading, fields: dict[str, Text]) -> tuple[float, list[Highlight]]:
    """The share of the words that are found, and where."""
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
