"""Folding and character IDs: the one definition for training, retrieval and serving."""

import functools
import re
import string
import unicodedata
from collections.abc import Sequence

import numpy as np
from jaxtyping import UInt8, UInt16

PAD, START, RARE = 0, 1, 2
FIRST_CHARACTER = 3
CHARACTER_ROWS = 256
"""IDs below this have an embedding each. Higher IDs stay distinct but share the `RARE` row."""
WORD_START = 2**15
"""Added to the ID of a character that starts a word."""

_CODE_POINTS = 0x110000
_IN_WORD, _WORD_ITSELF = 1, 2
_UNSPACED_RANGES = ((0x0E00, 0x0EFF), (0x3040, 0x30FF), (0x3400, 0x9FFF), (0x20000, 0x323AF))
_UNSPACED = "".join(f"{chr(first)}-{chr(last)}" for first, last in _UNSPACED_RANGES)
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+")
_NEEDS_NO_FOLDING = re.compile("(?:[a-zA-Z0-9]++ ?)*+")
_SPACES = re.compile(" {2,}")
_PUNCTUATION = str.maketrans(dict.fromkeys(string.punctuation, " "))


class _PlainForms(dict[int, str]):
    """A `str.translate` table that works out each character when it is first met."""

    def __missing__(self, code: int) -> str:
        character = chr(code)
        category = unicodedata.category(character)
        name = unicodedata.name(character, "")
        if character.isspace() or category == "Cc":
            plain = " "
        elif category == "Cf" or 0x0300 <= code <= 0x036F or name.startswith("VARIATION SEL"):
            plain = ""
        elif character.isascii():
            plain = character.lower().replace("'", "")
        elif category.startswith("P") or name.startswith(("LATIN", "MODIFIER LETTER")):
            from anyascii import anyascii  # The accelerator benchmark runs without it.

            plain = anyascii(character).lower().replace("'", "")
        else:
            plain = character
        self[code] = plain
        return plain


_PLAIN_FORMS = _PlainForms()


def fold(text: str) -> str:
    """Text as a person would type it: lower case, without accents or apostrophes.

    Other scripts stay native, because transliteration merges homophones. Hangul becomes jamo, so
    a half-typed syllable is a prefix of the whole one. A trailing space is kept.

    >>> fold("  Tiësto’s  CŒUR ")
    'tiestos coeur '
    """
    if not text.isascii():
        text = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", text).casefold())
    return _single_spaced(text.lower().translate(_PLAIN_FORMS))


def plain(text: str) -> str:
    """What the model reads: folded, with spaces for punctuation unless there is nothing else.

    >>> plain("(I Can't Get No) Satisfaction"), plain("!!!")
    ('i cant get no satisfaction', '!!!')
    """
    if _NEEDS_NO_FOLDING.fullmatch(text):
        return text.lower()
    folded = fold(text)
    return _single_spaced(folded.translate(_PUNCTUATION)) or folded


plain_name = functools.lru_cache(maxsize=2**16)(plain)
"""For items' names, which come up again and again. What people type is not kept."""


def column_key(name: str) -> str:
    """Columns are the same whatever their case, spaces, hyphens or underscores."""
    return re.sub(r"[\s_-]", "", name.casefold())


def _single_spaced(text: str) -> str:
    return (_SPACES.sub(" ", text) if "  " in text else text).lstrip(" ")


def words(folded: str) -> list[str]:
    """Runs of letters and digits. In scripts written without spaces, each character is a word."""
    return _WORD.findall(folded)


def character_ids(
    texts: Sequence[str], width: int, alphabet: str
) -> UInt16[np.ndarray, "texts width"]:
    """Folded texts as rows, cut or padded to `width`, with `WORD_START` where `words` begins one.

    `alphabet` lists the characters that have their own embedding.
    """
    codes = np.array(texts, dtype=f"U{width}").view(np.uint32).reshape(len(texts), width)
    kind = _character_kinds().take(codes)
    before = np.pad(kind, ((0, 0), (1, 0)))[:, :-1]
    starts = (kind == _WORD_ITSELF) | ((kind == _IN_WORD) & (before != _IN_WORD))
    return _id_table(alphabet).take(codes) + starts * np.uint16(WORD_START)


@functools.cache
def _character_kinds() -> UInt8[np.ndarray, " code_points"]:
    kinds = np.strings.isalnum(np.arange(_CODE_POINTS, dtype=np.uint32).view("U1")).astype(np.uint8)
    for first, last in _UNSPACED_RANGES:
        kinds[first : last + 1] = _WORD_ITSELF
    return kinds


@functools.lru_cache(maxsize=8)
def _id_table(alphabet: str) -> UInt16[np.ndarray, " code_points"]:
    table = np.resize(np.arange(CHARACTER_ROWS, WORD_START, dtype=np.uint16), _CODE_POINTS)
    table[0] = PAD
    table[[ord(character) for character in alphabet]] = FIRST_CHARACTER + np.arange(len(alphabet))
    return table
