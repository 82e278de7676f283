"""Lays a prefix and an item out as one sequence: start token, prefix, creator, title."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Int

from nis_jax import text
from nis_jax.features.inputs import NO_ITEM, Inputs, Items
from nis_jax.model.config import ModelConfig
from nis_jax.model.matching import Match, match

SEGMENTS = 3


class Tokens(NamedTuple):
    character: Int[Array, "sequences width"]
    segment: Int[Array, "sequences width"]  # 0 prefix, 1 title, 2 creator.
    position: Int[Array, "sequences width"]  # Counts from 1 in each segment; the start token is 0.
    real: Bool[Array, "sequences width"]
    mark: Int[Array, "sequences width"] | None


class Sequences:
    """For each list, a sequence with no item, for the intent, and then one for each candidate."""

    def __init__(self, inputs: Inputs, config: ModelConfig) -> None:
        item = jnp.pad(inputs.candidates, ((0, 0), (1, 0)), constant_values=NO_ITEM)
        self.shape = item.shape
        self._item, self._items = item.ravel(), Items(*map(jnp.asarray, inputs.items))
        self._prefix = jnp.repeat(inputs.prefix, item.shape[1], axis=0)
        has_item = self._item != NO_ITEM
        self._title_start = self._items.title_start[self._item] * has_item
        self._first = self._title_start * (not config.creator)
        self._end = self._items.length[self._item] * has_item

        is_intent = (jnp.arange(item.size) % item.shape[1] == 0) & config.intent
        lengths = 1 + jnp.count_nonzero(self._prefix, axis=-1) + self._end - self._first
        self.lengths = jnp.where(has_item | is_intent, lengths, 0)
        """0 for a sequence that need not be computed."""

    def match(self) -> Match:
        texts = self._items.text[self._item].T
        place = jnp.arange(len(texts))[:, None]
        read = (place >= self._first) & (place < self._end)
        return match(self._prefix, texts * read, self._title_start)

    def tokens(self, chosen: Int[Array, " sequences"], width: int, marks: Match | None) -> Tokens:
        first, title, end, item = (
            values[chosen, None]
            for values in (self._first, self._title_start, self._end, self._item)
        )
        prefix, slot = self._prefix[chosen], jnp.arange(width)
        offset = first + slot - 1 - jnp.count_nonzero(prefix, axis=-1)[:, None]
        in_text = (offset >= first) & (offset < end)
        in_title = in_text & (offset >= title)
        place = offset.clip(0, self._items.text.shape[1] - 1)

        def joined(start: int, of_prefix: Array, of_text: Array) -> Array:
            opening = jnp.pad(of_prefix, ((0, 0), (1, width)), constant_values=((0, 0), (start, 0)))
            return jnp.where(in_text, of_text, opening[:, :width])

        character = joined(text.START, prefix, self._items.text[item, place]) % text.WORD_START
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


def sequence_lengths(inputs: Inputs, config: ModelConfig) -> Int[Array, "lists 1+candidates"]:
    sequences = Sequences(inputs, config)
    return sequences.lengths.reshape(sequences.shape)
