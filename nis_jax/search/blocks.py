"""One block of candidates, from retrieval to the order in which it is shown."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from nis_jax.core.catalog import PODCAST, UNKNOWN_INTENT
from nis_jax.core.lists import Lists
from nis_jax.core.request import Request
from nis_jax.features.compute import featurized, unanswered
from nis_jax.features.inputs import sigmoid
from nis_jax.features.listening import Listener, with_history
from nis_jax.features.vocabulary import ItemTable
from nis_jax.retrieval.retriever import Found
from nis_jax.search.arrange import arrange
from nis_jax.search.changes import Stock
from nis_jax.search.path import as_matched, with_found

INTENT_HEAD_WEIGHT = 0.005
"""It counts as a hit with this score."""


class Block(NamedTuple):
    """Best first."""

    item: Int[np.ndarray, " n"]
    score: Float[np.ndarray, " n"]
    played: Bool[np.ndarray, " n"]
    podcast_probability: float | None
    explanations: list[dict[str, Any]] | None


def ranked(
    stock: Stock, request: Request, listener: Listener | None, found: Found, explain: bool
) -> Block:
    model = stock.model
    lists = with_found(unanswered([request], model.config.features), [found])
    lists = featurized(lists, model.catalog, model.counts, stock.encoded.count_rows(found.item))
    if listener is not None:
        creator = model.audience.creators.of_item[found.item]
        lists = with_history(lists, found.item, creator, [listener], model.audience)
    relevance, podcast_probability = model.score_list(lists, _table(stock, lists, found))
    if podcast_probability is not None:
        intents = model.catalog.intent[found.item]
        podcast_probability = _given_the_hits(podcast_probability, sigmoid(relevance), intents)

    order, relevance = arrange(lists, relevance, model.catalog)
    if found.pinned:
        places = [*range(found.pinned), *(place for place in order if place >= found.pinned)]
        by_place = relevance[np.argsort(order)]
        order, relevance = places, np.maximum.accumulate(by_place[places][::-1])[::-1]
    explanations = None
    if explain:
        items = model.catalog.take(found.item.tolist())
        values = model.feature_values(lists, items, request.context)
        explanations = [{"sources": found.sources(i), "features": values[i]} for i in order]
    shown = np.array(order, int)
    played = lists.pair_features.get("item_plays", np.zeros(len(order)))[shown] > 0
    scores = sigmoid(relevance)
    return Block(found.item[shown], scores, played, podcast_probability, explanations)


def _given_the_hits(
    podcast: float, scores: Float[np.ndarray, " n"], intents: Int[np.ndarray, " n"]
) -> float:
    """The intent head cannot know what this catalog holds, so it decides only among weak hits."""
    of_podcasts, of_all = scores @ (intents == PODCAST), scores @ (intents != UNKNOWN_INTENT)
    return float((of_podcasts + INTENT_HEAD_WEIGHT * podcast) / (of_all + INTENT_HEAD_WEIGHT))


def _table(stock: Stock, lists: Lists, found: Found) -> ItemTable:
    """A row for each candidate. Only a title that is respelled for this query is encoded now."""
    model = stock.model
    table = stock.encoded.table(model, found.item)
    others = np.flatnonzero(found.other_name)
    if not len(others):
        return table
    items = model.catalog.take(found.item[others].tolist())
    match = {"match": lists.pair_features["match"][others]}
    their_own = lists.with_candidates([len(items)], np.arange(len(items)), match)
    read, names = as_matched(their_own, replace(items, fields={}))
    if len(names) > len(items):
        respelled = model.vocabulary.items(names.take(read.item.tolist()), ())
        for column, values in zip(table.items[:3], respelled, strict=False):
            column[others] = values
    return table
