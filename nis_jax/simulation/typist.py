"""One person looking for one item: what they type, when they click, and what they do next."""

import random
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from nis_jax.core.catalog import INTENT_OF_TYPE, PODCAST, Item
from nis_jax.simulation.misspelling import NEIGHBOURS
from nis_jax.simulation.queries import query_for

SLIPS = {"wrong": 45, "extra": 31, "missing": 24}  # The Twitter Typo Corpus's shares.
NOTICES_SLIP = 0.6
PODCAST_SLIPS = 1.35

# The chance of clicking the wanted item at rank 1, and how it falls with rank. People keep typing
# rather than scroll; only when they have typed it all do they read down the list.
CLICKS_TOP, PODCAST_CLICKS_TOP, RANK_DECAY = 0.6, 0.75, 3.3
READS_ON = 0.72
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
    fields: Mapping[str, str | None] | None = None,
) -> list[Keystroke]:
    """Keystrokes until a click, or until the person gives up."""
    is_podcast = INTENT_OF_TYPE.get(item.type) == PODCAST
    clicks_top = PODCAST_CLICKS_TOP if is_podcast else CLICKS_TOP
    keystrokes: list[Keystroke] = []

    def click(position: int, action: str | None) -> list[Keystroke]:
        return [*keystrokes[:-1], keystrokes[-1]._replace(clicked=position, action=action)]

    query = query_for(item, rng, fields)
    for prefix in typing(query.text, _slip_rate(item, typo_rate), rng):
        shown = search(prefix)
        keystrokes.append(Keystroke(prefix, shown))
        if len(prefix) < query.shortest:
            continue
        if wanted in shown and rng.random() < clicks_top * (1 + shown.index(wanted)) ** -RANK_DECAY:
            return click(shown.index(wanted), _action(is_podcast, rng))
        if shown and rng.random() < MISCLICK:
            return click(min(int(rng.expovariate(1.0)), len(shown) - 1), None)
    shown = keystrokes[-1].shown if keystrokes else ()
    if wanted in shown and rng.random() < READS_ON ** shown.index(wanted):
        return click(shown.index(wanted), _action(is_podcast, rng))
    return keystrokes


def typing(query: str, typo_rate: float, rng: random.Random) -> Iterator[str]:
    """The text in the box after each key, backspaces included. Every slip is corrected."""
    box, done = "", 0
    before_slip: tuple[str, int] | None = None
    while done < len(query):
        keys, step = query[done], 1
        if before_slip is None and keys in NEIGHBOURS and rng.random() < typo_rate:
            before_slip, other = (box, done), rng.choice(NEIGHBOURS[keys])
            [slip] = rng.choices(list(SLIPS), list(SLIPS.values()))
            keys, step = {
                "wrong": (other, 1),
                "extra": (other, 0),
                "missing": (query[done + 1 : done + 2], 2),
            }[slip]
        box, done = box + keys, done + step
        if keys:
            yield box
        if before_slip is not None and (done >= len(query) or rng.random() < NOTICES_SLIP):
            while len(box) > len(before_slip[0]):
                box = box[:-1]
                yield box
            done, before_slip = before_slip[1], None


def _slip_rate(item: Item, typo_rate: float) -> float:
    return typo_rate * (PODCAST_SLIPS if INTENT_OF_TYPE.get(item.type) == PODCAST else 1)


def _action(is_podcast: bool, rng: random.Random) -> str | None:
    rates = [rate * (1 + change * is_podcast) for rate, change in ACTIONS.values()]
    return rng.choices([*ACTIONS, None], [*rates, 1 - sum(rates)])[0]
