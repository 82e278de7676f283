"""Folding and character IDs: the one definition for training, retrieval and serving."""

import functools
import re
import unicodedata
from collections.abc import Sequence

import numpy as np
from anyascii import anyascii
from jaxtyping import Bool, Int, UInt16, UInt32

PAD, START, RARE = 0, 1, 2
FIRST_CHARACTER = 3
CHARACTER_ROWS = 256
"""IDs below this have an embedding each. Higher IDs stay distinct but share the `RARE` row."""

_UNSPACED_RANGES = ((0x0E00, 0x0EFF), (0x3040, 0x30FF), (0x3400, 0x9FFF), (0x20000, 0x323AF))
_UNSPACED = "".join(f"{chr(first)}-{chr(last)}" for first, last in _UNSPACED_RANGES)
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+")
_SPACES = re.compile(" {2,}")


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
        elif category.startswith("P") or name.startswith(("LATIN", "MODIFIER LETTER")):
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
    return _SPACES.sub(" ", text.lower().translate(_PLAIN_FORMS)).lstrip(" ")


def words(folded: str) -> list[str]:
    """Runs of letters and digits. In scripts written without spaces, each character is a word."""
    return _WORD.findall(folded)


def code_points(texts: Sequence[str], width: int) -> UInt32[np.ndarray, "texts width"]:
    """Folded texts as rows, cut or zero-padded to `width`."""
    return np.array(texts, dtype=f"U{width}").view(np.uint32).reshape(len(texts), width)


def word_starts(codes: Int[np.ndarray, "texts width"]) -> Bool[np.ndarray, "texts width"]:
    """Where `words` would begin a word, and at the first character whatever it is."""
    in_word = np.strings.isalnum(codes.astype(np.uint32).view("U1"))
    unspaced = np.zeros_like(in_word)
    for first, last in _UNSPACED_RANGES:
        unspaced |= (codes >= first) & (codes <= last)
    starts = np.ones_like(in_word)
    starts[:, 1:] = (in_word[:, 1:] & (~in_word | unspaced)[:, :-1]) | unspaced[:, 1:]
    return starts & (codes != 0)


def character_ids(codes: Int[np.ndarray, "*shape"], alphabet: str) -> UInt16[np.ndarray, "*shape"]:
    """IDs of code points. `alphabet` lists the characters that have their own embedding."""
    return _id_table(alphabet)[codes]


@functools.lru_cache(maxsize=8)
def _id_table(alphabet: str) -> UInt16[np.ndarray, " code_points"]:
    table = np.resize(np.arange(CHARACTER_ROWS, 2**16, dtype=np.uint16), 0x110000)
    table[0] = PAD
    table[[ord(character) for character in alphabet]] = FIRST_CHARACTER + np.arange(len(alphabet))
    return table
