"""Ways to type a name that keep few of its letters: initials, its sound, another keyboard."""

import re
import unicodedata

import jellyfish
import regex

from nis_jax.matching.spelling import Words

MOST_INITIALS = 10
SHORTEST_EDITED_SOUND = 9
_HANGUL_INITIAL = regex.compile("[\u1100-\u1112](?=[\u1161-\u1175])")
_SYLLABLE = re.compile("(?!e$)[aeiouy]+")
_DOUBLED = re.compile(r"(.)(?=\1)")
_MINOR_WORDS = {"the", "of", "and", "a"}
_QWERTY = "qwertyuiop[]asdfghjkl;'zxcvbnm,."
_LAYOUTS = {
    "Russian": "йцукенгшщзхъфывапролджэячсмитьбю",
    "Greek": ";ςερτυθιοπ[]ασδφγηξκλ΄'ζχψωβνμ,.",
    "Hebrew": "/'קראטוןםפ][שדגכעיחלךף,זסבהנמצתץ",
    "Arabic": "ضصثقفغعهخحجدشسيبلاتنمكطئءؤرﻻىةوز",
    "Korean": "ㅂㅈㄷㄱㅅㅛㅕㅑㅐㅔ[]ㅁㄴㅇㄹㅎㅗㅓㅏㅣ;'ㅋㅌㅊㅍㅠㅜㅡ,.",
}
_FROM_QWERTY = [str.maketrans(_QWERTY, keys) for keys in _LAYOUTS.values()]
_TO_QWERTY = {
    ord(typed): latin
    for keys in _LAYOUTS.values()
    for key, latin in zip(keys, _QWERTY, strict=True)
    for typed in (key, unicodedata.normalize("NFKC", key))
    if len(typed) == 1 and not typed.isascii()
}


def initials(words: Words) -> list[str]:
    """Of the words, also without the minor ones. In Hangul, of the syllables.

    >>> initials(("the", "joe", "rogan", "experience"))
    ['tjre', 'jre']
    """
    if len(words) > MOST_INITIALS:
        return []
    if not words[0].isascii() and len(found := _HANGUL_INITIAL.findall(" ".join(words))) > 1:
        return ["".join(found)]
    if len(words) < 2:
        return []
    found = ["".join([word[0] for word in words])]
    if not _MINOR_WORDS.isdisjoint(words):
        if words[0] == "the":
            found.append(found[0][1:])
        found.append("".join([word[0] for word in words if word not in _MINOR_WORDS]))
    return [each for each in dict.fromkeys(found) if len(each) > 1 and each.isascii()]


def sound(word: str) -> str:
    """Its Metaphone code and how many syllables it has. Any but a Latin word stays as it is.

    >>> sound("metalika"), sound("metallica"), sound("nite"), sound("night")
    ('mtlk4', 'mtlk4', 'nt1', 'nt1')
    """
    if not (word.isascii() and word.isalpha()):
        return word
    syllables = len(_SYLLABLE.findall(word)) or 1
    return f"{jellyfish.metaphone(_DOUBLED.sub('', word)).lower()}{syllables}"


def on_other_keyboards(typed: str) -> list[str]:
    """What the same keys give in other layouts.

    >>> on_other_keyboards("ьуефддшсф")
    ['metallica']
    """
    typed = typed.lower()
    if typed.isascii():
        return [typed.translate(layout) for layout in _FROM_QWERTY]
    latin = typed.translate(_TO_QWERTY)
    return [latin] if latin.isascii() else []
