"""Finds typed letters in one text, and says which of its characters they were."""

import functools
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import regex
from anyascii import anyascii
from rapidfuzz.distance import OSA

from nis_jax.matching.edits import FEWEST_LETTERS
from nis_jax.matching.spelling import STANDS_ALONE, Words, spellings, tokens, unified
from nis_jax.matching.standard import standard
from nis_jax.matching.variants import MOST_INITIALS, SHORTEST_EDITED_SOUND, initials, sound

Span = tuple[int, int]

_PIECE = regex.compile(r"[^\s\-/_]+")
_HANGUL_SYLLABLE = re.compile("[가-힣]")


class _Word(NamedTuple):
    letters: str
    start: int
    ends: Sequence[int]
    """Where the character of each letter ends."""

    def span(self, letters: int) -> Span:
        return self.start, self.ends[min(letters, len(self.ends)) - 1]


class Text:
    """Each method gives the spans that match in one way, or none."""

    def __init__(self, text: str, *, is_prose: bool = False) -> None:
        self.text = text
        self._is_prose = is_prose

    def stretch(self, typed: str) -> list[Span]:
        for words in self._spellings():
            letters = "".join([word.letters for word in words])
            at = 0
            for first, word in enumerate(words if typed in letters else ()):
                if letters.startswith(typed, at):
                    return [_span(words[first:], len(typed))]
                at += len(word.letters)
        return []

    def stretch_with_typos(self, typed: str, typos: int) -> list[Span]:
        for words in self._spellings() if len(typed) >= FEWEST_LETTERS[typos] else ():
            letters = "".join([word.letters for word in words])
            at = 0
            for first, word in enumerate(words):
                if length := _length_with_typos(typed, letters[at:], typos):
                    return [_span(words[first:], length)]
                at += len(word.letters)
        return []

    def initials(self, typed: str) -> list[Span]:
        for words in self._spellings() if len(typed) <= MOST_INITIALS else ():
            letters = tuple(word.letters for word in words[:MOST_INITIALS])
            if typed[0] in [word[0] for word in letters[:3]]:
                for count in range(len(letters), 0, -1):
                    if typed in initials(letters[:count]):
                        return self._first_letters(typed, words)
        return []

    def sounding_like(self, typed: Words) -> list[Span]:
        heard = "".join(map(sound, typed))
        for words in self._spellings():
            sounds = [sound(word.letters) for word in words]
            for first, end in itertools.product((0, 1), range(len(words), 0, -1)):
                name = "".join(sounds[first:end])
                if name and OSA.distance(heard, name) <= (len(heard) >= SHORTEST_EDITED_SOUND):
                    return [(words[first].start, words[end - 1].ends[-1])]
        is_one_word = heard == sound("".join([word.letters for word in self._own]))
        return [(0, len(self.text))] if is_one_word else []

    def whole_words(self, typed: str) -> Iterator[Span]:
        return (word.span(len(typed)) for word in self._words() if word.letters == typed)

    def begun_words(self, typed: str) -> Iterator[Span]:
        return (word.span(len(typed)) for word in self._words() if word.letters.startswith(typed))

    def insides(self, typed: str) -> Iterator[Span]:
        for word in self._words() if len(typed) >= 3 and not self._is_prose else ():
            if (at := word.letters.find(typed)) > 0:
                yield word.ends[at - 1], word.ends[at + len(typed) - 1]

    def words_with_typo(self, typed: str) -> Iterator[Span]:
        if len(typed) < 3 or typed.isdigit() or self._is_prose:
            return
        for word in self._words():
            length = _length_with_typos(typed, word.letters, 1)
            if length and (len(typed) > 3 or length == len(word.letters)):
                yield word.span(length)

    def abbreviated(self, typed: str) -> Iterator[Span]:
        if len(typed) >= 3 and (spans := self.initials(typed)):
            yield spans[0][0], spans[-1][1]

    def _first_letters(self, typed: str, words: list[_Word]) -> list[Span]:
        if not typed.isascii():
            return [each.span() for each in _HANGUL_SYLLABLE.finditer(self.text)][: len(typed)]
        left = iter(words)
        return [next(w for w in left if w.letters[0] == letter).span(1) for letter in typed]

    def _words(self) -> Iterator[_Word]:
        return itertools.chain.from_iterable(self._spellings())

    def _spellings(self) -> Iterator[list[_Word]]:
        yield self._own
        yield from self._others

    @functools.cached_property
    def _own(self) -> list[_Word]:
        if self.text.isascii() and "'" not in self.text:
            words = [
                _Word(found[0], found.start(), range(found.start() + 1, found.end() + 1))
                for found in re.finditer("[a-z0-9]+", self.text.lower())
            ]
        else:
            words = _split(self.text, _plain_letters)
        return words or _split(self.text, lambda character: unified(character).strip())

    @functools.cached_property
    def _others(self) -> list[list[_Word]]:
        if self._is_prose:
            return []
        spelled = spellings(self.text)
        found = [_spelled_out(self.text) if len(spelled) > 1 else self._own]
        if any(standard(words) != words for words in spelled):
            found.append(_in_standard(found[0]))
        if not self.text.isascii():
            found.append(_split(self.text, _latin_letters))
        return [words for words in found if words is not self._own]


@functools.lru_cache(maxsize=2**14)
def _plain_letters(character: str) -> str | None:
    """None for a character that divides words."""
    form = unified(character)
    if not form and not character.isspace():
        return ""
    return "".join(tokens(form)) if not form.isascii() or any(map(str.isalnum, form)) else None


@functools.lru_cache(maxsize=2**14)
def _latin_letters(character: str) -> str | None:
    if _plain_letters(character) is None:
        return None
    return "".join(filter(str.isalnum, anyascii(character).lower()))


def _split(text: str, letters_of: Callable[[str], str | None]) -> list[_Word]:
    words: list[_Word] = []
    is_open = False
    for place, character in enumerate(text):
        letters = letters_of(character)
        stands_alone = not character.isascii() and bool(STANDS_ALONE.match(character))
        if letters and is_open and not stands_alone:
            last = words[-1]
            ends = (*last.ends, *[place + 1] * len(letters))
            words[-1] = _Word(last.letters + letters, last.start, ends)
        elif letters:
            words.append(_Word(letters, place, (place + 1,) * len(letters)))
        if letters != "":
            is_open = letters is not None and not stands_alone
    return words


def _stretched(letters: str, start: int, end: int) -> _Word:
    """A word that stands for these characters, whose number may differ from its letters'."""
    ends = [min(start + 1 + at, end) for at in range(len(letters) - 1)]
    return _Word(letters, start, (*ends, end))


def _spelled_out(text: str) -> list[_Word]:
    words = []
    for piece in _PIECE.finditer(text):
        spelled = spellings(f" {piece[0]} ")
        if len(spelled) > 1 and not piece[0].isalnum():
            words += [_stretched(word, *piece.span()) for word in spelled[1]]
        else:
            shift = piece.start()
            words += [
                _Word(word.letters, word.start + shift, tuple(end + shift for end in word.ends))
                for word in _split(piece[0], _plain_letters)
            ]
    return words


def _in_standard(words: list[_Word]) -> list[_Word]:
    """A word that goes on the number before it, as "one" after "twenty", joins that number."""
    written: list[_Word] = []
    first = 0  # The word that the last of `written` began at.
    for at, word in enumerate(words):
        so_far = standard(tuple(each.letters for each in words[first : at + 1]))
        before = standard(tuple(each.letters for each in words[first:at]))
        if written and len(so_far) == len(before):
            written[-1] = _stretched(so_far[-1], written[-1].start, word.ends[-1])
            continue
        first = at
        added = so_far[len(before) :]
        if added == (word.letters,):
            written.append(word)
        else:
            written += [_stretched(each, word.start, word.ends[-1]) for each in added]
    return written


def _span(words: list[_Word], letters: int) -> Span:
    """Of the first so many letters."""
    for word in words:
        if letters <= len(word.letters):
            break
        letters -= len(word.letters)
    return words[0].start, word.span(letters)[1]


def _length_with_typos(typed: str, letters: str, typos: int) -> int:
    """How many of `letters` were meant, or 0 if they are too different."""
    longest = min(len(typed) + typos, len(letters))
    if OSA.distance(typed, letters[:longest], score_cutoff=3 * typos) > 3 * typos:
        return 0
    for length in range(longest, len(typed) - typos - 1, -1):
        if OSA.distance(typed, letters[:length], score_cutoff=typos) <= typos:
            return length
    return 0
