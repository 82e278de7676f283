"""Length buckets inside one compiled shape.

A batch's sequences are sorted by length and dealt into buckets of fixed size, widest first, so
little work goes to padding. The sizes come from the data. A batch with unusually many long
sequences is computed in several passes, each over whole lists, so none is ever cut short.
"""

import itertools
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Int

from nis_jax.features.inputs import MAX_SEQUENCE, NO_ITEM, Inputs
from nis_jax.model.config import Bucket, ModelConfig
from nis_jax.model.tokens import sequence_lengths

T = TypeVar("T")

BUCKETS = 4  # Each is another copy of the encoder to compile.
HEADROOM = 2.0  # In standard deviations: a few batches in a hundred take a second pass.


def fit_buckets(lengths: Int[np.ndarray, "sample sequences"], lists: int) -> tuple[Bucket, ...]:
    """The buckets with the fewest tokens that nearly always hold `lists` lists like the sample."""
    per_list = lengths.shape[1]

    def room(longer_than: int) -> int:
        counts = (lengths > longer_than).sum(axis=1)
        usual = lists * counts.mean() + HEADROOM * lists**0.5 * counts.std()
        return int(np.clip(np.ceil(usual), per_list, lists * per_list))  # Any one list must fit.

    widths = range(MAX_SEQUENCE - 8, -1, -8)
    rooms = dict(zip(widths, itertools.accumulate(map(room, widths), max), strict=True))

    def buckets(narrower: tuple[int, ...]) -> tuple[Bucket, ...]:
        sizes = np.diff([0, *(rooms[width] for width in (*narrower, 0))]).tolist()
        pairs = zip(sizes, (MAX_SEQUENCE, *narrower), strict=True)
        return tuple(Bucket(size, width) for size, width in pairs if size > 0)

    choices = map(buckets, itertools.combinations(widths[:-1], BUCKETS - 1))
    return min(choices, key=lambda choice: sum(size * width for size, width in choice))


def with_buckets(config: ModelConfig, sample: Inputs, lists: int) -> ModelConfig:
    """The config for batches of `lists` lists like the sample's, to be run through `in_passes`."""
    lengths = jax.jit(sequence_lengths, static_argnames="config")(sample, config=config)
    return replace(config, buckets=fit_buckets(np.asarray(lengths), lists))


def in_passes(
    add: Callable[[T, Inputs, Bool[Array, " lists"]], T],
    total: T,
    inputs: Inputs,
    config: ModelConfig,
) -> T:
    """Folds `add(total, inputs, chosen)` over groups of lists that fit `config.buckets`.

    Each list is chosen once. The others are blanked in the inputs that `add` gets.
    """
    room = np.cumsum([bucket.sequences for bucket in config.buckets])
    next_width = np.array([bucket.width for bucket in config.buckets[1:]] + [0])
    needs = (sequence_lengths(inputs, config)[..., None] > next_width).sum(axis=1)

    def one_pass(carry: tuple[T, Array]) -> tuple[T, Array]:
        total, waiting = carry
        chosen = waiting & (jnp.cumsum(needs * waiting[:, None], axis=0) <= room).all(axis=1)
        part = inputs._replace(
            prefix=jnp.where(chosen[:, None], inputs.prefix, 0),
            candidates=jnp.where(chosen[:, None], inputs.candidates, NO_ITEM),
        )
        return add(total, part, chosen), waiting & ~chosen

    waiting = (jnp.asarray(inputs.candidates) != NO_ITEM).any(axis=1)
    return lax.while_loop(lambda carry: carry[1].any(), one_pass, (total, waiting))[0]
