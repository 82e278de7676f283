"""One standard way to write numbers and abbreviations, for names and queries alike."""

import functools
import re

from nis_jax.matching.spelling import Words

_ONES = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen"
_TEENS = "fifteen sixteen seventeen eighteen nineteen"
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_ORDINALS = "1st first 2nd second 3rd third 4th fourth 5th fifth 6th sixth 7th seventh 8th eighth"
_NUMBERS = {word: n for n, word in enumerate(f"{_ONES} {_TEENS}".split())}
_NUMBERS |= {word: 10 * n for n, word in enumerate(_TENS.split(), 2)}
_SCALES = {"hundred": 100, "thousand": 1000}
_ROMAN_ONES = ["", "i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix"]
_ROMAN = {"x" * (n // 10) + _ROMAN_ONES[n % 10]: n for n in range(1, 40)}
_LONG_FORMS = {
    "vol": "volume",
    "pt": "part",
    "ep": "episode",
    "ch": "chapter",
    "feat": "featuring",
    "ft": "featuring",
    "vs": "versus",
    "mr": "mister",
    "dr": "doctor",
    "st": "saint",
    "jr": "junior",
    "u": "you",
    "r": "are",
    "ur": "your",
    "luv": "love",
    "nite": "night",
    "thru": "through",
    "xmas": "christmas",
    "ninth": "9th",
    "tenth": "10th",
}
_LONG_FORMS |= zip(_ORDINALS.split()[1::2], _ORDINALS.split()[::2], strict=True)
_NUMBERED = {"volume", "part", "episode", "chapter", "act", "book", "season", "no", "number"}
_DIGITS_OR_LETTERS = re.compile(r"[0-9]+(?:(?:st|nd|rd|th)$)?|[^0-9]+")
_SOUNDS_LIKE = {"to": "2", "too": "2", "for": "4", "2": "to", "4": "for", "no": "number"}


@functools.lru_cache(maxsize=2**16)
def _may_change(word: str) -> bool:
    if word.isalpha():
        return word in _NUMBERS or word in _SCALES or word in _ROMAN or word in _LONG_FORMS
    return word.startswith("0") or not word.isdigit()


def standard(words: Words) -> Words:
    """Numbers as digits that stand alone, and abbreviations in full.

    >>> standard(("twenty", "one", "pilots", "vol02", "pt", "iii"))
    ('21', 'pilots', 'volume', '2', 'part', '3')
    """
    if not any(map(_may_change, words)):
        return words
    pieces = [piece for word in words for piece in _DIGITS_OR_LETTERS.findall(word)]
    written: list[str] = []
    spoken = None  # The number in words that the last piece ended.
    for place, piece in enumerate(pieces):
        if spoken and (longer := _continued(spoken, piece)):
            spoken, written[-1] = longer, str(longer)
            continue
        spoken = _NUMBERS.get(piece, _SCALES.get(piece))
        if spoken is not None:
            written.append(str(spoken))
        elif piece in _ROMAN and _is_numeral(piece, written, place == len(pieces) - 1):
            written.append(str(_ROMAN[piece]))
        elif piece.isdigit():
            written.append(piece.lstrip("0") or "0")
        else:
            written.append(_LONG_FORMS.get(piece, piece))
    return tuple(written)


def _continued(number: int, word: str) -> int | None:
    """The number that `word` makes of the one before it, as "one" does of "twenty"."""
    if word in _SCALES:
        return number * _SCALES[word] if number < _SCALES[word] else None
    added = _NUMBERS.get(word, 0)
    if added and number >= 20 and number % (10 if added < 10 else 100) == 0:
        return number + added
    is_year = 10 < number <= 20 and added >= 10
    return 100 * number + added if is_year else None


def _is_numeral(word: str, before: list[str], is_last: bool) -> bool:
    """A lone I, V or X is a number only where one is expected."""
    return len(word) > 1 or (bool(before) and (is_last or before[-1] in _NUMBERED))


def punned(words: Words) -> Words:
    """With digits for the words that sound like them, and the reverse.

    >>> punned(("nothing", "compares", "to", "you"))
    ('nothing', 'compares', '2', 'you')
    """
    return tuple(_SOUNDS_LIKE.get(word, word) for word in words)
