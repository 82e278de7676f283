"""Other ways to write a name than its owner's. Each gives None for a name that it cannot change."""

import random
import re

from anyascii import anyascii

_KEYS = {
    key: (row, column + row / 2)
    for row, keys in enumerate(("qwertyuiop", "asdfghjkl", "zxcvbnm"))
    for column, key in enumerate(keys)
}
NEIGHBOURS = {
    key: [k for k, (r, c) in _KEYS.items() if k != key and abs(r - row) <= 1 and abs(c - at) <= 1]
    for key, (row, at) in _KEYS.items()
}
EDITS = {"wrong": 40, "extra": 20, "missing": 28, "swapped": 12}
EARLY = 9
"""People click before they have typed much more, so a later change would rarely be seen."""

_SOUNDS = (
    ("ph", "f"),
    ("ck", "k"),
    ("c(?=[aourl])", "k"),
    ("(?<!c)k", "c"),
    ("c(?=[ei])", "s"),
    ("(?<=[aeiou])s", "z"),
    ("z", "s"),
    ("x", "ks"),
    ("ee", "ea"),
    ("ea", "ee"),
    ("ie", "ei"),
    ("ei", "ie"),
    (r"e?y\b", "ie"),
    (r"\By\B", "i"),
    (r"\Bi(?=[^aeiou])", "y"),
    ("ight", "ite"),
    (r"ing\b", "in"),
    (r"in\b", "ing"),
    (r"er\b", "a"),
    ("ou", "o"),
    ("(?<=[kwrj])h", ""),
    (r"([a-z])\1", r"\1"),
    ("(?<=[aeiou])([lmnrst])(?=[aeiou])", r"\1\1"),
)
_SHORT_FORMS = {
    "and": "n",
    "are": "r",
    "doctor": "dr",
    "episode": "ep",
    "featuring": "feat",
    "for": "4",
    "junior": "jr",
    "little": "lil",
    "love": "luv",
    "mister": "mr",
    "part": "pt",
    "saint": "st",
    "through": "thru",
    "to": "2",
    "versus": "vs",
    "volume": "vol",
    "you": "u",
    "your": "ur",
}
_OTHER_FORMS = _SHORT_FORMS | {short: long for long, short in _SHORT_FORMS.items()}

_BELOW_TWENTY = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen "
    "fifteen sixteen seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_NUMBER_NAMES = _BELOW_TWENTY.split() + [
    f"{tens} {unit}".removesuffix(" zero")
    for tens in _TENS.split()
    for unit in _BELOW_TWENTY.split()[:10]
]
_DIGITS = {name: str(number) for number, name in enumerate(_NUMBER_NAMES)}
_DIGITS |= {"ii": "2", "iii": "3", "iv": "4", "vi": "6", "vii": "7", "viii": "8", "ix": "9"}
_NUMBER = re.compile(rf"\b(\d{{1,2}}|{'|'.join(sorted(_DIGITS, key=len, reverse=True))})\b")


def edited(name: str, rng: random.Random) -> str | None:
    """One wrong, extra, missing or swapped letter. It is seldom the first."""
    places = [at for at, letter in enumerate(name[:EARLY]) if letter in NEIGHBOURS]
    if len(places) < 3:
        return None
    [at] = rng.choices(places, [1 if at else 0.2 for at in places])
    [edit] = rng.choices(list(EDITS), list(EDITS.values()))
    other = rng.choice(NEIGHBOURS[name[at]])
    if edit == "swapped":
        return name[:at] + name[at : at + 2][::-1] + name[at + 2 :]
    replacement = {"wrong": other, "extra": name[at] + other, "missing": ""}[edit]
    return name[:at] + replacement + name[at + 1 :]


def by_sound(name: str, rng: random.Random) -> str | None:
    """As in "nite" for "night", or "rihana" for "rihanna"."""
    changes = [
        (match, replacement)
        for pattern, replacement in _SOUNDS
        for match in re.finditer(pattern, name)
        if match.start() < EARLY
    ]
    if not changes:
        return None
    match, replacement = rng.choice(changes)
    return name[: match.start()] + match.expand(replacement) + name[match.end() :]


def other_number(name: str) -> str | None:
    """The first number below 100, in words if it is in digits and in digits if it is not."""
    match = _NUMBER.search(name)
    if match is None:
        return None
    other = _DIGITS.get(match[0]) or _NUMBER_NAMES[int(match[0])]
    return name[: match.start()] + other + name[match.end() :]


def abbreviated(name: str) -> str | None:
    """Words in their short forms, and short forms spelled out: "you are" for "u r"."""
    other = " ".join(_OTHER_FORMS.get(word, word) for word in name.split())
    return other if other != name else None


def romanized(name: str) -> str | None:
    return None if name.isascii() else " ".join(re.findall(r"\w+", anyascii(name).lower()))


def respaced(name: str, rng: random.Random) -> str | None:
    """The first two words joined, or the first one split."""
    first, _, rest = name.partition(" ")
    if rest and (len(first) < 6 or rng.random() < 0.7):
        return first + rest
    if len(first) < 6:
        return None
    at = rng.randint(3, min(len(first) - 3, 5))
    return f"{name[:at]} {name[at:]}"
