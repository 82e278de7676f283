"""Which characters of a name to show as matched."""

import functools
import itertools
from typing import NamedTuple

from nis_jax.core.catalog import Item
from nis_jax.retrieval.spelling import Words, spellings, unified


class Highlight(NamedTuple):
    field: str
    """`title` or `creator`."""
    start: int
    end: int
    """In code points, as Python slices them."""


def highlights(prefix: str, item: Item) -> list[Highlight]:
    """The whole prefix where it begins a word; else each of its words, as far as it matches."""
    names = {"title": _Letters(item.title), "creator": _Letters(item.creator)}
    typed = spellings(prefix)
    for words in typed:
        for field, name in names.items():
            if span := name.find("".join(words)):
                return [Highlight(field, *span)]
    return _merged(sorted(_word_by_word(typed[0] if typed else (), names)))


class _Letters:
    """A name's letters without the gaps, and where each came from."""

    def __init__(self, name: str) -> None:
        self._forms = list(map(_letters_of, name))
        self._letters = "".join(self._forms)

    @functools.cached_property
    def _places(self) -> list[int]:
        return [place for place, form in enumerate(self._forms) for _ in form]

    def find(self, typed: str) -> tuple[int, int] | None:
        at = self._letters.find(typed)
        while at >= 0:
            start = self._places[at]
            if not start or not typed[0].isascii() or not self._forms[start - 1].isalnum():
                return start, self._places[at + len(typed) - 1] + 1
            at = self._letters.find(typed, at + 1)
        return None


@functools.lru_cache(maxsize=2**14)
def _letters_of(character: str) -> str:
    form = unified(character)
    return form if form.isalnum() or not form.isascii() else ""


def _word_by_word(typed: Words, names: dict[str, _Letters]) -> list[Highlight]:
    found = []
    for word in dict.fromkeys(typed):
        beginnings = (word[:end] for end in range(len(word), min(len(word), 3) - 1, -1))
        for beginning, (field, name) in itertools.product(beginnings, names.items()):
            if span := name.find(beginning):
                found.append(Highlight(field, *span))
                break
    return found


def _merged(ordered: list[Highlight]) -> list[Highlight]:
    merged: list[Highlight] = []
    for each in ordered:
        if merged and merged[-1].field == each.field and each.start <= merged[-1].end:
            merged[-1] = merged[-1]._replace(end=max(each.end, merged[-1].end))
        else:
            merged.append(each)
    return merged
