"""What the scorer reads."""

import math
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int

AnyArray = Any
"""NumPy's on the host, and JAX's inside the scorer."""

MAX_PREFIX = 31  # Matching keeps a bit of a uint32 for each character, and one for none.
MAX_TITLE = 64
MAX_CREATOR = 32  # With the space after it.
MAX_SEQUENCE = 1 + MAX_PREFIX + MAX_TITLE + MAX_CREATOR
MAX_CANDIDATES = 1024
SHARED_ROW = 0
"""The row of the item table for items that training saw rarely or never."""


class Items(NamedTuple):
    """A table of items. In training it is the whole catalog, and stays on the device.

    From `encode_batch` there is one for each list, along a first axis.
    """

    text: Int[AnyArray, "items text"]  # The creator and a space, the title, then padding.
    title_start: Int[AnyArray, " items"]
    length: Int[AnyArray, " items"]
    features: Float[AnyArray, "items columns"]
    embeddings: Float[AnyArray, "rows width"]  # Of creators. The features name their rows.


class Inputs(NamedTuple):
    """Prefixes and their candidates. For a single prefix the `lists` axis may be left out."""

    prefix: Int[AnyArray, "*lists characters"]
    candidates: Int[AnyArray, "*lists candidates"]  # Indices into `items`, or NO_ITEM.
    item_row: Int[AnyArray, "*lists candidates"]  # Rows of the ID embedding table.
    request: Float[AnyArray, "*lists columns"]  # The day since 1970, then the request's features.
    pair: Float[AnyArray, "*lists candidates columns"]
    items: Items


def padded_size(size: int, smallest: int) -> int:
    """The first of `smallest` times 1, 4, 16, ... that holds `size`."""
    while smallest < size:
        smallest *= 4
    return smallest


def pad_rows(array: np.ndarray, rows: int, value: int = 0) -> np.ndarray:
    padded = np.full((rows, *array.shape[1:]), value, array.dtype)
    padded[: len(array)] = array
    return padded


def spread(
    values: np.ndarray, cells: np.ndarray, grid: tuple[int, ...], blank: int = 0
) -> np.ndarray:
    """Puts each value in its cell of a grid. Cells are numbered row by row."""
    source = np.full(math.prod(grid), len(values))
    source[cells] = np.arange(len(values))
    # Gathering rows is several times quicker than scattering them.
    array = pad_rows(values, len(values) + 1, blank).take(source, axis=0)
    return array.reshape(*grid, *values.shape[1:])


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -logits.astype(np.float64)))
