"""The character transformer. It reads several length buckets with one set of weights."""

import functools
from collections.abc import Sequence

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from nis_jax.core import text
from nis_jax.features.inputs import MAX_SEQUENCE
from nis_jax.model.config import ModelConfig
from nis_jax.model.matching import MARKS
from nis_jax.model.speed.products import attend, matmul, mixtures, products, softmax
from nis_jax.model.tokens import SEGMENTS, Tokens


def position_encoding(width: int) -> Float[np.ndarray, "positions width"]:
    """PE[pos, 2i] = sin(pos / 10000^(2i/d)) and PE[pos, 2i+1] = cos(pos / 10000^(2i/d))."""
    angle = np.arange(MAX_SEQUENCE)[:, None] / 10000 ** (np.arange(0, width, 2) / width)
    return np.stack([np.sin(angle), np.cos(angle)], axis=-1).reshape(-1, width).astype(np.float32)


class Embedding(nn.Module):
    """Character + segment + position, and the match mark where there is one."""

    config: ModelConfig

    @nn.compact
    def __call__(self, tokens: Tokens) -> Float[Array, "sequences tokens width"]:
        def table(name: str, rows: int, scale: float) -> Array:
            return self.param(name, nn.initializers.normal(scale), (rows, self.config.width))

        role, roles = tokens.segment, table("segment", SEGMENTS, 0.5)
        if tokens.mark is not None:
            # One look-up in the table of sums costs half of two look-ups.
            role = role * MARKS + tokens.mark
            roles = (roles[:, None] + table("mark", MARKS, 1.0)).reshape(SEGMENTS * MARKS, -1)
        return (
            self._look_up(table("character", text.CHARACTER_ROWS, 0.5), tokens.character)
            + self._look_up(roles, role)
            + self._look_up(jnp.asarray(position_encoding(self.config.width)), tokens.position)
        )

    def _look_up(self, table: Array, ids: Int[Array, "*shape"]) -> Float[Array, "*shape width"]:
        if self.config.dtype == "float32":
            return table.at[ids].get(mode="promise_in_bounds", wrap_negative_indices=False)
        # A gather's gradient is a scatter: contended on an accelerator, and it would add up
        # thousands of terms in bfloat16. A product accumulates in float32.
        dtype = self.config.dtype
        return jax.nn.one_hot(ids, len(table), dtype=dtype) @ table.astype(dtype)


class Layer(nn.Module):
    """A transformer layer: x = norm(x + attention(x)), then x = norm(x + mlp(x))."""

    config: ModelConfig

    def setup(self) -> None:
        config = self.config
        shape = (config.width, config.heads, config.width // config.heads)
        init = nn.initializers.normal(config.width**-0.5)
        self.query, self.key, self.value = (
            (self.param(name, init, shape) * scale).astype(config.dtype)
            for name, scale in (("query", shape[-1] ** -0.5), ("key", 1), ("value", 1))
        )
        dense = functools.partial(
            nn.Dense, dtype=config.dtype, dot_general=lambda x, kernel, *_, **__: matmul(x, kernel)
        )
        self.attention_norm = nn.LayerNorm(dtype=config.dtype)
        self.output = dense(config.width)
        self.mlp_norm = nn.LayerNorm(dtype=config.dtype)
        self.mlp_in = dense(config.mlp_width)
        self.mlp_out = dense(config.width)

    def __call__(
        self, x: Float[Array, "sequences tokens width"], real: Bool[Array, "sequences tokens"]
    ) -> Float[Array, "sequences tokens width"]:
        # Matrix products over flat tokens: XLA's CPU kernels for other layouts are far slower.
        flat, (width, *heads) = x.reshape(-1, x.shape[-1]), self.query.shape
        joined = jnp.stack([self.query, self.key, self.value], axis=1).reshape(width, -1)
        query, key, value = (
            matmul(flat, joined).reshape(*real.shape, 3, *heads).transpose(2, 0, 3, 1, 4)
        )
        attended = attend(query, key, value, real)
        return self._finish(flat, attended.swapaxes(1, 2)).reshape(x.shape)

    def first_tokens(
        self,
        buckets: Sequence[Float[Array, "sequences tokens width"]],
        reals: Sequence[Bool[Array, "sequences tokens"]],
    ) -> Float[Array, "all_sequences width"]:
        """`self(x, real)[:, 0]` for every bucket, with no projection of the other tokens.

        q·(xK) = (Kq)·x and Σ p(xV) = (Σ px)V, so K and V are applied once per sequence.
        """
        pooled = []
        for x, real in zip(buckets, reals, strict=True):
            query = jnp.einsum("sd,dhe->she", x[:, 0], self.query)
            probe = jnp.einsum("she,dhe->shd", query, self.key)
            weights = softmax(products(probe, x), real[:, None])
            pooled.append(mixtures(weights, x))
        attended = jnp.einsum("shd,dhe->she", jnp.concatenate(pooled), self.value)
        return self._finish(jnp.concatenate([x[:, 0] for x in buckets]), attended)

    def _finish(self, x: Array, attended: Array) -> Array:
        x = self.attention_norm(x + self.output(attended.reshape(x.shape)))
        return self.mlp_norm(x + self.mlp_out(nn.relu(self.mlp_in(x))))


class Encoder(nn.Module):
    """The final state of each sequence's start token."""

    config: ModelConfig

    @nn.compact
    def __call__(self, buckets: Sequence[Tokens]) -> Float[Array, "all_sequences width"]:
        embed = Embedding(self.config, name="embedding")
        *layers, last = (Layer(self.config, name=f"layer_{i}") for i in range(self.config.layers))
        states, reals = [embed(tokens) for tokens in buckets], [tokens.real for tokens in buckets]
        for layer in layers:
            states = [layer(x, real) for x, real in zip(states, reals, strict=True)]
        return last.first_tokens(states, reals).astype(jnp.float32)
