"""Inputs in which each list has its own items and embeddings, so that no array is shared."""

import numpy as np
from jaxtyping import Float, Int

from nis_jax.core.catalog import NO_ITEM
from nis_jax.core.lists import Lists
from nis_jax.features.inputs import Inputs, Items, padded_size, spread
from nis_jax.features.schema import Kind, Level, Schema, places
from nis_jax.features.vocabulary import ItemTable


def stacked(
    lists: Lists, table: ItemTable, embeddings: Float[np.ndarray, "rows size"], width: int
) -> Inputs:
    """`table` has a row for each of the lists' pairs."""
    grid, cells = (padded_size(len(lists), 1), width), lists.owner * width + lists.position
    inputs = table.inputs(lists, np.minimum(np.arange(grid[0]), len(lists)), cells, width)
    own = [spread(column[lists.item], cells, grid) for column in table.items[:-1]]
    rows = _renumber_embeddings(inputs, table.schema)
    return inputs._replace(
        candidates=spread(lists.position.astype(np.int32), cells, grid, NO_ITEM),
        items=Items._make([*own, embeddings[rows]]),
    )


def _renumber_embeddings(inputs: Inputs, schema: Schema) -> Int[np.ndarray, "lists rows"]:
    """The embeddings that each list uses. Its features are changed to count among those."""
    named = [np.zeros((len(inputs.prefix), 1))]  # Row 0 is no embedding.
    for feature in schema:
        start = places(schema, feature.level)[feature].start
        if feature.kind == Kind.POOL:
            named.append(inputs.request[:, 1 + start :][:, : feature.slots])
        elif feature.kind == Kind.EMBEDDED and feature.level == Level.PAIR:
            named.append(inputs.pair[..., start])
    rows = np.sort(np.hstack(named), axis=1).astype(np.int64)
    for columns in named:
        for number, own in enumerate(rows):
            columns[number] = own.searchsorted(columns[number])
    return rows
