"""What a listener types to find an item. It shares no code with the matching that it tests."""

import random
import re
import unicodedata
from collections.abc import Callable, Mapping
from os.path import commonprefix
from typing import NamedTuple

import regex

from nis_jax.core.catalog import INTENT_OF_TYPE, PODCAST, Item, usual_type
from nis_jax.simulation import misspelling
from nis_jax.simulation.fields import values

LONGEST_QUERY = 30
SKIPS_THE = 0.5
TYPES_ACCENTS = 0.3
CREATOR_FIRST, SAYS_BY = 0.4, 0.25

KINDS = {
    "typo": 0.091,
    "later words": 0.072,
    "creator and title": 0.061,
    "creator alone": 0.067,
    "spacing": 0.011,
    "initials": 0.003,
    "partly in the name": 0.046,
    "genre or mood": 0.17,
}
"""Each kind's chance, for an item that allows it. Every other query is of the kind "start"."""

# The length at a click is log-normal, unless the query ends sooner or needs more.
LENGTH_MU, LENGTH_SIGMA = 1.98, 0.57

_WORDS_FOR_TYPE = {
    "artist": ("music", "songs", "band"),
    "album": ("album",),
    "playlist": ("playlist", "mix", "songs"),
    "show": ("podcast", "podcast", "show"),
    "episode": ("podcast", "episode"),
}
_WORDS_FOR_TRACK = ("song", "song", "lyrics", "original")
_COMMON_WORDS = ("the", "a", "my", "your", "me", "you", "in", "on", "of", "it", "this", "all")
_MOODS = ("chill", "happy", "sad", "party", "workout", "sleep", "study", "focus", "summer")
_FEATURING = re.compile(r"(?:\bfeat\.?|\bft\.|\(with) ([^()\[\]]+)", re.IGNORECASE)
_VERSION = re.compile(r" [(\[].*| - .*")


class Query(NamedTuple):
    text: str
    kind: str
    """One of `KINDS`, or "start"."""
    shortest: int = 1
    """How many characters show its kind. People type that many before they look at the results."""


class _Names(NamedTuple):
    """An item's texts, as people type them."""

    type: str
    title: str
    creator: str
    aliases: list[str]
    featured: list[str]
    genres: list[str]
    others: list[str]


_Attempt = tuple[str, int] | None
"""A query's text and its `shortest`, if the item allows that kind of query."""


def query_for(
    item: Item,
    rng: random.Random,
    fields: Mapping[str, str | None] | None = None,
    kind: str | None = None,
) -> Query:
    """All that a person would type if the item never came up.

    `fields` are the item's values of `featured`, `genres` and `album`, if it has any. `kind` asks
    for one kind of query, and gives "start" if the item does not allow it.
    """
    names = _names(item, fields or {}, rng)
    if kind is None:
        [kind] = rng.choices([*KINDS, "start"], [*KINDS.values(), 1 - sum(KINDS.values())])
    attempt = None if kind == "start" else _WRITERS[kind](names, rng)
    if attempt is None or not attempt[0].strip():
        kind, attempt = "start", (_without_the(names.title, rng), 1)
    text = attempt[0][: max(LONGEST_QUERY, attempt[1])].strip()
    return Query(text, kind, min(attempt[1], len(text)))


def at_click(query: Query, rng: random.Random) -> str:
    """As much of it as real listeners have typed when they click."""
    length = round(rng.lognormvariate(LENGTH_MU, LENGTH_SIGMA))
    return query.text[: max(length, query.shortest)].rstrip()


def as_typed(name: str, accents: bool = False) -> str:
    """Lower case, and without punctuation unless the name is nothing else."""
    name = unicodedata.normalize("NFC", name).lower()
    if not accents and not name.isascii():
        apart = unicodedata.normalize("NFD", name)
        name = unicodedata.normalize("NFC", regex.sub(r"(?<=\p{Latin})\p{Mn}+", "", apart))
    words = regex.findall(r"[\p{L}\p{M}\p{N}]+", re.sub("['’]", "", name))
    return " ".join(words or name.split())


def _names(item: Item, fields: Mapping[str, str | None], rng: random.Random) -> _Names:
    accents = rng.random() < TYPES_ACCENTS
    title = item.title
    if INTENT_OF_TYPE.get(item.type) != PODCAST:
        title = _VERSION.sub("", title).strip() or title  # Nobody types "- Remastered 2011".
    featured = values(fields.get("featured")) or _FEATURING.findall(item.title)

    def typed(names: list[str]) -> list[str]:
        return [as_typed(name, accents) for name in names]

    return _Names(
        type=usual_type(item.type),
        title=as_typed(title, accents),
        creator=as_typed(item.creator, accents),
        aliases=typed(values(item.aliases)),
        featured=typed(featured),
        genres=typed(values(fields.get("genres"))),
        others=typed(values(fields.get("album"))),
    )


def _without_the(name: str, rng: random.Random) -> str:
    return name.removeprefix("the ") if rng.random() < SKIPS_THE else name


def _departing(text: str | None, name: str) -> _Attempt:
    """A changed name, typed to just past the change."""
    if text is None or name.startswith(text):
        return None
    return text, max(len(commonprefix([text, name])) + 2, 4)


def _joined(first: str, second: str) -> _Attempt:
    """Two parts, typed to a little way into the second."""
    return f"{first} {second}", len(first) + 4


def _first_words(name: str, rng: random.Random) -> str:
    return " ".join(name.split()[: rng.choice((1, 2, 2, 3, 4))])


def _typo(names: _Names, rng: random.Random) -> _Attempt:
    name = _without_the(names.title, rng)
    # Few names allow the last four, and those that do invite them.
    spellings = [
        (misspelling.edited(name, rng), 2),
        (misspelling.by_sound(name, rng), 1),
        (misspelling.other_number(name), 8),
        (misspelling.abbreviated(name), 3),
        (misspelling.romanized(name), 8),
        (rng.choice(names.aliases) if names.aliases else None, 8),
    ]
    attempts = [(_departing(text, name), weight) for text, weight in spellings]
    possible = {attempt: weight for attempt, weight in attempts if attempt}
    return rng.choices(list(possible), list(possible.values()))[0] if possible else None


def _later_words(names: _Names, rng: random.Random) -> _Attempt:
    words = names.title.removeprefix("the ").split()
    starts = [at for at, word in enumerate(words) if at and len(word) > 3]
    return (" ".join(words[rng.choice(starts) :]), 3) if starts else None


def _creator_and_title(names: _Names, rng: random.Random) -> _Attempt:
    if not names.creator:
        return None
    creator, title = _without_the(names.creator, rng), names.title
    if rng.random() < CREATOR_FIRST:
        return _joined(" ".join(creator.split()[:3]), title)
    title = " ".join(title.split()[:4])
    return _joined(f"{title} by" if rng.random() < SAYS_BY else title, creator)


def _creator_alone(names: _Names, rng: random.Random) -> _Attempt:
    if not names.creator or names.type in ("album", "playlist", "show"):
        return None
    return _without_the(names.creator, rng), 3


def _spacing(names: _Names, rng: random.Random) -> _Attempt:
    name = _without_the(names.title, rng)
    return _departing(misspelling.respaced(name, rng), name)


def _initials(names: _Names, rng: random.Random) -> _Attempt:
    words = names.title.split()
    return ("".join(word[0] for word in words), len(words)) if 2 <= len(words) <= 6 else None


def _partly(names: _Names, rng: random.Random) -> _Attempt:
    title = _first_words(names.title, rng)
    extra = rng.choice(_WORDS_FOR_TYPE.get(names.type, _WORDS_FOR_TRACK))
    options = [_joined(title, extra)]
    if not names.title.startswith("the "):
        options.append(_joined("the", names.title))

    words = names.title.split()
    if len(words) > 2:
        at = rng.randrange(1, 3)
        before, wrong = " ".join(words[:at]), rng.choice(_COMMON_WORDS)
        after = " ".join(words[at + rng.randrange(2) :])  # A word too many, or one replaced.
        options += [_departing(f"{before} {wrong} {after}", names.title)] * 2
    if names.featured:
        guest = rng.choice(names.featured)
        options += [(guest, 4), _joined(title, guest)]
        if names.creator:
            options += [_joined(*rng.sample([names.creator, guest], 2))] * 2
    if names.genres or names.others:
        options.append(_joined(title, rng.choice(names.genres + names.others)))
    return rng.choice(options)


def _genre_or_mood(names: _Names, rng: random.Random) -> _Attempt:
    if names.type != "playlist":
        return None
    in_title = [word for word in names.title.split() if word in _MOODS]
    # With no genre or mood to go by, a playlist's longest word is the likeliest to be one.
    word = rng.choice(names.genres + in_title or [max(names.title.split(" "), key=len)])
    return word + rng.choice(("", "", " music", " playlist", " mix")), min(len(word), 4)


_WRITERS: dict[str, Callable[[_Names, random.Random], _Attempt]] = {
    "typo": _typo,
    "later words": _later_words,
    "creator and title": _creator_and_title,
    "creator alone": _creator_alone,
    "spacing": _spacing,
    "initials": _initials,
    "partly in the name": _partly,
    "genre or mood": _genre_or_mood,
}
