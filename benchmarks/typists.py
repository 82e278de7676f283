"""Fresh simulated typists, who want what people want on the simulated week's last day."""

import itertools
import random
from collections.abc import Callable, Sequence

import numpy as np

from nis_jax.core.catalog import Catalog
from nis_jax.simulation.typist import keystrokes_for
from nis_jax.simulation.world import World, demand

MOST_KEYSTROKES = 16
Typist = tuple[int, list[str]]
"""The wanted item, and the text after each key. Nobody stops early to click."""


def typists(catalog: Catalog, count: int, seed: int) -> list[Typist]:
    rng, world = random.Random(f"typists {seed}"), World()
    wanted = rng.choices(range(len(catalog)), demand(catalog, world)[-1].tolist(), k=count)
    typed = (keystrokes_for(catalog[item], world.typo_rate, rng) for item in wanted)
    return [
        (i, list(itertools.islice(keys, MOST_KEYSTROKES)))
        for i, keys in zip(wanted, typed, strict=True)
    ]


def ranks(people: list[Typist], search: Callable[[str], Sequence[int]]) -> list[np.ndarray]:
    """For each typist, the wanted item's rank after each key: from 1, or infinite."""
    found = {prefix: [] for _, keys in people for prefix in keys}
    found = {prefix: list(search(prefix)) for prefix in found}
    return [
        np.array([found[key].index(item) + 1 if item in found[key] else np.inf for key in keys])
        for item, keys in people
    ]


def mrr(by_typist: list[np.ndarray]) -> float:
    each = np.concatenate(by_typist)
    return float(np.mean((each <= 10) / each))


def summary(by_typist: list[np.ndarray]) -> str:
    until = [np.argmax(each <= 5) + 1 for each in by_typist if (each <= 5).any()]
    return (
        f"MRR@10 {mrr(by_typist):.3f}; in the top 5 after {np.mean(until):.1f} keys; "
        f"never in it {1 - len(until) / len(by_typist):.1%}"
    )
