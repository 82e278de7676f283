"""Lays a prefix and an item out as one sequence: start token, prefix, title, creator."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Int, UInt32

from nis_jax import text
from nis_jax.features.inputs import MAX_PREFIX, NO_ITEM, Inputs, Items
from nis_jax.model.config import ModelConfig

SEGMENTS = 3
LONGEST_RUN = 7
MARKS = 2 * (LONGEST_RUN + 1)


class Tokens(NamedTuple):
    character: Int[Array, "sequences width"]
    segment: Int[Array, "sequences width"]  # 0 prefix, 1 title, 2 creator.
    position: Int[Array, "sequences width"]  # Counts from 1 in each segment; the start token is 0.
    mark: Int[Array, "sequences width"] | None
    real: Bool[Array, "sequences width"]


def sequence_items(inputs: Inputs) -> Int[Array, "lists 1+candidates"]:
    """The item in each of a list's sequences. The first has none: it is for the intent."""
    return jnp.pad(inputs.candidates, ((0, 0), (1, 0)), constant_values=NO_ITEM)


def sequence_lengths(inputs: Inputs, config: ModelConfig) -> Int[Array, "lists 1+candidates"]:
    """Tokens in each sequence; 0 for one that need not be computed."""
    item = sequence_items(inputs)
    lengths = 1 + jnp.count_nonzero(inputs.prefix, axis=-1)[:, None]
    lengths += _text_lengths(inputs.items, item, config)[1]
    is_intent = (jnp.arange(item.shape[1]) == 0) & config.intent
    return jnp.where((item != NO_ITEM) | is_intent, lengths, 0)


def tokenize(
    prefix: Int[Array, "sequences characters"],
    item: Int[Array, " sequences"],
    items: Items,
    width: int,
    config: ModelConfig,
) -> Tokens:
    slot = jnp.arange(width)
    title_length, text_length = (n[:, None] for n in _text_lengths(items, item, config))
    offset = slot - 1 - jnp.count_nonzero(prefix, axis=-1)[:, None]
    in_text = (offset >= 0) & (offset < text_length)
    in_creator = offset >= title_length

    def from_item(table: Array) -> Array:
        return table.at[item[:, None], offset].get(mode="clip", wrap_negative_indices=False)

    opening = jnp.pad(prefix, ((0, 0), (1, width)), constant_values=((0, 0), (text.START, 0)))
    character = jnp.where(in_text, from_item(jnp.asarray(items.characters)), opening[:, :width])
    mark = None
    if config.match_marks:
        mark = _match_marks(prefix, character, in_text, from_item(jnp.asarray(items.word_start)))
    return Tokens(
        character=jnp.where(character < text.CHARACTER_ROWS, character, text.RARE),
        segment=jnp.where(in_text, 1 + in_creator, 0),
        position=jnp.where(in_text, 1 + offset - in_creator * title_length, slot),
        mark=mark,
        real=offset < text_length,
    )


def _text_lengths(items: Items, item: Array, config: ModelConfig) -> tuple[Array, Array]:
    """Characters in the title, and in all the text that the model reads of the item."""
    title = jnp.asarray(items.title_length)[item] * (item != NO_ITEM)
    creator = jnp.asarray(items.creator_length)[item] * (item != NO_ITEM)
    return title, title + creator * config.creator


def _match_marks(
    prefix: Int[Array, "sequences characters"],
    character: Int[Array, "sequences width"],
    in_text: Bool[Array, "sequences width"],
    word_start: Bool[Array, "sequences width"],
) -> Int[Array, "sequences width"]:
    """For each character, `2 * run + anchored`.

    `run` is the length of the longest run shared by the prefix and the item's text that ends at
    the character. `anchored` says that a shared run ending there starts at the prefix's first
    character and at a word of the text.

    Bit i of a mask at text position j stands for the pair (prefix[i], text[j]), so one integer
    operation follows all the diagonals of the comparison table at once.
    """
    bits = jnp.uint32(1) << jnp.arange(MAX_PREFIX, dtype=jnp.uint32)
    equal = jnp.where(character[:, None] == prefix[:, :, None], bits[:, None], 0).sum(axis=1)
    equal = jnp.where(in_text, equal, 0)

    runs = [equal]
    for length in range(1, LONGEST_RUN):
        runs.append(runs[-1] & _along_diagonal(equal, length))

    anchored, unbroken = equal & word_start.astype(jnp.uint32), equal
    for distance in (1, 2, 4, 8, 16):
        anchored |= unbroken & _along_diagonal(anchored, distance)
        unbroken &= _along_diagonal(unbroken, distance)

    masks = jnp.stack([anchored, *runs])
    in_prefix = lax.reduce_or(masks, axes=(2,))[..., None]
    own_bit = jnp.pad(bits, (1, character.shape[1]))[: character.shape[1]]
    hit = (masks | (in_prefix & own_bit)) != 0
    return hit[0] + 2 * hit[1:].sum(axis=0)


def _along_diagonal(
    masks: UInt32[Array, "sequences width"], distance: int
) -> UInt32[Array, "sequences width"]:
    return jnp.pad(masks, ((0, 0), (distance, 0)))[:, :-distance] << distance
