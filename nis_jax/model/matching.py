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
    """The matches that end at one character of the text."""

    runs: UInt32[Array, "lengths sequences"]  # Shared runs of at least 1, 2, ... characters.
    edits: tuple[UInt32[Array, "anchors sequences"], ...]  # With at most 0, 1, ... edits.
    any_order: UInt32[Array, " sequences"]  # Each word of the prefix may start a match.
    whole_words: UInt32[Array, " sequences"]


class _Character(NamedTuple):
    """One character of each text. All but `equal` are 0 or 1."""

    equal: UInt32[Array, " sequences"]  # A bit for each equal character of the prefix.
    begins: UInt32[Array, "anchors sequences"]
    is_real: UInt32[Array, " sequences"]
    ends_word: UInt32[Array, " sequences"]

    @classmethod
    def unpacked(cls, equal: Array, flags: Array) -> "_Character":
        """The flags travel as the bits of one number, so that the scan slices only two arrays."""
        anchors = len(_ANCHORS)
        begins = (flags >> jnp.arange(anchors, dtype=jnp.uint32)[:, None]) & 1
        return cls(equal, begins, (flags >> anchors) & 1, flags >> (anchors + 1))


class _Progress(NamedTuple):
    last: _Masks
    seen: _Masks  # The union over all the characters so far.
    ready_before_last: tuple[Array, ...]  # What the last character could extend, for swaps.


def match(
    prefix: Int[Array, "sequences characters"],
    texts: Int[Array, "text sequences"],
    title_start: Int[Array, " sequences"],
) -> Overlap:
    """`texts` is PAD wherever the model does not read it."""
    real, place = texts != text.PAD, jnp.arange(len(texts))[:, None]
    starts_word, in_title = texts >= text.WORD_START, real & (place >= title_start)
    ends_word = jnp.roll(~real, -1, axis=0) | jnp.roll(starts_word, -2, axis=0)
    anchors = [place == title_start, (place == 0) & ~in_title, starts_word & in_title, starts_word]
    flags = sum(flag * (1 << bit) for bit, flag in enumerate([*anchors, real, ends_word]))

    same = (texts % text.WORD_START)[:, None] == (prefix.T % text.WORD_START)
    equal = jnp.where(same, _BITS[:, None], 0).sum(axis=1) * real
    prefix_words = jnp.where(prefix >= text.WORD_START, _BITS, 0).sum(axis=-1)

    def step(progress: _Progress, packed: tuple[Array, Array]) -> tuple[_Progress, Array]:
        progress = _read(progress, _Character.unpacked(*packed), prefix_words)
        mark = _mark(progress.last.runs, progress.last.edits[0][_ANY_WORD])
        return progress, mark.astype(jnp.uint8)

    end, text_marks = lax.scan(
        step, _start(prefix.shape[0]), (equal, jnp.asarray(flags, jnp.uint32))
    )

    seen = end.seen
    prefix_marks = _mark(seen.runs[..., None] & _BITS, seen.edits[0][_ANY_WORD][:, None] & _BITS)
    sizes = [
        jnp.count_nonzero(prefix, axis=-1),
        in_title.sum(axis=0),
        (real & ~in_title).sum(axis=0),
        (starts_word & in_title).sum(axis=0),
    ]
    return Overlap(prefix_marks, text_marks, _features(seen, jnp.stack(sizes)))


def _start(sequences: int) -> _Progress:
    zero = jnp.zeros(sequences, jnp.uint32)
    edits = (jnp.zeros((len(_ANCHORS), sequences), jnp.uint32),) * (MOST_EDITS + 1)
    blank = _Masks(jnp.zeros((LONGEST_RUN, sequences), jnp.uint32), edits, zero, zero)
    return _Progress(blank, blank, edits[:-1])


def _read(
    progress: _Progress, character: _Character, prefix_words: UInt32[Array, " sequences"]
) -> _Progress:
    """Moves one character on. A match grows by a shift, and lives on if the characters agree."""
    last, equal = progress.last, character.equal
    # At an anchor a match may begin, or spend its k edits on the prefix's first characters.
    ready = tuple(mask | (character.begins * _low_bits(k + 1)) for k, mask in enumerate(last.edits))
    edits = _with_edits(ready, progress, character)
    new_words = prefix_words * character.begins[_ANY_WORD]
    now = _Masks(
        runs=jnp.concatenate([equal[None], (last.runs[:-1] << 1) & equal]),
        edits=edits,
        any_order=((last.any_order << 1) | new_words) & equal,
        whole_words=edits[0][_ANY_WORD] * character.ends_word,
    )
    return _Progress(now, jax.tree.map(jnp.bitwise_or, progress.seen, now), ready[:-1])


def _with_edits(
    ready: tuple[Array, ...], progress: _Progress, character: _Character
) -> tuple[Array, ...]:
    """A match with k edits goes on from one with k, or from one with k - 1 by making an edit."""
    equal, equal_to_last = character.equal, progress.last.runs[0]
    edits = [(ready[0] << 1) & equal]
    for k in range(1, MOST_EDITS + 1):
        right = (ready[k] << 1) & equal
        wrong = ready[k - 1] << 1
        not_typed = ready[k - 1]
        typed_extra = edits[k - 1] << 1
        swapped = (progress.ready_before_last[k - 1] << 2) & (equal << 1) & equal_to_last
        edits.append((right | wrong | not_typed | typed_extra | swapped) * character.is_real)
    return tuple(edits)


def _low_bits(count: int) -> int:
    return (1 << count) - 1


def _mark(runs: UInt32[Array, "lengths ..."], anchored: UInt32[Array, "..."]) -> Int[Array, "..."]:
    return 2 * jnp.count_nonzero(runs, axis=0) + (anchored != 0)


def _features(seen: _Masks, sizes: Int[Array, "4 sequences"]) -> Float[Array, "sequences features"]:
    """The table of match features in `docs/model.md`."""
    length, title_length = sizes[:2]
    masks = jnp.concatenate([*seen.edits, seen.whole_words[None]])
    whole = masks >> length.astype(jnp.uint32) & 1
    exact = whole[_TITLE] * (length == title_length)
    parts = jnp.concatenate([seen.edits[0], seen.any_order[None], seen.runs[:1]])
    covered = lax.population_count(parts) / jnp.maximum(length, 1)
    return jnp.concatenate([whole, exact[None], covered, jnp.log1p(sizes) - 2], dtype=jnp.float32).T
