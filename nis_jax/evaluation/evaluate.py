"""`nis evaluate`: runs and baselines on one set of lists."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from etils import epath

from nis_jax import devices, storage
from nis_jax.baselines.pmip import Pmip
from nis_jax.baselines.ranker import Prediction, Ranker, logged_order
from nis_jax.catalog import Catalog
from nis_jax.dataset.store import open_dataset
from nis_jax.features.lists import Lists, read_range
from nis_jax.features.vocabulary import ItemTable
from nis_jax.metrics.ranking import intent_correct, ranking_metrics
from nis_jax.model import saved
from nis_jax.model.list_scorer import ListScorer
from nis_jax.model.model import Model
from nis_jax.training.run_folder import RunFolder


def model_ranker(model: Model, catalog: Catalog) -> Ranker:
    table = ItemTable.of(catalog, model.vocabulary)
    scorer = ListScorer(model.config, table, devices.replicate(table.items))
    params = devices.replicate(model.params)

    def ranker(lists: Lists) -> Prediction:
        relevance, podcast = scorer(params, lists)
        return Prediction(relevance, podcast if model.config.intent else None)

    return ranker


def evaluate(runs: Sequence[str], split: str = "test") -> dict[str, Any]:
    run = RunFolder(epath.Path(runs[0]))
    model = saved.load(run.path)
    dataset = open_dataset(run.dataset())
    rankers = {storage.absolute(run.path).name: model_ranker(model, dataset.catalog)}
    rankers["pmip"] = Pmip(dataset, dataset.catalog)
    if dataset.summary.has_logged_order:
        rankers["logged"] = logged_order
    lists = read_range(dataset.splits[split], 0, sum(dataset.splits[split].sizes))
    results = {}
    for name, ranker in rankers.items():
        prediction = ranker(lists)
        measured = ranking_metrics(lists, prediction.relevance)
        if prediction.podcast is not None:
            measured["intent_accuracy"] = intent_correct(lists, prediction.podcast)
        results[name] = {
            k: float(np.nanmean(v)) for k, v in measured.items() if not np.isnan(v).all()
        }
    return {"rankers": results}
