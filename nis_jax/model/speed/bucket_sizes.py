"""Fits the sizes and widths of the length buckets to a sample of the data."""

import functools
from dataclasses import replace
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float, Int

from nis_jax.core import bundles
from nis_jax.features.inputs import Inputs
from nis_jax.model.config import Bucket, ModelConfig
from nis_jax.model.speed.buckets import distinct, overflow_at_once
from nis_jax.model.tokens import lay_out

BUCKETS, BUCKETS_IF_DEEP = 4, 6  # Each is another copy of the encoder to compile.
HEADROOMS = (0.0, 0.5, 1.0, 2.0)  # In standard deviations.
OVERFLOW_COST = 1.6  # Its gradient computes it a second time, and the loop has costs of its own.
WIDTH_STEP = 4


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
    lengths: Int[np.ndarray, "runs sequences"], runs: float, config: ModelConfig
) -> tuple[Bucket, ...]:
    """Buckets with few tokens, overflow included, for a batch of that many runs of lists."""
    needs = _needs(lengths, runs, config.longest)
    most = BUCKETS_IF_DEEP if config.layers > 1 else BUCKETS
    return min(_cheapest_plan(needs, most, headroom) for headroom in HEADROOMS).buckets


def _needs(lengths: Int[np.ndarray, "runs sequences"], runs: float, longest: int) -> _Needs:
    widths = np.arange(longest, -1, -WIDTH_STEP)
    longer_by_run = (lengths[..., None] > widths).sum(axis=1)
    mean = longer_by_run.mean(axis=0)
    strays = (longer_by_run - mean) * runs**0.5  # A sum strays by the square root of its terms.
    return _Needs(widths, runs * mean, strays, round(runs * lengths.shape[1]))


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

    # In each batch, what overflows is the worst shortage at any edge.
    shortage = (needs.usual + needs.strays)[:, edges] - room_before
    at_once = overflow_at_once(buckets)
    rounds = np.ceil(shortage.max(axis=1).clip(0) / at_once)
    overflow_tokens = rounds.mean() * at_once * needs.widths[0]
    return _Plan(bucket_tokens + OVERFLOW_COST * overflow_tokens, buckets)


def with_buckets(config: ModelConfig, sample: Inputs, lists: int) -> ModelConfig:
    """The config for `lists` lists at once, that follow each other as the sample's do."""
    if config.encoder == "none":
        return config
    run = min(lists, bundles.RUN, len(sample.prefix))
    lengths = _distinct_lengths(config, sample, run)
    return replace(config, buckets=fit_buckets(lengths, lists / run, config))


def tokens_per_list(config: ModelConfig, sample: Inputs) -> float:
    run = min(bundles.RUN, len(sample.prefix))
    return float(_distinct_lengths(config, sample, run).sum(axis=1).mean() / run)


def _distinct_lengths(config: ModelConfig, sample: Inputs, run: int) -> Int[np.ndarray, "runs n"]:
    """For each run of that many lists."""
    runs = len(sample.prefix) // run
    *arrays, items = sample
    in_runs = [array[: runs * run].reshape(runs, run, *array.shape[1:]) for array in arrays]
    return np.asarray(_lengths_in_runs(Inputs._make([*in_runs, items]), config))


@functools.partial(jax.jit, static_argnames="config")
def _lengths_in_runs(inputs: Inputs, config: ModelConfig) -> jax.Array:
    def lengths(run: Inputs) -> jax.Array:
        return distinct(lay_out(run, config)).lengths

    return jax.vmap(lengths, [Inputs._make([0, 0, 0, 0, 0, None])])(inputs)
