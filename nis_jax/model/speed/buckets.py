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
WIDTH_STEP = 4
SIMULATED_BATCHES, LISTS_DRAWN = 64, 16


class _Needs(NamedTuple):
    """How many of a batch's sequences are longer than each width, from the widest down to 0."""

    widths: Int[np.ndarray, " widths"]
    usual: Float[np.ndarray, " widths"]
    strays: Float[np.ndarray, "batches widths"]  # How far some batches are from the usual.
    sequences: int  # In a batch.


class _Plan(NamedTuple):
    cost: float  # In tokens for each batch.
    buckets: tuple[Bucket, ...]


def fit_buckets(
    lengths: Int[np.ndarray, "sample sequences"], lists: int, config: ModelConfig
) -> tuple[Bucket, ...]:
    """Buckets with few tokens, overflow included, for `lists` lists like the sample's."""
    needs = _needs(lengths, lists, config.longest)
    most = BUCKETS_IF_DEEP if config.layers > 1 else BUCKETS
    return min(_cheapest_plan(needs, most, headroom) for headroom in HEADROOMS).buckets


def _needs(lengths: Int[np.ndarray, "sample sequences"], lists: int, longest: int) -> _Needs:
    widths = np.arange(longest, -1, -WIDTH_STEP)
    longer_by_list = (lengths[..., None] > widths).sum(axis=1)
    mean = longer_by_list.mean(axis=0)
    # A sum strays by the square root of its terms, so a few lists can stand for a whole batch.
    drawn = np.random.default_rng(0).integers(0, len(lengths), (LISTS_DRAWN, SIMULATED_BATCHES))
    strays = (longer_by_list[drawn] - mean).sum(axis=0) * (lists / LISTS_DRAWN) ** 0.5
    return _Needs(widths, lists * mean, strays, lists * lengths.shape[1])


def _cheapest_plan(needs: _Needs, most: int, headroom: float) -> _Plan:
    """Adds the best width to those chosen. Once there are `most`, it takes the oldest's place."""
    wanted = np.ceil(needs.usual + headroom * needs.strays.std(axis=0)).clip(1, needs.sequences)
    chosen: list[int] = []
    for _ in range(3 * most):  # Each is chosen, and then twice again.
        kept = chosen[1:] if len(chosen) == most else chosen
        options = ([*kept, index] for index in range(len(needs.widths) - 1))
        chosen = min(options, key=lambda option: _plan(needs, wanted, option))
    return _plan(needs, wanted, chosen)


def _plan(needs: _Needs, wanted: Float[np.ndarray, " widths"], chosen: list[int]) -> _Plan:
    """A bucket for each chosen width. `wanted` is the room for sequences longer than each width."""
    edges = [*sorted(chosen), len(needs.widths) - 1]
    # A bucket takes what is too long for the next one, less what the wider ones have room for.
    room_before = np.maximum.accumulate([0, *wanted[edges[1:]]])
    sizes, widths = np.diff(room_before).astype(int).tolist(), needs.widths[edges[:-1]].tolist()
    buckets = tuple(Bucket(size, width) for size, width in zip(sizes, widths, strict=True) if size)
    bucket_tokens = sum(bucket.sequences * bucket.width for bucket in buckets)

    # In each simulated batch, what overflows is the worst shortage at any edge.
    shortage = (needs.usual + needs.strays)[:, edges] - room_before
    at_once = _at_once(needs.sequences)
    rounds = np.ceil(shortage.max(axis=1).clip(0) / at_once)
    overflow_tokens = rounds.mean() * at_once * needs.widths[0]
    return _Plan(bucket_tokens + OVERFLOW_COST * overflow_tokens, buckets)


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
