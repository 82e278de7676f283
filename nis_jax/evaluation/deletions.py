"""How many characters a person deleted between two keystrokes."""

import functools
import unicodedata
from os.path import commonprefix

from nis_jax.matching.spelling import TWO_KEY_VOWELS

_CONVERTED_FROM = {"HIRAGANA": {"LATIN", "FULLWIDTH"}}
_CONVERTED_FROM["KATAKANA"] = _CONVERTED_FROM["HIRAGANA"] | {"HIRAGANA"}
_CONVERTED_FROM["CJK"] = _CONVERTED_FROM["KATAKANA"] | {"KATAKANA", "BOPOMOFO"}


def characters_deleted(before: str, after: str) -> int:
    """Typing in the middle deletes nothing, and nor does an input method that composes text.

    >>> characters_deleted("the beatlse", "the beatl"), characters_deleted("he be", "the be")
    (2, 0)
    >>> characters_deleted("간", "가나"), characters_deleted("zhou", "周")
    (0, 0)
    """
    if after.startswith(before):
        return 0
    old, new = "".join(map(_keys, before)), "".join(map(_keys, after))
    same_start = len(commonprefix([old, new]))
    same_end = len(commonprefix([old[same_start:][::-1], new[same_start:][::-1]]))
    removed, added = old[same_start : len(old) - same_end], new[same_start : len(new) - same_end]
    if removed in added or _is_conversion(removed, added):
        return 0
    character_of_key = [place for place, each in enumerate(before) for _ in _keys(each)]
    return len(set(character_of_key[same_start : len(old) - same_end]))


@functools.cache
def _keys(character: str) -> str:
    """What is pressed for a character: a letter and its accents, or a syllable's letters."""
    return "".join(map(_hangul_keys, unicodedata.normalize("NFKD", character.lower())))


def _hangul_keys(letter: str) -> str:
    """A consonant is one key whether it opens a syllable or closes it. Some letters are two."""
    script, *rest = unicodedata.name(letter, "").split(" ")
    if script != "HANGUL" or len(rest) != 2:
        return letter
    names = TWO_KEY_VOWELS.get(rest[1], rest[1]).split("-")
    try:
        return "".join(unicodedata.lookup(f"HANGUL LETTER {name}") for name in names)
    except KeyError:  # An archaic letter, which no keyboard has.
        return letter


def _is_conversion(removed: str, added: str) -> bool:
    """Chinese and Japanese are typed by sound, and the input method replaces the sounds."""
    sounds = {_script(letter) for letter in removed if letter.isalpha()}
    return bool(sounds) and sounds <= _CONVERTED_FROM.get(_script(added[:1] or " "), set())


def _script(letter: str) -> str:
    return unicodedata.name(letter, "").partition(" ")[0]
