"""The whole network, as a pure function of parameters and arrays."""

import functools
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from nis_jax.core.catalog import NO_ITEM, Catalog, Item
from nis_jax.core.lists import Lists
from nis_jax.features.inputs import Inputs, Items
from nis_jax.features.schema import Kind, Provider
from nis_jax.features.vocabulary import ItemTable, Vocabulary
from nis_jax.model import head_inputs
from nis_jax.model.config import Bucket, ModelConfig
from nis_jax.model.encoder import Encoder
from nis_jax.model.initial import matching_characters
from nis_jax.model.recurrent import RecurrentEncoder
from nis_jax.model.speed.buckets import read_in_buckets
from nis_jax.model.tokens import Sequences, Texts, Tokens, lay_out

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
        config, values = self.config, head_inputs.expanded(inputs, self.config.features)
        read = self._read(lay_out(inputs, config))
        features, podcast = [read[:, 1:]], jnp.zeros(len(inputs.prefix))
        if config.intent:
            podcast = self._intent(read[:, 0, : config.width], values)
        if config.item_embedding and not config.item_at_logit:
            features.append(item_vectors)
        features += values.values()
        if crossed := head_inputs.crossed(config.features):
            features.append(self._crosses([values[feature] for feature in crossed]))

        hidden = jnp.concatenate(features, axis=-1)
        for index in range(config.head_layers):
            dense = nn.Dense(config.mlp_width, dtype=config.dtype, name=f"ranking_{index}")
            hidden = nn.silu(dense(hidden))
        # Logits stay in float32: bfloat16 has too few values to keep candidates apart. The bias
        # starts near the odds that one candidate of a typical list is relevant.
        output = nn.Dense(1, bias_init=nn.initializers.constant(-3.0), name="ranking_output")
        relevance = output(hidden)[..., 0]
        if config.item_embedding and config.item_at_logit:
            relevance += item_vectors.sum(axis=-1)
        return Scores(jnp.where(inputs.candidates != NO_ITEM, relevance, PADDING_SCORE), podcast)

    @nn.nowrap
    def _intent(
        self, encoded: Float[Array, "lists width"], values: head_inputs.Expanded
    ) -> Float[Array, " lists"]:
        # A request's features are the same in every slot of its list, the empty ones too.
        if request := [x[:, 0] for feature, x in values.items() if feature.for_intent]:
            hidden = nn.Dense(self.config.width, name="intent_hidden")
            encoded = nn.silu(hidden(jnp.concatenate([encoded, *request], axis=-1)))
        return nn.Dense(1, name="intent_output")(encoded)[..., 0]

    @nn.nowrap
    def _crosses(self, values: list[Array]) -> Float[Array, "lists candidates crosses"]:
        """Products of features, such as a country with a language. An MLP is slow to find them."""
        joined = jnp.concatenate(values, axis=-1)
        small = nn.initializers.normal(head_inputs.CROSS_SCALE)
        left, right = (
            nn.Dense(head_inputs.CROSSES, kernel_init=small, name=name)(joined)
            for name in ("cross_left", "cross_right")
        )
        return left * right

    @nn.nowrap
    def _read(self, sequences: Sequences) -> Float[Array, "lists 1+candidates values"]:
        config, (lists, each) = self.config, sequences.lengths.shape
        kind = RecurrentEncoder if config.encoder == "lstm" else Encoder
        if config.buckets and config.encoder != "none":
            apply: Any = kind(config, parent=None).apply

            def read(weights: Params, texts: Texts, buckets: tuple[Bucket, ...]) -> Array:
                return _read_texts(functools.partial(apply, weights), texts, buckets, config)

            weights: Params = {"params": self.get_variable("params", "encoder")}
            values = read_in_buckets(read, weights, sequences, config)
        else:
            texts = sequences.texts(jnp.arange(lists * each), config)
            encoder, whole = kind(config, name="encoder"), Bucket(lists * each, config.longest)
            values = _read_texts(encoder, texts, (whole,), config)
        return values.reshape(lists, each, values.shape[-1])


def _read_texts(
    encode: Callable[[list[Tokens]], Array],
    texts: Texts,
    buckets: tuple[Bucket, ...],
    config: ModelConfig,
) -> Float[Array, "sequences values"]:
    """All that depends on text alone: the encoder's state, and then the match features."""
    overlap = texts.match() if config.match_marks or config.match_features else None
    values = []
    if config.encoder != "none":
        marked = texts.marked(overlap if config.match_marks else None)
        tokens, start = [], 0
        for size, width in buckets:
            tokens.append(marked.span(start, start + size).tokens(width, config.match_marks))
            start += size
        values.append(encode(tokens))
    if overlap and config.match_features:
        values.append(overlap.features)
    return jnp.concatenate(values, axis=-1)


def score(params: Params, inputs: Inputs, config: ModelConfig) -> Scores:
    """Relevance of each candidate to its prefix, and each prefix's intent.

    Pure, so it works under `jit` (with `config` static), `vmap` and `grad`. A candidate's score
    depends only on that candidate and the request; the intent depends only on the request.
    """
    params, inputs = jax.tree.map(jnp.asarray, (params, inputs))
    if inputs.items.text.ndim > 2:  # Each list has its own items.
        return jax.vmap(lambda one: score(params, one, config))(inputs)
    *lists, candidates = inputs.candidates.shape
    count = math.prod(lists)
    inputs = inputs._replace(
        prefix=inputs.prefix.reshape(count, -1),
        candidates=inputs.candidates.reshape(count, candidates),
        request=inputs.request.reshape(count, -1),
        pair=inputs.pair.reshape(count, candidates, inputs.pair.shape[-1]),
    )
    item_vectors = params["item_table"][inputs.item_row.reshape(count, candidates)]
    scores: Any = Network(config).apply({"params": params["network"]}, inputs, item_vectors)
    return Scores(scores.relevance.reshape(*lists, candidates), scores.podcast.reshape(lists))


jitted_score = jax.jit(score, static_argnames="config")

for _kind in (Inputs, Items, Scores):
    jax.export.register_namedtuple_serialization(_kind, serialized_name=f"nis_jax.{_kind.__name__}")


@functools.partial(jax.jit, static_argnames=("config", "item_rows"))
def init_params(key: Array, config: ModelConfig, item_rows: int) -> Params:
    """What training may never see starts at zero, so it says nothing until there is evidence."""
    scales: dict[str, list[float]] = {feature.name: [] for feature in config.features}
    table = ItemTable.of(Catalog.of([Item("", "")]), Vocabulary("", [], scales), config.features)
    first = np.zeros(1, int)
    inputs = jax.tree.map(jnp.asarray, table.inputs(Lists.of(length=[1]), first, first, 1))
    vectors = jnp.zeros((1, 1, config.item_width))
    network: Any = Network(replace(config, buckets=())).init(key, inputs, vectors)["params"]
    # A single layer reads only for the start token, so its characters never meet.
    if config.encoder == "transformer" and config.layers > 1 and config.width >= 8 * config.heads:
        network["encoder"] = matching_characters(key, network["encoder"])

    unsure = {
        feature.name
        for feature in config.features
        if feature.kind == Kind.CATEGORY or feature.source in (Provider.HISTORY, Provider.RETRIEVAL)
    }
    for layer, rows in head_inputs.last_rows(config.features, {}).items():
        if layer in network and not layer.startswith("cross"):  # Zero times zero would never learn.
            kernel = network[layer]["kernel"]
            is_zero = [False] * (len(kernel) - len(rows)) + [name in unsure for name, _ in rows]
            network[layer]["kernel"] = jnp.where(np.array(is_zero)[:, None], 0, kernel)
    return {"network": network, "item_table": jnp.zeros((item_rows, config.item_width))}
