"""The scorer and its weights as one StableHLO program, which runs without this package."""

from collections.abc import Sequence

import jax
from jaxtyping import Array

from nis_jax.features.inputs import Inputs, Items
from nis_jax.model.model import Model
from nis_jax.model.scorer import score

PLATFORMS = ("cpu", "cuda", "tpu")
_BY_LIST, _BY_CANDIDATE = "lists, ...", "lists, candidates, ..."
_SHAPES = Inputs(
    prefix=_BY_LIST,
    candidates=_BY_CANDIDATE,
    item_row=_BY_CANDIDATE,
    request=_BY_LIST,
    pair=_BY_CANDIDATE,
    items=Items._make([*[_BY_CANDIDATE] * 4, "lists, embeddings, ..."]),
)


def exported(model: Model, platforms: Sequence[str] = PLATFORMS) -> jax.export.Exported:
    """It takes the arrays of `encode_batch`, in order, and gives the two arrays of `Scores`."""
    arrays, structure = jax.tree.flatten(model.encode_batch([""], [[{"title": ""}]]))

    def nis_scorer_version_1(*given: Array) -> tuple[Array, ...]:
        return tuple(score(model.params, jax.tree.unflatten(structure, given), model.config))

    shapes = jax.export.symbolic_args_specs(arrays, jax.tree.leaves(_SHAPES))
    return jax.export.export(jax.jit(nis_scorer_version_1), platforms=platforms)(*shapes)
