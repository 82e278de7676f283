"""The schema's features as the heads read them."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from nis_jax.features.inputs import AnyArray, Inputs
from nis_jax.features.schema import Feature, Kind, Level, Scales, Schema, places
from nis_jax.features.taste import DAMPING

CROSSES, CROSS_SCALE = 32, 0.3
FRESH_DAYS = (2.0, 14.0, 90.0)
"""An age is read by its log, and as a freshness that fades over each of these."""

Expanded = dict[Feature, Float[Array, "lists candidates values"]]


def expanded(inputs: Inputs, schema: Schema) -> Expanded:
    """Each feature for each candidate, in the schema's order."""
    today, request = inputs.request[:, None, :1], inputs.request[:, None, 1:]
    by_level = {
        Level.REQUEST: request,
        Level.ITEM: inputs.items.features[inputs.candidates],
        Level.PAIR: inputs.pair,
    }
    values = {}
    for feature in schema:
        if feature.kind == Kind.POOL:
            continue
        columns = by_level[feature.level][..., places(schema, feature.level)[feature]]
        if feature.kind == Kind.CATEGORY:
            codes = columns.astype(jnp.int32)
            columns = jax.nn.one_hot(codes, feature.categories).max(axis=-2)
        elif feature.kind == Kind.DATE:
            columns = _age(columns, jnp.asarray(feature.centre or today))
        elif feature.kind == Kind.EMBEDDED:
            [pool] = (each for each in schema if each.kind == Kind.POOL)
            pooled = request[:, 0, places(schema, Level.REQUEST)[pool]]
            columns = affinity(inputs.items.embeddings, pooled, columns[..., 0])
        values[feature] = jnp.broadcast_to(columns, (*inputs.candidates.shape, width(feature)))
    return values


def width(feature: Feature) -> int:
    """How many values the heads get for it."""
    by_kind = {
        Kind.CATEGORY: feature.categories,
        Kind.DATE: 3 + len(FRESH_DAYS),
        Kind.POOL: 0,
        Kind.EMBEDDED: 4,
    }
    return by_kind.get(feature.kind, feature.columns)


def affinity(
    embeddings: Float[AnyArray, "rows width"],
    pool: Float[AnyArray, "lists 2*pooled"],
    row: Float[AnyArray, "lists candidates"],
) -> Float[Array, "lists candidates 4"]:
    """How near each candidate's creator is to the person's taste, pooled from their other creators.

    Its own is left out: the counts tell of that, and an undated play of it may follow the click.
    """
    table, (rows, weights) = jnp.asarray(embeddings), jnp.split(pool, 2, axis=-1)
    of_candidates = table[row.astype(jnp.int32)]
    listeners, vector = of_candidates[..., 0], of_candidates[..., 1:]
    whole = jnp.einsum("lp,lpw->lw", weights, table[rows.astype(jnp.int32)][..., 1:])
    own_weight = jnp.sum(weights[:, None] * (rows[:, None] == row[..., None]), -1, keepdims=True)
    others = weights.sum(axis=-1)[:, None, None] - own_weight
    taste = (whole[:, None] - own_weight * vector) / jnp.maximum(others, 1e-3)

    product = jnp.sum(taste * vector, axis=-1)
    sizes = jnp.sum(taste**2, axis=-1), jnp.sum(vector**2, axis=-1)
    known = (others[..., 0] > 1e-3) & (sizes[0] * sizes[1] > 0)
    cosine = product * jax.lax.rsqrt(sizes[0] * sizes[1] + 1e-20)
    strength = jnp.arcsinh(500 * product * listeners**DAMPING) / 1.5
    values = [jnp.ones_like(cosine), 2 * cosine, strength, jnp.log1p(listeners) / 1.5 - 2]
    return jnp.stack(values, axis=-1) * known[..., None]


def crossed(schema: Schema) -> Schema:
    """The features that are multiplied with each other: the user's own, and the item's."""
    if not any(feature.is_own for feature in schema):
        return ()
    return tuple(feature for feature in schema if feature.is_own or feature.level == Level.ITEM)


def last_rows(schema: Schema, scales: Scales) -> dict[str, list[tuple[str, object]]]:
    """For each layer that reads features, a name for each of its kernel's last rows.

    A row keeps its name from one schema to the next, so its weights can follow it.
    """

    def rows(features: Schema) -> list[tuple[str, object]]:
        named: list[tuple[str, object]] = []
        for feature in features:
            is_hashed = feature.kind == Kind.CATEGORY and feature.name in scales
            parts = ["other", *scales[feature.name]] if is_hashed else range(width(feature))
            named += [(feature.name, (feature.kind, part)) for part in parts]
        return named

    crosses: list[tuple[str, object]] = [("", n) for n in range(CROSSES) if crossed(schema)]
    return {
        "ranking_0": rows(schema) + crosses,
        "intent_hidden": rows(tuple(feature for feature in schema if feature.for_intent)),
        "cross_left": rows(crossed(schema)),
        "cross_right": rows(crossed(schema)),
    }


def _age(columns: Float[Array, "... 2"], today: Array) -> Float[Array, "... values"]:
    # A request's time is unknown, and 0, in a log that has none.
    known, days = columns[..., :1] * (today > 0), today - columns[..., 1:]
    age = jnp.maximum(days, 0)
    freshness = [jnp.exp(-age / span) for span in FRESH_DAYS]
    parts = [jnp.ones_like(age), days < 0, jnp.log1p(age) / 2 - 2.5, *freshness]
    return jnp.concatenate(parts, axis=-1) * known
