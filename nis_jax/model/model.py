"""A trained model with its look-ups: what `nis_jax.load` returns."""

import functools
import math
import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Float

from nis_jax.catalog import Catalog, Item
from nis_jax.errors import NisError
from nis_jax.features.counts import UNSEEN, ClickCounts
from nis_jax.features.inputs import (
    MAX_CANDIDATES,
    MAX_FIELD,
    MAX_SEQUENCE,
    NO_ITEM,
    Inputs,
    pad_rows,
    padded_size,
    sigmoid,
)
from nis_jax.features.vocabulary import ItemTable, Vocabulary
from nis_jax.model.config import Bucket, ModelConfig
from nis_jax.model.scorer import Params, Scores, jitted_score

Candidate = str | Mapping[str, Any]
"""An ID from the catalog, or an item's `item_id`, `title`, `creator`, `type` and `popularity`."""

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

    def rank(self, prefix: str, candidates: Sequence[Candidate]) -> Ranking:
        items = self._items(candidates)
        relevance, podcast_probability = self.score_items(prefix, items)
        probabilities = sigmoid(relevance).tolist()
        hits = [
            Hit(
                items[i].item_id,
                probabilities[i],
                items[i].title,
                items[i].creator,
                items[i].type,
                i,
            )
            for i in np.argsort(-relevance, kind="stable").tolist()
        ]
        return Ranking(hits, podcast_probability)

    def score_items(
        self, prefix: str, items: list[Item]
    ) -> tuple[Float[np.ndarray, " items"], float | None]:
        """The items' logits, and the probability that the prefix is for a podcast."""
        relevance, podcast = self.score_encoded(self._encode_one(prefix, items))
        knows_intent = self.config.intent and self.saw_intents
        chance = float(sigmoid(np.asarray(podcast))) if knows_intent else None
        return np.asarray(relevance)[: len(items)], chance

    def score_encoded(self, inputs: Inputs) -> Scores:
        """`nis_jax.score` for what `encode` gave, in length buckets. It waits for the result."""
        config = _bucketed(self.config, len(inputs.candidates))
        scores: Scores = jitted_score(self.params, inputs, config=config)
        return jax.block_until_ready(scores)

    def compile(self) -> None:
        """Compiles every shape that `rank` uses, so that no later call waits for that."""
        for size in {
            padded_size(2**n, FEWEST_CANDIDATES) for n in range(MAX_CANDIDATES.bit_length())
        }:
            self.score_items("", [Item("", "")] * size)

    def encode(self, prefix: str, candidates: Sequence[Candidate]) -> Inputs:
        """Inputs for `nis_jax.score`, padded to 16, 64, 256 or 1,024 candidates."""
        return self._encode_one(prefix, self._items(candidates))

    def encode_batch(
        self, prefixes: Sequence[str], candidates: Sequence[Sequence[Candidate]]
    ) -> Inputs:
        """As `encode`, with a first axis for the prefixes that is padded to 1, 4, 16, 64, ..."""
        if isinstance(prefixes, str) or len(prefixes) != len(candidates):
            raise NisError(
                "encode_batch takes a list of prefixes, and a list of candidates for each."
            )
        return self._encode(prefixes, [self._items(each) for each in candidates])

    def _encode_one(self, prefix: str, items: list[Item]) -> Inputs:
        inputs = self._encode([prefix], [items])
        return Inputs._make([*(array[0] for array in inputs[:-1]), inputs.items])

    def _encode(self, prefixes: Sequence[str], lists: list[list[Item]]) -> Inputs:
        for prefix in prefixes:
            check_text("The prefix", prefix)
        rows = padded_size(len(lists), 1)
        lengths = pad_rows(np.array(list(map(len, lists)), int), rows)
        is_real = np.arange(padded_size(lengths.max(), FEWEST_CANDIDATES)) < lengths[:, None]
        candidates = np.where(is_real, is_real.cumsum().reshape(rows, -1) - 1, NO_ITEM)
        items = [item for each in lists for item in each]
        item_rows = np.full(is_real.shape, UNSEEN)
        item_rows[is_real] = self.counts.item_rows([item.item_id for item in items])
        prefix_rows = self.counts.prefix_rows([*prefixes, *[""] * (rows - len(prefixes))])
        counts = self.counts.table.look_up(
            np.repeat(prefix_rows, is_real.shape[1], axis=0), item_rows.ravel()
        )
        table = ItemTable.of(Catalog.of(items or [Item("", "")]), self.vocabulary)
        inputs = table.inputs(
            pad_rows(self.vocabulary.prefixes(prefixes), rows),
            candidates.astype(np.int32),
            counts.reshape(*is_real.shape, -1),
        )
        return inputs._replace(items=jax.tree.map(lambda x: pad_rows(x, is_real.size), table.items))

    def _items(self, candidates: Sequence[Candidate]) -> list[Item]:
        if isinstance(candidates, str | Mapping):
            raise NisError("Expected a list of candidates, not a single one.")
        if len(candidates) > MAX_CANDIDATES:
            raise NisError(f"{len(candidates):,} candidates; the limit is {MAX_CANDIDATES:,}.")
        return [self._item(candidate) for candidate in candidates]

    def _item(self, candidate: Candidate) -> Item:
        if isinstance(candidate, str):
            if candidate in self.catalog.index:
                return self.catalog[self.catalog.index[candidate]]
            candidate = {"item_id": candidate}
        if not isinstance(candidate, Mapping):
            raise NisError(f"A candidate is {candidate!r:.60}; expected an ID or a dict of fields.")
        given = {k: candidate[k] for k in Item._fields[:-1] if candidate.get(k) is not None}
        for name in given.keys() - {"popularity"}:
            check_text(f"A candidate's {name}", given[name])
        popularity = given.get("popularity", 0)
        if not isinstance(popularity, numbers.Real) or popularity < 0 or math.isinf(popularity):
            raise NisError(f"A popularity is {popularity!r:.60}; expected a number from 0 up.")

        item_id = given.get("item_id", given.get("title"))
        if item_id in self.catalog.index:
            item = self.catalog[self.catalog.index[item_id]]._replace(**given)
        elif "title" in given:
            item = Item(str(item_id), "")._replace(**given)
        else:
            raise NisError(
                f"The item {item_id!r:.80} is not in the model's catalog. Pass "
                '{"item_id": ..., "title": ...} for it, or load the model with a newer catalog.'
            )
        return item._replace(type=item.type.strip().lower())


@functools.cache
def _bucketed(config: ModelConfig, candidates: int) -> ModelConfig:
    """For a list that nearly fills its padding, with the lengths that names usually have."""
    shares = _BUCKETS_WITH_CREATOR if config.creator else _BUCKETS
    buckets = (Bucket(math.ceil(share * candidates), width) for width, share in shares.items())
    return replace(config, buckets=tuple(buckets))


def check_text(what: str, value: object, limit: int = MAX_FIELD) -> None:
    if not isinstance(value, str):
        raise NisError(f"{what} is {value!r:.60}; expected text.")
    if len(value) > limit:
        raise NisError(f"{what} has {len(value):,} characters; the limit is {limit:,}.")
