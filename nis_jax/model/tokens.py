"""Lays a prefix and an item out as one sequence: start token, prefix, creator, title."""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Int

from nis_jax.core import text
from nis_jax.core.catalog import NO_ITEM
from nis_jax.features.inputs import MAX_SEQUENCE, Inputs, Items
from nis_jax.model.config import ModelConfig
from nis_jax.model.matching import MARKS, Overlap, match

SEGMENTS = 3


class Tokens(NamedTuple):
    character: Int[Array, "sequences width"]
    segment: Int[Array, "sequences width"]  # 0 prefix, 1 title, 2 creator.
    position: Int[Array, "sequences width"]  # Counts from 1 in each segment; the start token is 0.
    real: Bool[Array, "sequences width"]
    mark: Int[Array, "sequences width"] | None


class Texts(NamedTuple):
    """The two texts of some sequences."""

    prefix: Int[Array, "sequences characters"]
    name: Int[Array, "sequences text"]
    first: Int[Array, " sequences"]  # Of the name, the model reads from here to `end`.
    title_start: Int[Array, " sequences"]
    end: Int[Array, " sequences"]

    def match(self) -> Overlap:
        place = jnp.arange(self.name.shape[1])[:, None]
        read = (place >= self.first) & (place < self.end)
        return match(self.prefix, self.name.T * read, self.title_start)

    def marked(self, overlap: Overlap | None) -> Self:
        """Each character as its embedding's row and its mark, in one number."""

        def packed(characters: Array, marks: Array | int) -> Array:
            row = characters.astype(jnp.int32) % text.WORD_START
            return jnp.where(row < text.CHARACTER_ROWS, row, text.RARE) * MARKS + marks

        of_prefix, of_name = (overlap.prefix_marks, overlap.text_marks.T) if overlap else (0, 0)
        return self._replace(prefix=packed(self.prefix, of_prefix), name=packed(self.name, of_name))

    def span(self, start: int, stop: int) -> "Texts":
        return Texts(*(values[start:stop] for values in self))

    def tokens(self, width: int, with_marks: bool) -> Tokens:
        """Of texts that have been `marked`."""
        first, title, end = (values[:, None] for values in (self.first, self.title_start, self.end))
        slot = jnp.arange(width)
        shift = 1 + jnp.count_nonzero(self.prefix >= MARKS, axis=-1)[:, None] - first
        offset = slot - shift
        in_name = (offset >= first) & (offset < end)
        in_title = in_name & (offset >= title)

        ends = ((0, 0), (text.START * MARKS, 0))
        opening = jnp.pad(self.prefix, ((0, 0), (1, width)), constant_values=ends)[:, :width]
        packed = jnp.where(in_name, _shifted(self.name, shift, width), opening)
        return Tokens(
            character=packed // MARKS,
            segment=jnp.where(in_name, 2 - in_title, 0),
            position=jnp.where(in_name, 1 + offset - in_title * title, slot),
            real=offset < end,
            mark=packed % MARKS if with_marks else None,
        )


class Sequences(NamedTuple):
    """For each list, a sequence with no item, for the intent, and then one for each candidate."""

    lengths: Int[Array, "lists 1+candidates"]  # 0 for a sequence that need not be computed.
    item: Int[Array, "lists 1+candidates"]
    prefix: Int[Array, "lists characters"]
    items: Items

    def texts(self, chosen: Int[Array, " sequences"], config: ModelConfig) -> Texts:
        """`chosen` counts through the sequences, list by list."""
        item = self.item.ravel()[chosen]
        prefix = self.prefix[chosen // self.item.shape[1]]
        return Texts(prefix, self.items.text[item], *_bounds(item, self.items, config))


def lay_out(inputs: Inputs, config: ModelConfig) -> Sequences:
    item = jnp.pad(inputs.candidates, ((0, 0), (1, 0)), constant_values=NO_ITEM)
    prefix, items = jax.tree.map(jnp.asarray, (inputs.prefix, inputs.items))
    first, _, end = _bounds(item, items, config)
    is_read = (item != NO_ITEM) | ((jnp.arange(item.shape[1]) == 0) & config.intent)
    lengths = (1 + jnp.count_nonzero(prefix, axis=-1)[:, None] + end - first) * is_read
    return Sequences(lengths, item, prefix, items)


def _bounds(item: Array, items: Items, config: ModelConfig) -> tuple[Array, Array, Array]:
    """Where in each name the model starts to read, where the title starts, and where it ends."""
    has_item = item != NO_ITEM
    title_start, end = items.title_start[item] * has_item, items.length[item] * has_item
    return title_start * (not config.creator), title_start, end


def _shifted(rows: Int[Array, "rows n"], shift: Int[Array, "rows 1"], width: int) -> Array:
    """Each row moved right by its own amount. What comes from beyond its ends is arbitrary."""
    moved: Array = lax.platform_dependent(
        rows,
        shift,
        cpu=lambda rows, shift: jnp.take_along_axis(
            rows, jnp.arange(width) - shift, axis=1, mode="clip"
        ),
        default=lambda rows, shift: rolled(rows, shift)[:, :width],
    )
    return moved


def rolled(rows: Int[Array, "rows n"], shift: Int[Array, "rows 1"]) -> Int[Array, "rows longest"]:
    """One bit of the shift at a time: a TPU is slow to gather single numbers."""
    rows = jnp.pad(rows, ((0, 0), (0, MAX_SEQUENCE - rows.shape[1])))
    for bit in range((MAX_SEQUENCE - 1).bit_length()):
        is_set = (shift % MAX_SEQUENCE) >> bit & 1
        rows = jnp.where(is_set, jnp.roll(rows, 1 << bit, axis=1), rows)
    return rows
