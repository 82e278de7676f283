"""How a prefix matches an item's text: a mark for each character, and features for the pair.

A transformer is slow to discover that two characters are equal, so this tells it. One pass over
the text does it all, with bit masks (Shift-And, and Wu and Manber's extension to typos): bit i
says that a match ends at the prefix's i-th character, and bit 0 that one may begin.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int, UInt32

from nis_jax.core import text
from nis_jax.features.inputs import MAX_PREFIX

LONGEST_RUN = 7
MARKS = 2 * (LONGEST_RUN + 1)
MOST_EDITS = 2
_TITLE, _CREATOR, _TITLE_WORD, _ANY_WORD = _ANCHORS = range(4)
_BITS = np.uint32(2) << np.arange(MAX_PREFIX, dtype=np.uint32)


class Overlap(NamedTuple):
    """A mark is `2 * run + anchored`.

    `run` is the length of the longest run shared by the prefix and the text that ends at the
    character. `anchored` says that a shared run ending there starts at the prefix's first
    character and at a word of the text.
    """

    prefix_marks: Int[Array, "sequences characters"]
    text_marks: Int[Array, "text sequences"]
    features: Float[Array, "sequences features"]


class _Masks(NamedTuple):
    runs: UInt32[Array, "lengths sequences"]
    edits: tuple[UInt32[Array, "anchors sequences"], ...]  # With at most 0, 1, ... edits.
    any_order: UInt32[Array, " sequences"]  # Each word of the prefix may start a match.
    whole_words: UInt32[Array, " sequences"]


def match(
    prefix: Int[Array, "sequences characters"],
    texts: Int[Array, "text sequences"],
    title_start: Int[Array, " sequences"],
) -> Overlap:
    """`texts` is PAD wherever the model does not read it."""
    same = (texts % text.WORD_START)[:, None] == (prefix.T % text.WORD_START)
    real, place = texts != text.PAD, jnp.arange(len(texts))[:, None]
    equal = jnp.where(same, _BITS[:, None], 0).sum(axis=1) * real
    word, in_title = texts >= text.WORD_START, real & (place >= title_start)
    anchors = [place == title_start, (place == 0) & ~in_title, word & in_title, word]
    word_end = jnp.roll(~real, -1, axis=0) | jnp.roll(word, -2, axis=0)
    flags = sum(flag * (1 << bit) for bit, flag in enumerate([*anchors, real, word_end]))
    heads = jnp.where(prefix >= text.WORD_START, _BITS, 0).sum(axis=-1)

    def step(
        carry: tuple[_Masks, _Masks, tuple[Array, ...]], column: tuple[Array, Array]
    ) -> tuple[tuple[_Masks, _Masks, tuple[Array, ...]], Array]:
        (before, seen, two_before), (equal, flags) = carry, column
        begins = flags >> jnp.arange(len(_ANCHORS), dtype=jnp.uint32)[:, None] & 1
        is_real, ends_word = flags >> len(_ANCHORS) & 1, flags >> len(_ANCHORS) + 1
        # A match may begin by spending its edits on the prefix's first characters.
        ready = tuple(mask | begins * ((2 << k) - 1) for k, mask in enumerate(before.edits))
        edits = [ready[0] << 1 & equal]
        for k in range(1, MOST_EDITS + 1):
            wrong, missing, extra = ready[k - 1] << 1, ready[k - 1], edits[-1] << 1
            swapped = two_before[k - 1] << 2 & equal << 1 & before.runs[0]
            edits.append((ready[k] << 1 & equal | wrong | missing | extra | swapped) * is_real)
        now = _Masks(
            runs=jnp.concatenate([equal[None], before.runs[:-1] << 1 & equal]),
            edits=tuple(edits),
            any_order=(before.any_order << 1 | heads * begins[_ANY_WORD]) & equal,
            whole_words=edits[0][_ANY_WORD] * ends_word,
        )
        mark = 2 * jnp.count_nonzero(now.runs, axis=0) + (edits[0][_ANY_WORD] != 0)
        return (now, jax.tree.map(jnp.bitwise_or, seen, now), ready[:-1]), mark.astype(jnp.uint8)

    zero = jnp.zeros(len(prefix), jnp.uint32)
    edits = (jnp.tile(zero, (len(_ANCHORS), 1)),) * (MOST_EDITS + 1)
    blank = _Masks(jnp.tile(zero, (LONGEST_RUN, 1)), edits, zero, zero)
    columns = equal, jnp.asarray(flags, jnp.uint32)
    (_, seen, _), text_marks = lax.scan(step, (blank, blank, edits[:-1]), columns)

    runs = jnp.count_nonzero(seen.runs[..., None] & _BITS, axis=0)
    prefix_marks = 2 * runs + (seen.edits[0][_ANY_WORD][:, None] & _BITS != 0)
    length = jnp.count_nonzero(prefix, axis=-1)
    sizes = [length, in_title.sum(0), (real & ~in_title).sum(0), (word & in_title).sum(0)]
    return Overlap(prefix_marks, text_marks, _features(seen, jnp.stack(sizes)))


def _features(seen: _Masks, sizes: Int[Array, "4 sequences"]) -> Float[Array, "sequences features"]:
    """The table of match features in `docs/model.md`."""
    length, title_length = sizes[:2]
    masks = jnp.concatenate([*seen.edits, seen.whole_words[None]])
    whole = masks >> length.astype(jnp.uint32) & 1
    exact = whole[_TITLE] * (length == title_length)
    parts = jnp.concatenate([seen.edits[0], seen.any_order[None], seen.runs[:1]])
    covered = lax.population_count(parts) / jnp.maximum(length, 1)
    return jnp.concatenate([whole, exact[None], covered, jnp.log1p(sizes) - 2], dtype=jnp.float32).T
