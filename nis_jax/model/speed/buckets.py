"""Length buckets inside one compiled shape.

A batch's sequences are sorted by length and dealt into buckets of fixed size, so little work goes
to padding. The sizes come from the data. The longest sequences, as many as it takes for the rest
to fit, overflow into a loop that reads a few at a time at full width. None is ever cut short.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int

from nis_jax.features.inputs import Inputs
from nis_jax.model.config import Bucket, ModelConfig
from nis_jax.model.matching import Overlap
from nis_jax.model.tokens import Sequences, Tokens, lay_out

Encode = Callable[[Any, Sequence[Tokens]], Float[Array, "sequences width"]]
"""From weights and buckets to each sequence's state."""

BUCKETS, BUCKETS_IF_DEEP = 4, 6  # Each is another copy of the encoder to compile.
HEADROOMS = (0.0, 0.5, 1.0, 2.0)  # In standard deviations.
OVERFLOW_COST = 1.6  # Its gradient computes it a second time, and the loop has costs of its own.


def fit_buckets(
    lengths: Int[np.ndarray, "sample sequences"], lists: int, config: ModelConfig
) -> tuple[Bucket, ...]:
    """Buckets with few tokens, overflow included, for `lists` lists like the sample's."""
    widths, at_once = np.arange(config.longest, -1, -4), _at_once(lists * lengths.shape[1])
    longer = (lengths[..., None] > widths).sum(axis=1)
    usual = lists * longer.mean(axis=0)
    # How 64 batches stray from that. Sums of 16 lists, scaled up, stand for sums of `lists`.
    drawn = longer[np.random.default_rng(0).integers(0, len(longer), (16, 64))]
    chance = (drawn - longer.mean(axis=0)).sum(axis=0) * (lists / 16) ** 0.5

    def plan(steps: list[int], headroom: float) -> tuple[float, tuple[Bucket, ...]]:
        edges = [*sorted(steps), len(widths) - 1]
        room = np.ceil(usual + headroom * chance.std(axis=0)).clip(1, lists * lengths.shape[1])
        room = np.maximum.accumulate([0, *room[edges[1:]]])
        overflow = ((usual + chance)[:, edges] - room).max(axis=1).clip(0)
        looped = np.ceil(overflow / at_once).mean() * at_once * config.longest
        pairs = zip(np.diff(room).astype(int).tolist(), widths[edges].tolist(), strict=False)
        buckets = tuple(Bucket(*pair) for pair in pairs if pair[0])
        return sum(size * width for size, width in buckets) + OVERFLOW_COST * looped, buckets

    def search(headroom: float) -> tuple[float, tuple[Bucket, ...]]:
        """Adds the best width to the others, and once there are enough, chooses each again."""
        most, steps = BUCKETS_IF_DEEP if config.layers > 1 else BUCKETS, list[int]()
        for _ in range(3 * most):
            options = ([*steps[1 - most :], step] for step in range(len(widths) - 1))
            steps = min(options, key=lambda option: plan(option, headroom))
        return plan(steps, headroom)

    return min(map(search, HEADROOMS))[1]


def with_buckets(config: ModelConfig, sample: Inputs, lists: int) -> ModelConfig:
    """The config for batches of `lists` lists like the sample's."""
    lengths = jax.jit(lambda inputs: lay_out(inputs, config).lengths)(sample)
    return replace(config, buckets=fit_buckets(np.asarray(lengths), lists, config))


def encode_in_buckets(
    encode: Encode,
    weights: Any,
    sequences: Sequences,
    marks: Overlap | None,
    buckets: tuple[Bucket, ...],
) -> Float[Array, "sequences width"]:
    lengths, ends = sequences.lengths.ravel(), np.cumsum([bucket.sequences for bucket in buckets])
    count, at_once = len(lengths), _at_once(len(lengths))
    longer = (lengths[:, None] > np.array([*(bucket.width for bucket in buckets), 0])).sum(axis=0)
    rounds = -(-(longer - np.array([0, *ends])).max() // at_once)
    # Places past the last sequence are read as something, and their states are dropped.
    order = jnp.concatenate([jnp.argsort(-lengths), count + jnp.arange(at_once + ends[-1])])
    dealt = lax.dynamic_slice_in_dim(order, rounds * at_once, ends[-1])
    parts = zip(jnp.split(dealt, ends[:-1]), buckets, strict=True)
    states = encode(weights, [sequences.tokens(part, each.width, marks) for part, each in parts])
    blank = jnp.zeros((count, states.shape[1]))
    in_place = blank.at[dealt].set(states, mode="drop", unique_indices=True)
    return _add_overflow(encode, weights, in_place, _Overflow(sequences, marks, order, rounds))


def _at_once(sequences: int) -> int:
    return max(sequences // 256, 2)


class _Overflow(NamedTuple):
    sequences: Sequences
    marks: Overlap | None
    order: Int[Array, " places"]
    rounds: Int[Array, ""]

    def round(self, index: Array) -> tuple[Int[Array, " chosen"], list[Tokens]]:
        size = _at_once(self.sequences.lengths.size)
        chosen = lax.dynamic_slice_in_dim(self.order, index * size, size)
        return chosen, [self.sequences.tokens(chosen, self.sequences.longest, self.marks)]


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _add_overflow(encode: Encode, weights: Any, states: Array, overflow: _Overflow) -> Array:
    """JAX cannot differentiate a loop of unknown length, so the gradient is a loop of its own."""

    def add(index: Array, states: Array) -> Array:
        chosen, tokens = overflow.round(index)
        return states.at[chosen].add(encode(weights, tokens), mode="drop")

    total: Array = lax.fori_loop(0, overflow.rounds, add, states)
    return total


def _overflow_gradient(encode: Encode, saved: tuple[Any, _Overflow], by_state: Array) -> Any:
    weights, overflow = saved

    def add(index: Array, total: Any) -> Any:
        chosen, tokens = overflow.round(index)
        _, pull_back = jax.vjp(lambda weights: encode(weights, tokens), weights)
        [gradient] = pull_back(by_state.at[chosen].get(mode="fill", fill_value=0))
        return jax.tree.map(jnp.add, total, gradient)

    zero = jax.tree.map(jnp.zeros_like, weights)
    return lax.fori_loop(0, overflow.rounds, add, zero), by_state, None


_add_overflow.defvjp(
    lambda encode, weights, states, overflow: (
        _add_overflow(encode, weights, states, overflow),
        (weights, overflow),
    ),
    _overflow_gradient,
)
