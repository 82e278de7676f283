"""Lays a prefix and an item out as one sequence: start token, prefix, creator, title."""

from typing import NamedTuple

import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Int

from nis_jax.core import text
from nis_jax.core.catalog import NO_ITEM
from nis_jax.features.inputs import Inputs, Items
from nis_jax.model.config import ModelConfig
from nis_jax.model.matching import Overlap, match

SEGMENTS = 3


class Tokens(NamedTuple):
    character: Int[Array, "sequences width"]
    segment: Int[Array, "sequences width"]  # 0 prefix, 1 title, 2 creator.
    position: Int[Array, "sequences width"]  # Counts from 1 in each segment; the start token is 0.
    real: Bool[Array, "sequences width"]
    mark: Int[Array, "sequences width"] | None


@struct.dataclass
class Sequences:
    """For each list, a sequence with no item, for the intent, and then one for each candidate."""

    lengths: Int[Array, "lists 1+candidates"]  # 0 for a sequence that need not be computed.
    prefix: Int[Array, "sequences characters"]
    item: Int[Array, " sequences"]
    first: Int[Array, " sequences"]  # Of the item's text, the model reads from here to `end`.
    title_start: Int[Array, " sequences"]
    end: Int[Array, " sequences"]
    texts: Int[Array, "items text"]
    longest: int = struct.field(pytree_node=False)

    def match(self) -> Overlap:
        texts = self.texts[self.item].T
        place = jnp.arange(len(texts))[:, None]
        read = (place >= self.first) & (place < self.end)
        return match(self.prefix, texts * read, self.title_start)

    def tokens(self, chosen: Int[Array, " sequences"], width: int, marks: Overlap | None) -> Tokens:
        first, title, end, item = (
            values[chosen, None] for values in (self.first, self.title_start, self.end, self.item)
        )
        prefix, slot = self.prefix[chosen], jnp.arange(width)
        offset = first + slot - 1 - jnp.count_nonzero(prefix, axis=-1)[:, None]
        in_text = (offset >= first) & (offset < end)
        in_title = in_text & (offset >= title)
        place = offset.clip(0, self.texts.shape[1] - 1)

        def joined(start: int, of_prefix: Array, of_text: Array) -> Array:
            opening = jnp.pad(of_prefix, ((0, 0), (1, width)), constant_values=((0, 0), (start, 0)))
            return jnp.where(in_text, of_text, opening[:, :width])

        character = joined(text.START, prefix, self.texts[item, place]) % text.WORD_START
        mark = None
        if marks is not None:
            mark = joined(0, marks.prefix_marks[chosen], marks.text_marks[place, chosen[:, None]])
        return Tokens(
            character=jnp.where(character < text.CHARACTER_ROWS, character, text.RARE),
            segment=jnp.where(in_text, 2 - in_title, 0),
            position=jnp.where(in_text, 1 + offset - in_title * title, slot),
            real=offset < end,
            mark=mark,
        )


def lay_out(inputs: Inputs, config: ModelConfig) -> Sequences:
    grid = jnp.pad(inputs.candidates, ((0, 0), (1, 0)), constant_values=NO_ITEM)
    item, items = grid.ravel(), Items(*map(jnp.asarray, inputs.items))
    prefix, has_item = jnp.repeat(inputs.prefix, grid.shape[1], axis=0), item != NO_ITEM
    title_start, end = items.title_start[item] * has_item, items.length[item] * has_item
    first = title_start * (not config.creator)
    is_intent = (jnp.arange(item.size) % grid.shape[1] == 0) & config.intent
    lengths = (1 + jnp.count_nonzero(prefix, axis=-1) + end - first) * (has_item | is_intent)
    return Sequences(
        lengths.reshape(grid.shape),
        prefix,
        item,
        first,
        title_start,
        end,
        items.text,
        config.longest,
    )
