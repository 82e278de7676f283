"""The ways that a name gets typed. Names and queries go through the same rules."""

import functools
import re
import unicodedata

import opencc
import regex
from anyascii import anyascii

from nis_jax.core import text

Words = tuple[str, ...]

LONGEST_VERBATIM = 32

_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}ー]"
_SYMBOL = r"[[\p{So}\p{Sm}]--\p{ASCII}]"
_WORD = regex.compile(
    rf"{_UNSPACED}\p{{M}}*|[[\p{{L}}\p{{N}}\p{{M}}]--{_UNSPACED}]+|{_SYMBOL}", regex.V1
)
_SYMBOLS = regex.compile(_SYMBOL, regex.V1)
STANDS_ALONE = regex.compile(_UNSPACED)
HAN = regex.compile(r"\p{Han}")
_NOT_LATIN = regex.compile(r"[\p{L}--\p{Latin}--\p{Lm}]", regex.V1)
_ACCENTED = regex.compile(r"[\p{Latin}--\p{ASCII}]", regex.V1)
_INSIDE_WORD = regex.compile(r"\b[^\w\s']+\b")
_VOWEL_POINT = regex.compile(r"[\p{Mn}&&[\u0590-\u06ff]]", regex.V1)
_PUNCTUATION = re.compile(r"[^\w\s]")
_NEEDS_NO_SPELLING = re.compile("(?:[A-Z]*+[a-z0-9]*+ )*+")
_CAMEL_HUMP = re.compile("(?<=[a-z]{3})(?=[A-Z][a-z]{2})")
_ATTACHED_ARTICLE = re.compile("^(?:ال|ה)(?=...)")
_ASCII_WORD = re.compile("[a-z0-9]+")
_ELIDED = re.compile(r"\b(l|d|j|qu|[dn]?[ae]ll|un)'(?=\w\w\w)")
_SPELLED_OUT = {
    r"\$(?=\p{L})|(?<=\p{L})\$": "s",
    r"(?<=\p{L})!(?=\p{L})": "i",
    r"(?<=\p{L})@(?=\p{L})": "a",
    r"&|(?<= )\+(?= )|(?<= )'?n'?(?= )|'n'": " and ",
    r"\bwon't\b": "will not",
    r"\bcan't\b": "can not",
    r"n't\b": " not",
    r"(?<=\p{L})'re\b": " are",
    r"(?<=\p{L})'ll\b": " will",
    r"(?<=\p{L})'ve\b": " have",
    r"(?<=\bi)'m\b": " am",
    r"(?<=\b(?:i|you|he|she|we|they))'d\b": " would",
    r"(?<=\b(?:it|he|she|that|what|there|here|who|where))'s\b": " is",
    r"(?<=\p{L}in)'(?!\p{L})": "g",
}
_SHORTHAND = regex.compile("|".join(f"({pattern})" for pattern in _SPELLED_OUT))
_LONGHAND = ["", *_SPELLED_OUT.values()]
_MAY_BE_SHORTHAND = re.compile(r"[$@&+']|!\w| n ")
_APOSTROPHES = str.maketrans(dict.fromkeys("’‘ʼ´`", "'"))
TWO_KEY_VOWELS = {
    "WA": "O-A",
    "WAE": "O-AE",
    "OE": "O-I",
    "WEO": "U-EO",
    "WE": "U-E",
    "WI": "U-I",
    "YI": "EU-I",
}
_ARABIC_VARIANTS = {"ک": "ك", "ی": "ي", "ى": "ي", "ة": "ه", "ٱ": "ا", "ـ": ""}
_KATAKANA_TO_HIRAGANA = ord("ぁ") - ord("ァ")


class _UnifiedForms(dict[int, str]):
    """A `str.translate` table: simplified Chinese, hiragana, and Hangul key by key.

    While Hangul is typed, a consonant ends one syllable and then moves to the next, so the two
    places must be one letter.
    """

    def __missing__(self, code: int) -> str:
        form = chr(code)
        script, _, letters = unicodedata.name(form, "").rpartition(" ")
        if HAN.match(form):
            form = _simplifier().convert(form)
        elif "ァ" <= form <= "ヶ":
            form = chr(code + _KATAKANA_TO_HIRAGANA)
        elif "\u1161" <= form <= "\u1175" or "\u11a8" <= form <= "\u11c2":
            script = script.replace("JONGSEONG", "CHOSEONG")
            keys = TWO_KEY_VOWELS.get(letters, letters).split("-")
            form = "".join(unicodedata.lookup(f"{script} {key}") for key in keys)
        elif form in _ARABIC_VARIANTS:
            form = _ARABIC_VARIANTS[form]
        elif "EMOJI MODIFIER" in script or _VOWEL_POINT.match(form):
            form = ""
        self[code] = form
        return form


_UNIFIED_FORMS = _UnifiedForms()


@functools.cache
def _simplifier() -> opencc.OpenCC:
    return opencc.OpenCC("t2s")


def unified(name: str) -> str:
    """`text.fold`, with the variants of a script as one.

    >>> unified("張國榮"), unified("ｽﾋﾟｯﾂ") == unified("すぴっつ")
    ('张国荣', True)
    """
    folded = text.fold(name)
    return folded if folded.isascii() else folded.translate(_UNIFIED_FORMS)


def verbatim(name: str) -> str:
    """Without case, but with its accents and punctuation."""
    if name.isascii():
        return name.lower().replace("`", "'")
    lower = unicodedata.normalize("NFKC", name).replace("İ", "i").casefold()
    return lower.translate(_APOSTROPHES)


def tokens(name: str) -> Words:
    """A symbol or an emoji is a word, and so is punctuation where there is nothing else.

    >>> tokens("Good Morning😀"), tokens("!!!")
    (('good', 'morning', '😀'), ('!!!',))
    """
    if name.isascii() and (found := _ASCII_WORD.findall(name.lower().replace("'", ""))):
        return tuple(found)
    folded = unified(name)
    found = text.words(folded) if folded.isascii() else _WORD.findall(folded)
    return tuple(found or folded.split())


def spellings(name: str) -> list[Words]:
    """The name's own words first, and then its other spellings in the same script.

    >>> [" ".join(each) for each in spellings("Ke$ha & Jay-Z")]
    ['ke ha jay z', 'kesha and jay z', 'kesha and jayz']
    """
    own = tokens(name)
    if not own:
        return []
    if _NEEDS_NO_SPELLING.fullmatch(name + " ") and "n" not in own:
        return [own]
    found = [own]
    apart, humps = _CAMEL_HUMP.subn(" ", name)
    name = verbatim(name)
    if _MAY_BE_SHORTHAND.search(name):
        name = _SHORTHAND.sub(lambda match: _LONGHAND[match.lastindex or 0], name)
        found.append(tokens(_ELIDED.sub(r"\1 ", name)))
    if _INSIDE_WORD.search(name):
        found.append(tokens(_INSIDE_WORD.sub("", name)))
    if humps:
        found.append(tokens(apart))
    if not name.isascii() and _SYMBOLS.search(name):
        found.append(tuple(word for word in own if not _SYMBOLS.match(word)))
    if "ل" in name or "ה" in name:
        found.append(tuple(_ATTACHED_ARTICLE.sub("", word) for word in own))
    return [each for each in dict.fromkeys(found) if each]


def romanized(name: str) -> Words:
    """Nothing for a name that is in Latin letters already. A Chinese character is one word.

    >>> romanized("周杰倫"), romanized("Земфира"), romanized("Björk")
    (('zhou', 'jie', 'lun'), ('zemfira',), ())
    """
    if name.isascii() or not _NOT_LATIN.search(name):
        return ()
    letters = _SYMBOLS.sub(" ", unicodedata.normalize("NFKC", name))
    return tokens(anyascii(HAN.sub(r" \g<0> ", letters)))


def verbatim_words(name: str) -> Words:
    """With its accents, or else its start with its punctuation. Nothing if it has neither.

    >>> verbatim_words("Más Café"), verbatim_words("P!nk Live"), verbatim_words("Pink")
    (('más', 'café'), ('p!nklive',), ())
    """
    as_written = verbatim(name).replace("\0", " ")
    if not as_written.isascii() and _ACCENTED.search(as_written):
        return tuple(as_written.split())
    start = as_written[:LONGEST_VERBATIM]
    return ("".join(start.split()),) if _PUNCTUATION.search(start) else ()
