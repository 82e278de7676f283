"""The encoder of the LSTM-Char baseline."""

from collections.abc import Sequence
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from nis_jax.model.config import ModelConfig
from nis_jax.model.encoder import Embedding
from nis_jax.model.tokens import Tokens


class RecurrentEncoder(nn.Module):
    """Reads the same tokens as the transformer, and gives the maximum of its states over time."""

    config: ModelConfig

    @nn.compact
    def __call__(self, buckets: Sequence[Tokens]) -> Float[Array, "all_sequences width"]:
        config = self.config
        embed = Embedding(config, name="embedding")
        layers = [
            nn.RNN(nn.OptimizedLSTMCell(config.width, dtype=config.dtype, name=f"layer_{index}"))
            for index in range(config.layers)
        ]
        pooled = []
        for tokens in buckets:
            x: Any = embed(tokens)
            for layer in layers:
                x = layer(x)
            pooled.append(jnp.where(tokens.real[..., None], x, -1).max(axis=1))
        return nn.LayerNorm(name="norm")(jnp.concatenate(pooled).astype(jnp.float32))
