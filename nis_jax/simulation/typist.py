"""One person looking for one item: what they type, when they click, and what they do next."""

import random
from collections.abc import Callable, Iterator
from typing import NamedTuple

from nis_jax.core import text
from nis_jax.core.catalog import INTENT_OF_TYPE, PODCAST, Item

LONGEST_QUERY = 30
LATER_WORD, CREATOR_FIRST = 0.22, 0.2
SLIPS = {"wrong": 45, "extra": 31, "missing": 24}  # The Twitter Typo Corpus's shares.
NOTICES_SLIP = 0.6
PODCAST_SLIPS = 1.35

# The chance of clicking the wanted item at rank 1, and how it falls with rank. People keep typing
# rather than scroll; only when they have typed it all do they read down the list.
CLICKS_TOP, PODCAST_CLICKS_TOP, RANK_DECAY = 0.42, 0.38, 2.8
READS_ON = 0.9
MISCLICK = 0.002

# Each action's rate after a music click (ours), and the paper's difference for podcasts.
ACTIONS = {
    "stream": (0.60, 0.0313),
    "add_to_collection": (0.07, 0.2957),
    "add_to_playlist": (0.12, -0.5912),
    "follow_artist": (0.04, -0.9237),
    "follow_playlist": (0.02, -0.3988),
    "download": (0.015, 5.9302),
    "share": (0.02, 0.4444),
}

_KEYS = {
    key: (row, column + row / 2)
    for row, keys in enumerate(("qwertyuiop", "asdfghjkl", "zxcvbnm"))
    for column, key in enumerate(keys)
}
_NEIGHBOURS = {
    key: [k for k, (r, c) in _KEYS.items() if k != key and abs(r - row) <= 1 and abs(c - at) <= 1]
    for key, (row, at) in _KEYS.items()
}


class Keystroke(NamedTuple):
    prefix: str
    shown: tuple[int, ...]
    clicked: int | None = None
    """An index into `shown`."""
    action: str | None = None


def look_for(
    wanted: int,
    item: Item,
    search: Callable[[str], tuple[int, ...]],
    typo_rate: float,
    rng: random.Random,
) -> list[Keystroke]:
    """Keystrokes until a click, or until the person gives up."""
    is_podcast = INTENT_OF_TYPE.get(item.type) == PODCAST
    clicks_top = PODCAST_CLICKS_TOP if is_podcast else CLICKS_TOP
    keystrokes: list[Keystroke] = []

    def click(position: int, action: str | None) -> list[Keystroke]:
        return [*keystrokes[:-1], keystrokes[-1]._replace(clicked=position, action=action)]

    for prefix in keystrokes_for(item, typo_rate, rng):
        shown = search(prefix)
        keystrokes.append(Keystroke(prefix, shown))
        if wanted in shown and rng.random() < clicks_top * (1 + shown.index(wanted)) ** -RANK_DECAY:
            return click(shown.index(wanted), _action(is_podcast, rng))
        if shown and rng.random() < MISCLICK:
            return click(min(int(rng.expovariate(1.0)), len(shown) - 1), None)
    shown = keystrokes[-1].shown if keystrokes else ()
    if wanted in shown and rng.random() < READS_ON ** shown.index(wanted):
        return click(shown.index(wanted), _action(is_podcast, rng))
    return keystrokes


def keystrokes_for(item: Item, typo_rate: float, rng: random.Random) -> Iterator[str]:
    typo_rate *= PODCAST_SLIPS if INTENT_OF_TYPE.get(item.type) == PODCAST else 1
    return typing(_query(item, rng), typo_rate, rng)


def typing(query: str, typo_rate: float, rng: random.Random) -> Iterator[str]:
    """The text in the box after each key, backspaces included."""
    box, done = "", 0
    before_slip: tuple[str, int] | None = None
    while done < len(query):
        keys, step = query[done], 1
        if before_slip is None and keys in _NEIGHBOURS and rng.random() < typo_rate:
            before_slip, other = (box, done), rng.choice(_NEIGHBOURS[keys])
            [slip] = rng.choices(list(SLIPS), list(SLIPS.values()))
            keys, step = {
                "wrong": (other, 1),
                "extra": (other, 0),
                "missing": (query[done + 1 : done + 2], 2),
            }[slip]
        box, done = box + keys, done + step
        if keys:
            yield box
        if before_slip is not None and rng.random() < NOTICES_SLIP:
            while len(box) > len(before_slip[0]):
                box = box[:-1]
                yield box
            done, before_slip = before_slip[1], None


def _query(item: Item, rng: random.Random) -> str:
    title, draw = text.fold(item.title).split(), rng.random()
    later = [i for i, word in enumerate(title) if i and len(word) > 3 and word[0].isalnum()]
    if draw < LATER_WORD and later:
        title = title[rng.choice(later) :]
    elif draw > 1 - CREATOR_FIRST:
        title = text.fold(item.creator).split() + title
    # People leave out punctuation, unless the name is nothing else.
    plain = "".join(c if c.isalnum() else " " for c in " ".join(title)).split()
    return " ".join(plain or title)[:LONGEST_QUERY].rstrip()


def _action(is_podcast: bool, rng: random.Random) -> str | None:
    rates = [rate * (1 + change * is_podcast) for rate, change in ACTIONS.values()]
    return rng.choices([*ACTIONS, None], [*rates, 1 - sum(rates)])[0]
