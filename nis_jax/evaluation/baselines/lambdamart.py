"""LambdaMART, with everything that NIS is told and with what only a list-aware ranker can know."""

from pathlib import Path
from typing import Any

import jax
import lightgbm
import numpy as np
from jaxtyping import Array, Float

from nis_jax.core.catalog import Catalog
from nis_jax.core.lists import WEIGHT, Blocks, Lists, read_range
from nis_jax.dataset.dataset import Dataset
from nis_jax.evaluation.baselines.pmip import Pmip
from nis_jax.evaluation.baselines.ranker import Prediction
from nis_jax.features.inputs import Inputs, Items, pad_rows, padded_size
from nis_jax.features.schema import Feature, Kind
from nis_jax.features.vocabulary import ItemTable
from nis_jax.metrics.ranking import CUTOFF, is_measurable, ranked_order
from nis_jax.model import head_inputs
from nis_jax.model.matching import match
from nis_jax.runtime.monitor import Monitor

MOST_LISTS = 1_000_000
PAIRS_AT_ONCE = 2048
EXPANDED_AT_ONCE = 15_000
MOST_TREES, PATIENCE = 1500, 40
SETTINGS = {
    "metric": "ndcg",
    "eval_at": [CUTOFF],
    "objective": "lambdarank",
    "learning_rate": 0.1,
    "feature_fraction": 0.6,
    "lambda_l2": 10.0,
    "max_bin": 127,
    "deterministic": True,
    "force_row_wise": True,
    "feature_pre_filter": False,
    "verbosity": -1,
}
TRIED: list[dict[str, Any]] = [{"num_leaves": 7}, {"num_leaves": 31}]


class Features:
    def __init__(self, training: Dataset, catalog: Catalog, taste: bool = True) -> None:
        """`taste` is the factorization's score of each item for the person."""
        schema = training.statistics.schema
        self._schema = tuple(f for f in schema if taste or f.kind not in (Kind.POOL, Kind.EMBEDDED))
        self._table = ItemTable.of(
            catalog, training.vocabulary(), self._schema, training.embeddings.vectors
        )
        self._items, self._pmip = jax.device_put(self._table.items), Pmip(catalog)
        self._intent = catalog.intent

    @property
    def categorical(self) -> list[int]:
        """The columns that hold a category's code."""
        widths = [1 if _is_coded(f) else head_inputs.width(f) for f in self._schema]
        starts = np.cumsum([0, *widths]).tolist()
        return [starts[place] for place, feature in enumerate(self._schema) if _is_coded(feature)]

    def __call__(self, lists: Lists) -> Float[np.ndarray, "pairs features"]:
        shared = self._of_the_schema(lists)
        columns = [
            *shared.values(),
            np.stack(self._within_the_list(lists, shared["popularity"][:, 1]), axis=1),
            self._match_features(lists),
        ]
        return np.concatenate(columns, axis=1, dtype=np.float32)

    def _of_the_schema(self, lists: Lists) -> dict[str, Float[np.ndarray, "pairs values"]]:
        """What the network's heads are given, with each pair as a list of its own."""
        parts: dict[str, list[np.ndarray]] = {}
        for chosen in np.array_split(
            np.arange(len(lists)), 1 + len(lists.item) // EXPANDED_AT_ONCE
        ):
            part = lists.take(chosen)
            inputs = self._table.inputs(part, part.owner, np.arange(len(part.item)), 1)
            padded = [pad_rows(array, padded_size(len(array), 4096)) for array in inputs[:-1]]
            for feature, values in _expanded(
                Inputs._make([*padded, self._items]), self._schema
            ).items():
                columns = np.asarray(values)[: len(part.item), 0]
                if _is_coded(feature):
                    columns = np.where(columns.any(axis=1), columns.argmax(axis=1), np.nan)[:, None]
                parts.setdefault(feature.name, []).append(columns)
        return {f.name: np.concatenate(parts[f.name]) for f in self._schema if f.name in parts}

    def _within_the_list(
        self, lists: Lists, popularity: Float[np.ndarray, " pairs"]
    ) -> list[Float[np.ndarray, " pairs"]]:
        owner = lists.owner
        clicks, recent, relevant = (
            np.expm1(lists.pair_features[name], dtype=np.float32)
            for name in ("item_clicks", "item_recent_clicks", "pair_relevant")
        )
        log_total, log_typed = (
            lists.request_features[name].astype(np.float32)[owner]
            for name in ("all_clicks", "prefix_lists")
        )
        pmip = self._pmip(lists).relevance
        tier = self._pmip.tiers(pmip)

        def share(values: np.ndarray) -> np.ndarray:
            return values / np.bincount(owner, values + 1e-9)[owner]

        def place(values: np.ndarray) -> np.ndarray:
            places = np.empty(len(owner), np.float32)
            places[ranked_order(lists, values)] = lists.position
            return places

        return [
            # Counts grow through the log, and a tree cannot extrapolate. Rates stay in range.
            *(np.log(x + 0.3) - log_total for x in (clicks, recent)),
            np.log(relevant + 0.3) - np.log(clicks + 0.3),
            relevant / np.exp(log_typed),
            self._intent[lists.item],
            tier,
            lists.length[owner],
            *map(share, (clicks + 0.3, relevant, 4.0**tier, (clicks + 0.3) * 4.0**tier)),
            *map(place, (pmip, recent + popularity / 1e3, popularity + 10 * tier)),
        ]

    def _match_features(self, lists: Lists) -> Float[np.ndarray, "pairs features"]:
        prefix = self._table.vocabulary.prefixes(lists.prefix.tolist())
        parts = [
            _match(
                self._items,
                prefix[pad_rows(lists.owner[start : start + PAIRS_AT_ONCE], PAIRS_AT_ONCE)],
                pad_rows(lists.item[start : start + PAIRS_AT_ONCE], PAIRS_AT_ONCE),
            )
            for start in range(0, len(lists.item) + 1, PAIRS_AT_ONCE)
        ]
        return np.concatenate(parts)[: len(lists.item)]


_expanded = jax.jit(head_inputs.expanded, static_argnums=1)


def _is_coded(feature: Feature) -> bool:
    """Trees split best on a category as one column. A list of them needs a column for each."""
    return feature.kind == Kind.CATEGORY and feature.slots == 1


@jax.jit
def _match(items: Items, prefix: Array, item: Array) -> Array:
    text, title_start = jax.numpy.asarray(items.text), jax.numpy.asarray(items.title_start)
    return match(prefix, text[item].T, title_start[item]).features


def train(
    dataset: Dataset, for_the_engine: bool, taste: bool, folder: Path, monitor: Monitor
) -> None:
    """Validation picks the size of the trees and their number.

    `for_the_engine` adds the lists with the engine's candidates, as NIS's training does.
    """
    features = Features(dataset, dataset.catalog, taste)

    def table(blocks: Blocks, **options: Any) -> lightgbm.Dataset:
        lists = read_range(blocks, 0, MOST_LISTS)
        lists = lists.take(np.flatnonzero(is_measurable(lists) & (lists.missed == 0)))
        options |= {"categorical_feature": features.categorical, "params": SETTINGS}
        if WEIGHT in lists.request_features:
            options["weight"] = lists.weight[lists.owner]
        return lightgbm.Dataset(features(lists), lists.label, group=lists.length, **options)

    training = table(dataset.training(again=for_the_engine))
    validation = table(dataset.splits["validation"], reference=training)
    results = []
    for choice in TRIED:
        booster = lightgbm.train(
            SETTINGS | choice,
            training,
            MOST_TREES,
            valid_sets=[validation],
            callbacks=[lightgbm.early_stopping(PATIENCE, verbose=False)],
        )
        ndcg = booster.best_score["valid_0"][f"ndcg@{CUTOFF}"]
        monitor.notice(f"  {choice}: {booster.best_iteration} trees, validation NDCG@10 {ndcg:.4f}")
        results.append((ndcg, booster.model_to_string()))
    (folder / "trees.txt").write_text(max(results)[1])


class LambdaMart:
    def __init__(self, folder: Path, training: Dataset, catalog: Catalog, taste: bool) -> None:
        self._booster = lightgbm.Booster(model_str=(folder / "trees.txt").read_text())
        self._features = Features(training, catalog, taste)

    def __call__(self, lists: Lists) -> Prediction:
        return Prediction(np.asarray(self._booster.predict(self._features(lists))))
