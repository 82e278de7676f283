"""The whole network, as a pure function of parameters and arrays."""

import functools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from nis_jax.catalog import Catalog, Item
from nis_jax.features.counts import COUNTS
from nis_jax.features.inputs import NO_ITEM, Inputs
from nis_jax.features.vocabulary import TYPE_IDS, Vocabulary
from nis_jax.model.buckets import encode_in_buckets
from nis_jax.model.config import ModelConfig
from nis_jax.model.encoder import Encoder
from nis_jax.model.matching import Match
from nis_jax.model.recurrent import RecurrentEncoder
from nis_jax.model.tokens import Sequences, lay_out

Params = dict[str, Any]
"""`network`, the Flax parameters, and `item_table`, which training updates by row."""

PADDING_SCORE = -1e9


class Scores(NamedTuple):
    """Logits: `jax.nn.sigmoid` makes probabilities of them."""

    relevance: Float[Array, "*lists candidates"]  # PADDING_SCORE where there is no candidate.
    podcast: Float[Array, "*lists"]  # 0 from a model without the intent task.


class Network(nn.Module):
    config: ModelConfig

    @nn.compact
    def __call__(
        self, inputs: Inputs, item_vectors: Float[Array, "lists candidates item_width"]
    ) -> Scores:
        config, sequences = self.config, lay_out(inputs, self.config)
        match = sequences.match() if config.match_marks or config.match_features else None
        features, podcast = [], jnp.zeros(len(inputs.prefix))
        if config.encoder != "none":
            encoded = self._encode(sequences, match if config.match_marks else None)
            features.append(encoded[:, 1:])
            if config.intent:
                podcast = self._intent(encoded[:, 0], inputs)
        if config.match_features and match is not None:
            features.append(match.features.reshape(*sequences.lengths.shape, -1)[:, 1:])
        if config.item_embedding:
            features.append(item_vectors)

        hidden = jnp.concatenate([*features, *_item_features(inputs, config)], axis=-1)
        for index in range(config.head_layers):
            dense = nn.Dense(config.mlp_width, dtype=config.dtype, name=f"ranking_{index}")
            hidden = nn.silu(dense(hidden))
        # Logits stay in float32: bfloat16 has too few values to keep candidates apart. The bias
        # starts near the odds that one candidate of a typical list is relevant.
        output = nn.Dense(1, bias_init=nn.initializers.constant(-3.0), name="ranking_output")
        relevance = output(hidden)[..., 0]
        return Scores(jnp.where(inputs.candidates != NO_ITEM, relevance, PADDING_SCORE), podcast)

    @nn.nowrap
    def _intent(
        self, encoded: Float[Array, "lists width"], inputs: Inputs
    ) -> Float[Array, " lists"]:
        if self.config.prefix_counts:
            # A prefix's own counts are the same in every slot of its list, the empty ones too.
            counts = [_count(inputs, name)[:, 0] for name in COUNTS if name.startswith("prefix_")]
            hidden = nn.Dense(self.config.width, name="intent_hidden")
            encoded = nn.silu(hidden(jnp.concatenate([encoded, *counts], axis=-1)))
        return nn.Dense(1, name="intent_output")(encoded)[..., 0]

    @nn.nowrap
    def _encode(
        self, sequences: Sequences, marks: Match | None
    ) -> Float[Array, "lists 1+candidates width"]:
        kind = RecurrentEncoder if self.config.encoder == "lstm" else Encoder
        if self.config.buckets:
            weights: Params = {"params": self.get_variable("params", "encoder")}
            encode: Any = kind(self.config, parent=None).apply
            states = encode_in_buckets(encode, weights, sequences, marks, self.config.buckets)
        else:
            every = jnp.arange(sequences.lengths.size)
            states = kind(self.config, name="encoder")(
                [sequences.tokens(every, sequences.longest, marks)]
            )
        return states.reshape(*sequences.lengths.shape, -1)


def _count(inputs: Inputs, name: str) -> Float[Array, "lists candidates 1"]:
    centre, scale = COUNTS[name]
    return (inputs.counts[..., list(COUNTS).index(name), None].astype(jnp.float32) - centre) * scale


def _item_features(
    inputs: Inputs, config: ModelConfig
) -> Iterator[Float[Array, "lists candidates features"]]:
    yield from (_count(inputs, name) for name in config.counts)
    if config.item_type:
        yield jax.nn.one_hot(inputs.items.type[inputs.candidates], 1 + len(TYPE_IDS))
    if config.popularity:
        yield inputs.items.popularity[inputs.candidates]


def score(params: Params, inputs: Inputs, config: ModelConfig) -> Scores:
    """Relevance of each candidate to its prefix, and each prefix's intent.

    Pure, so it works under `jit` (with `config` static), `vmap` and `grad`. A candidate's score
    depends only on that candidate and the prefix; the intent depends only on the prefix.
    """
    params, inputs = jax.tree.map(jnp.asarray, (params, inputs))
    *lists, candidates = inputs.candidates.shape
    inputs = inputs._replace(
        prefix=inputs.prefix.reshape(-1, inputs.prefix.shape[-1]),
        candidates=inputs.candidates.reshape(-1, candidates),
        counts=inputs.counts.reshape(-1, candidates, len(COUNTS)),
    )
    item_vectors = params["item_table"][inputs.item_row.reshape(-1, candidates)]
    scores: Any = Network(config).apply({"params": params["network"]}, inputs, item_vectors)
    return Scores(scores.relevance.reshape(*lists, candidates), scores.podcast.reshape(lists))


jitted_score = jax.jit(score, static_argnames="config")


@functools.partial(jax.jit, static_argnames=("config", "item_rows"))
def init_params(key: Array, config: ModelConfig, item_rows: int) -> Params:
    """The item table starts at zero, so an ID says nothing until there is evidence about it."""
    blank, first = Vocabulary("", [], []), np.zeros((1, 1), np.int32)
    counts = np.zeros((1, 1, len(COUNTS)))
    inputs = Inputs(
        blank.prefixes([""]), first, first, counts, blank.items(Catalog.of([Item("", "")]))
    )
    vectors = jnp.zeros((1, 1, config.item_width))
    return {
        "network": Network(replace(config, buckets=())).init(
            key, jax.tree.map(jnp.asarray, inputs), vectors
        )["params"],
        "item_table": jnp.zeros((item_rows, config.item_width)),
    }
