"""Reads each distinct sequence once, in length buckets, inside one compiled shape.

A batch's distinct sequences are sorted by length and dealt into buckets of fixed size, so little
work goes to padding. The longest, as many as it takes for the rest to fit, overflow into a loop
that reads a few at a time at full width. None is ever cut short.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int

from nis_jax.features.inputs import MAX_SEQUENCE
from nis_jax.model.config import Bucket, ModelConfig
from nis_jax.model.tokens import Sequences, Texts

Read = Callable[[Any, Texts, tuple[Bucket, ...]], Float[Array, "sequences values"]]
"""From weights, and texts that fill those buckets, to what the heads need of each sequence."""


class Distinct(NamedTuple):
    sequence: Int[Array, " sequences"]  # One of each kind, longest first, and then zeros.
    lengths: Int[Array, " sequences"]  # Of those.
    source: Int[Array, " sequences"]  # For every sequence, the place of its kind among them.


def distinct(sequences: Sequences) -> Distinct:
    """Sequences are equal if their items are, and their lists have one prefix and lie together."""
    lists, count = len(sequences.prefix), sequences.lengths.size
    is_new = (sequences.prefix != jnp.roll(sequences.prefix, 1, axis=0)).any(axis=-1)
    prefix_number = jnp.cumsum(is_new.at[0].set(False))[:, None]
    by_length = (MAX_SEQUENCE - sequences.lengths) * lists + prefix_number
    keys = by_length.ravel(), sequences.item.ravel()
    by_length, item, order = lax.sort((*keys, jnp.arange(count)), num_keys=2)

    differs = (by_length != jnp.roll(by_length, 1)) | (item != jnp.roll(item, 1))
    place = jnp.cumsum(differs.at[0].set(True)) - 1
    blank = jnp.zeros(count, int)
    return Distinct(
        sequence=blank.at[place].max(order, indices_are_sorted=True),
        lengths=blank.at[place].max(MAX_SEQUENCE - by_length // lists, indices_are_sorted=True),
        source=blank.at[order].set(place, unique_indices=True),
    )


def overflow_at_once(buckets: tuple[Bucket, ...]) -> int:
    return max(sum(bucket.sequences for bucket in buckets) // 128, 2)


def read_in_buckets(
    read: Read, weights: Any, sequences: Sequences, config: ModelConfig
) -> Float[Array, "sequences values"]:
    kinds, buckets = distinct(sequences), config.buckets
    ends, at_once = np.cumsum([bucket.sequences for bucket in buckets]), overflow_at_once(buckets)
    widths = np.array([*(bucket.width for bucket in buckets), 0])
    longer = (kinds.lengths[:, None] > widths).sum(axis=0)
    rounds = -(-(longer - np.array([0, *ends])).max() // at_once)

    # Places past the last sequence are read as something, and what they give is not used.
    order = jnp.pad(kinds.sequence, (0, at_once + ends[-1]))
    dealt = lax.dynamic_slice_in_dim(order, rounds * at_once, ends[-1])
    values = read(weights, sequences.texts(dealt, config), buckets)
    blank = jnp.zeros((len(order), values.shape[1]))
    values = lax.dynamic_update_slice_in_dim(blank, values, rounds * at_once, axis=0)

    def read_round(weights: Any, overflow: _Overflow, index: Array) -> Array:
        chosen = lax.dynamic_slice_in_dim(overflow.order, index * at_once, at_once)
        texts = overflow.sequences.texts(chosen, config)
        return read(weights, texts, (Bucket(at_once, config.longest),))

    overflow = _Overflow(sequences, order, rounds)
    return _with_overflow(read_round, weights, values, overflow)[kinds.source]


class _Overflow(NamedTuple):
    sequences: Sequences
    order: Int[Array, " places"]
    rounds: Int[Array, ""]


_ReadRound = Callable[[Any, _Overflow, Array], Float[Array, "at_once values"]]


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _with_overflow(read: _ReadRound, weights: Any, values: Array, overflow: _Overflow) -> Array:
    """JAX cannot differentiate a loop of unknown length, so the gradient is a loop of its own."""

    def fill(index: Array, values: Array) -> Array:
        part = read(weights, overflow, index)
        return lax.dynamic_update_slice_in_dim(values, part, index * len(part), axis=0)

    filled: Array = lax.fori_loop(0, overflow.rounds, fill, values)
    return filled


def _overflow_gradient(read: _ReadRound, saved: tuple[Any, _Overflow], by_value: Array) -> Any:
    weights, overflow = saved

    def add(index: Array, total: Any) -> Any:
        part, pull_back = jax.vjp(lambda weights: read(weights, overflow, index), weights)
        [gradient] = pull_back(lax.dynamic_slice_in_dim(by_value, index * len(part), len(part)))
        return jax.tree.map(jnp.add, total, gradient)

    zero = jax.tree.map(jnp.zeros_like, weights)
    return lax.fori_loop(0, overflow.rounds, add, zero), by_value, None


_with_overflow.defvjp(
    lambda read, weights, values, overflow: (
        _with_overflow(read, weights, values, overflow),
        (weights, overflow),
    ),
    _overflow_gradient,
)
