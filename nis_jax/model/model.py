"""A trained model with its look-ups: what `nis_jax.load` returns."""

import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Float

from nis_jax.core.catalog import Catalog
from nis_jax.core.errors import NisError
from nis_jax.core.history import History
from nis_jax.core.lists import Lists
from nis_jax.core.request import Moment, Request
from nis_jax.core.reuse import knowing
from nis_jax.features.compute import featurized, given_features, unanswered
from nis_jax.features.counts import ClickCounts
from nis_jax.features.explanation import feature_values
from nis_jax.features.inputs import (
    MAX_CANDIDATES,
    MAX_SEQUENCE,
    Inputs,
    Items,
    pad_rows,
    padded_size,
    sigmoid,
)
from nis_jax.features.listening import Audience, Listener, with_history
from nis_jax.features.schema import Level
from nis_jax.features.stacking import stacked
from nis_jax.features.taste import Taste
from nis_jax.features.vocabulary import ItemTable, Vocabulary
from nis_jax.model.candidates import Candidate, as_dicts, as_items
from nis_jax.model.config import Bucket, ModelConfig
from nis_jax.model.scorer import Params, Scores, jitted_score

Context = Mapping[str, Any]

FEWEST_CANDIDATES = 16
_BUCKETS = {80: 0.14, 48: 0.2, 32: 0.2, 24: 0.26}
_BUCKETS_WITH_CREATOR = {MAX_SEQUENCE: 0.2, 64: 0.82}


class Hit(NamedTuple):
    item_id: str
    score: float
    """The probability that this is the item wanted."""
    title: str
    creator: str
    type: str
    position: int
    """Where it was among the candidates, from 0."""
    explanation: dict[str, Any] | None = None
    """With `explain=True`: its `sources`, and the values of its `features`."""


class Ranking(NamedTuple):
    hits: list[Hit]
    """Best first."""
    podcast_probability: float | None
    """None from a model that has not learned intents."""


@dataclass(frozen=True, eq=False)
class Model:
    config: ModelConfig
    params: Params = field(repr=False)
    vocabulary: Vocabulary = field(repr=False)
    catalog: Catalog = field(repr=False)
    counts: ClickCounts = field(repr=False)
    saw_intents: bool = True
    """Whether any training list had one. Otherwise the intent head is untrained."""
    reading: Mapping[str, Any] = field(default_factory=dict, repr=False)
    """How the files that it was trained on were read, so that newer ones are read alike."""
    taste: Taste = field(default_factory=Taste, repr=False)

    @functools.cached_property
    def audience(self) -> Audience:
        return Audience(self.catalog, [self.taste])

    def changed(self, kept: Bool[np.ndarray, " items"], added: Catalog) -> "Model":
        """The model with `Catalog.changed`. What it has learned goes by ID, and so stays."""
        catalog = self.catalog.changed(kept, added)
        creators = self.audience.creators.changed(kept, added)
        audience = knowing(Audience(catalog, [self.taste]), creators=creators)
        model = replace(self, catalog=catalog)
        return knowing(model, audience=audience, _embeddings=self._embeddings)

    def listener(self, history: History | None, request: Request) -> Listener | None:
        """The person as they were at the request's time. An empty history is none."""
        if history is None:
            return None
        history = history if isinstance(history, History) else History(history)
        return self.audience.listener(history, request.time) if len(history) else None

    def rank(
        self,
        prefix: str,
        candidates: Sequence[Candidate],
        *,
        history: History | None = None,
        time: Moment | None = None,
        context: Context | None = None,
        explain: bool = False,
    ) -> Ranking:
        request, given = Request.checked(prefix, time, context), as_dicts(candidates)
        lists, items = self._featurized([request], [given], [history])
        relevance, podcast_probability = self.score_list(lists, self._table(items))
        explanations: Sequence[dict[str, Any] | None] = [None] * len(items)
        if explain:
            values = self.feature_values(lists, items, request.context, given)
            explanations = [{"sources": ["given"], "features": each} for each in values]
        scores, hits = sigmoid(relevance).tolist(), []
        for i in np.argsort(-relevance, kind="stable").tolist():
            item_id, title, creator, kind, *_ = items[i]
            hits.append(Hit(item_id or title, scores[i], title, creator, kind, i, explanations[i]))
        return Ranking(hits, podcast_probability)

    def encode(
        self,
        prefix: str,
        candidates: Sequence[Candidate],
        *,
        history: History | None = None,
        time: Moment | None = None,
        context: Context | None = None,
    ) -> Inputs:
        """Inputs for `nis_jax.score`, padded to 16, 64, 256 or 1,024 candidates."""
        request = Request.checked(prefix, time, context)
        lists, items = self._featurized([request], [as_dicts(candidates)], [history])
        return self._one_list(lists, self._table(items))

    def encode_batch(
        self,
        prefixes: Sequence[str],
        candidates: Sequence[Sequence[Candidate]],
        *,
        history: History | Sequence[History | None] | None = None,
        time: Moment | None = None,
        context: Context | Sequence[Context] | None = None,
    ) -> Inputs:
        """As `encode`, with a first axis for the prefixes that is padded to 1, 4, 16, 64, ...

        Every array has that axis, so `vmap` and sharding can split them all.
        `history` and `context` are each one for all the prefixes, or one for each.
        """
        contexts = context if isinstance(context, Sequence) else [context] * len(prefixes)
        histories = history if isinstance(history, Sequence) else [history] * len(prefixes)
        sizes = set(map(len, (prefixes, candidates, contexts, histories)))
        if isinstance(prefixes, str) or len(sizes) > 1:
            raise NisError(
                "encode_batch takes a list of prefixes, and a list of candidates for each."
            )
        pairs = zip(prefixes, contexts, strict=True)
        requests = [Request.checked(prefix, time, each) for prefix, each in pairs]
        lists, items = self._featurized(requests, list(map(as_dicts, candidates)), histories)
        width = padded_size(int(lists.length.max(initial=0)), FEWEST_CANDIDATES)
        return stacked(lists, self._table(items), self.taste.vectors, width)

    def score_list(
        self, lists: Lists, table: ItemTable
    ) -> tuple[Float[np.ndarray, " items"], float | None]:
        """For one list with its features: the logits, and the probability of a podcast.

        `table` has a row for each of its pairs.
        """
        relevance, podcast = self.score_encoded(self._one_list(lists, table))
        knows_intent = self.config.intent and self.saw_intents
        chance = float(sigmoid(np.asarray(podcast))) if knows_intent else None
        return np.asarray(relevance)[: len(lists.item)], chance

    def feature_values(
        self, lists: Lists, items: Catalog, context: Context, given: Sequence[Context] = ()
    ) -> list[dict[str, Any]]:
        """For `explain=True`."""
        schema = self.config.features
        return feature_values(schema, lists, items, self.taste.vectors, context, given)

    def score_encoded(self, inputs: Inputs) -> Scores:
        """`nis_jax.score` for what `encode` gave, in length buckets. It waits for the result."""
        config = _bucketed(self.config, len(inputs.candidates))
        scores: Scores = jitted_score(self.params, inputs, config=config)
        return jax.block_until_ready(scores)

    def compile(self) -> None:
        """Compiles every shape that `rank` uses, so that no later call waits for that."""
        size = FEWEST_CANDIDATES
        while size <= MAX_CANDIDATES:
            self.rank("", [{"title": ""}] * size)
            size = padded_size(size + 1, FEWEST_CANDIDATES)

    def _featurized(
        self,
        requests: Sequence[Request],
        candidates: Sequence[Sequence[Mapping[str, Any]]],
        histories: Sequence[History | None],
    ) -> tuple[Lists, Catalog]:
        """The lists, and a catalog with a row for each of their pairs."""
        schema, given = self.config.features, [one for each in candidates for one in each]
        items = as_items(given, self.catalog, schema)
        lists = unanswered(requests, schema).with_candidates(
            list(map(len, candidates)), range(len(items)), given_features(schema, Level.PAIR, given)
        )
        lists = featurized(lists, items, self.counts)
        listeners = list(map(self.listener, histories, requests))
        if self.config.history and any(listeners):
            each = (
                self._heard(lists.span(n, n + 1), items, who) for n, who in enumerate(listeners)
            )
            lists = Lists.concatenate(list(each))
        return lists, items

    def _heard(self, one: Lists, items: Catalog, listener: Listener | None) -> Lists:
        """One list of a caller's own candidates, with its person's features."""
        if listener is None:
            return one
        own = items.take(one.item.tolist())
        numbers = listener.item_numbers(own.item_id, self.catalog)
        creators = self.audience.creators.of_others(own)
        return with_history(one, numbers, creators, [listener], self.audience)

    @functools.cached_property
    def _embeddings(self) -> jax.Array:
        """On the device, so that no request copies them."""
        return jax.device_put(self.taste.vectors)

    def _table(self, items: Catalog) -> ItemTable:
        return ItemTable.of(items, self.vocabulary, self.config.features)

    def _one_list(self, lists: Lists, table: ItemTable) -> Inputs:
        width = padded_size(len(lists.item), FEWEST_CANDIDATES)
        inputs = table.inputs_of_one(lists, width)
        padded = (pad_rows(column, width) for column in inputs.items[:-1])
        return inputs._replace(items=Items._make([*padded, self._embeddings]))


@functools.cache
def _bucketed(config: ModelConfig, candidates: int) -> ModelConfig:
    """For a list that nearly fills its padding, with the lengths that names usually have."""
    shares = _BUCKETS_WITH_CREATOR if config.creator else _BUCKETS
    buckets = (Bucket(math.ceil(share * candidates), width) for width, share in shares.items())
    return replace(config, buckets=tuple(buckets))
