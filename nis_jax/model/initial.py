"""Weights to start from that are better than random ones."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from nis_jax.features.inputs import SHARED_ROW
from nis_jax.features.vocabulary import ItemTable
from nis_jax.model.encoder import position_encoding

SAME_CHARACTER, SAME_POSITION, OTHER_TEXT = 9.0, 9.0, 2.25
"""What each adds to an attention logit. Every second head ignores positions."""
SEGMENT_SIZE = 2.0
USUAL_POSITIONS = 32


def starting_from_clicks(
    table: ItemTable, clicks: Int[np.ndarray, " items"], width: int
) -> Float[np.ndarray, "rows width"]:
    """An item table that adds log(1 + clicks) to the logit, as the odds grow with demand."""
    by_row = np.bincount(table.rows, clicks, table.vocabulary.item_rows)
    by_row[SHARED_ROW] = 0
    return np.repeat(np.log1p(by_row, dtype=np.float32)[:, None] / width, width, axis=1)


def matching_characters(key: Array, encoder: dict[str, Any]) -> dict[str, Any]:
    """A first layer that already finds equal characters, which a random one is slow to discover.

    Its keys equal its queries, so like attends to like: a form of mimetic initialization (Trockman
    and Kolter, ICML 2023). Positions get the first dimensions, where their waves are fast, and
    characters the rest. One tells the prefix from the item, and there key and query are opposite.
    """
    width, heads, head_width = encoder["layer_0"]["query"].shape
    positions, characters, side = slice(width // 2 - 2), slice(width // 2 - 2, -2), width - 2
    of_characters, of_heads = jax.random.split(key)

    table = encoder["embedding"]["character"]
    codes = jax.random.normal(of_characters, table[:, characters].shape)
    codes *= (width / 2) ** 0.5 / jnp.linalg.norm(codes, axis=1, keepdims=True)
    segment = np.zeros(encoder["embedding"]["segment"].shape, np.float32)
    segment[:, side] = [SEGMENT_SIZE, -SEGMENT_SIZE, -SEGMENT_SIZE]
    slow = slice(characters.start, None)  # These waves hardly move, so their mean is taken out.
    segment[:, slow] -= position_encoding(width)[:USUAL_POSITIONS, slow].mean(axis=0)

    query = jnp.zeros((width, heads, head_width))
    for head, (one, other) in enumerate(jax.random.split(of_heads, (heads, 2))):
        by_character = _projection(one, width // 2, head_width, SAME_CHARACTER / (width / 2))
        query = query.at[characters, head, :-1].set(by_character)
        if head % 2 == 0:
            fast = positions.stop
            by_position = _projection(other, fast, head_width, SAME_POSITION / (fast / 2))
            query = query.at[positions, head, :-1].set(by_position)
    across = (OTHER_TEXT * head_width**0.5) ** 0.5 / SEGMENT_SIZE

    embedding = {
        "character": jnp.zeros_like(table).at[:, characters].set(codes),
        "segment": segment,
    }
    attention = {
        "query": query.at[side, :, -1].set(across),
        "key": query.at[side, :, -1].set(-across),
    }
    return encoder | {
        "embedding": encoder["embedding"] | embedding,
        "layer_0": encoder["layer_0"] | attention,
    }


def _projection(key: Array, size: int, head_width: int, gain: float) -> Float[Array, "size kept"]:
    """As query and key, it makes a logit of about `gain` times two vectors' product."""
    kept = head_width - 1
    lost = max(size / kept, 1)
    return jax.nn.initializers.orthogonal((gain * lost * head_width**0.5) ** 0.5)(key, (size, kept))
