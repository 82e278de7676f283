"""`nis evaluate`: runs and baselines on one set of lists."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from nis_jax import devices
from nis_jax.baselines.ranker import Prediction, Ranker, model_ranker
from nis_jax.baselines.registry import Baselines, parse_names
from nis_jax.dataset.counting import MIN_PEOPLE
from nis_jax.dataset.source import Source
from nis_jax.errors import NisError
from nis_jax.evaluation import gate, slices
from nis_jax.evaluation.comparison import compare, extremes, intent_quality
from nis_jax.evaluation.runs import Run, open_runs
from nis_jax.evaluation.selection import Selection, select
from nis_jax.features.lists import Lists
from nis_jax.logs.options import ReadOptions
from nis_jax.logs.scores import read_scores
from nis_jax.metrics.classification import calibration
from nis_jax.metrics.ranking import is_measurable, ranking_metrics
from nis_jax.metrics.significance import Resampler
from nis_jax.monitor import Monitor
from nis_jax.training import hosts

RUNS_BETWEEN_RELEASES = 2
"""Runs of one shape share their compiled programs, but a process can hold only so many."""


@dataclass(frozen=True)
class Request:
    """The options of `nis evaluate`."""

    runs: Sequence[str]
    data: Source | None = None
    split: str = "test"
    sample: int | None = None
    baselines: Sequence[str] | None = None
    scores: Mapping[str, str] = field(default_factory=dict)
    options: ReadOptions = field(default_factory=ReadOptions)
    slice_by: str | None = None
    bert_model: str = "google-bert/bert-base-uncased"
    bert_steps: int | None = None
    lstm_steps: int | None = None


@dataclass(frozen=True)
class Evaluation:
    runs: list[Run]
    selection: Selection
    """Its lists have the first run's click counts."""
    predictions: dict[str, Prediction]
    """The runs come first."""


def predict(request: Request, monitor: Monitor) -> Evaluation:
    """On several hosts, each calls it and scores its share of the lists."""

    def choose() -> tuple[list[Run], Selection, list[str]]:
        names = parse_names(["pmip"] if request.baselines is None else request.baselines)
        runs = open_runs(request.runs)
        selection = select(
            runs, request.data, request.split, request.sample, request.slice_by, monitor
        )
        if "logged" in names and not selection.has_logged_order:
            raise NisError("There is no logged order: the logs lack a rank column or candidates.")
        names += ["logged"] * (request.baselines is None and selection.has_logged_order)
        every = [*(run.name for run in runs), *names, *request.scores]
        for name in {name for name in every if every.count(name) > 1}:
            raise NisError(f'Two rankers are called "{name}". Rename the folder or the --scores.')
        lists = runs[0].counted(selection.lists, selection.catalog, request.split)
        return runs, replace(selection, lists=lists), names

    runs, selection, names = hosts.together(choose)
    lists, catalog = selection.lists, selection.catalog
    given = hosts.together(
        lambda: {
            name: Prediction(read_scores(path, lists, catalog, request.options))
            for name, path in request.scores.items()
        }
    )
    predictions = {}
    for done, run in enumerate(runs):
        if done and done % RUNS_BETWEEN_RELEASES == 0:
            devices.release_programs()
        own = lists if run is runs[0] else run.counted(lists, catalog, request.split)
        predictions[run.name] = _sharded(model_ranker(run.model, catalog), own)
    options = request.bert_model, request.bert_steps, request.lstm_steps
    baselines = Baselines(runs[0].folder, runs[0].dataset, monitor, *options)
    for name in names:
        predictions[name] = _sharded(baselines.ranker(name, catalog), lists)
    return Evaluation(runs, selection, predictions | given)


def _sharded(ranker: Ranker, lists: Lists) -> Prediction:
    mine = hosts.together(lambda: ranker(lists.take(np.array(hosts.share(len(lists)), int))))
    relevance = np.concatenate(hosts.gather(mine.relevance))
    podcast = None if mine.podcast is None else np.concatenate(hosts.gather(mine.podcast))
    return Prediction(relevance, podcast)


def summarize(
    evaluation: Evaluation, slice_by: str | None = None, old: str | None = None
) -> dict[str, Any]:
    """What `--json` prints. `docs/evaluation.md` describes it. `old` names the gate's ranker."""
    selection, predictions = evaluation.selection, evaluation.predictions
    lists, catalog = selection.lists, selection.catalog
    resampler, everything = Resampler(selection.resampled), {"all": np.ones(len(lists), bool)}
    measured = {name: ranking_metrics(lists, p.relevance) for name, p in predictions.items()}
    groups = slices.standard_slices(lists, catalog, evaluation.runs[0].dataset)
    if slice_by and selection.tags is not None:
        groups[slice_by] = slices.by_value(lists, selection.tags)
        if groups[slice_by][slices.OTHERS].any():
            selection = selection.noting(
                f"{slices.OTHERS} has the values of {slice_by} that are rare, or that fewer than "
                f"{MIN_PEOPLE} people share."
            )
    lengths = slices.by_exact_length(lists)
    ndcg = {name: {"ndcg@10": metrics["ndcg@10"]} for name, metrics in measured.items()}

    result = selection.described() | compare(measured, everything, resampler)["all"]
    result |= {
        "left_out": int((~is_measurable(lists)).sum()),
        "slices": {name: compare(measured, group, resampler) for name, group in groups.items()},
        "by_length": compare(ndcg, lengths, resampler),
    }
    if (lists.label != lists.clicked).any():
        raw = replace(lists, label=lists.clicked)
        on_clicks = {name: ranking_metrics(raw, p.relevance) for name, p in predictions.items()}
        result["raw_clicks"] = compare(on_clicks, everything, resampler).get("all")

    for run in evaluation.runs:
        own, (relevance, podcast) = result["rankers"][run.name], predictions[run.name]
        own["calibration"] = calibration(relevance, lists.label)
        if podcast is not None and (intent := intent_quality(lists, podcast, everything | lengths)):
            own["intent_accuracy"], own["intent_auc"] = (
                intent["all"]["accuracy"],
                intent["all"]["auc"],
            )
            own["intent"] = intent
    first, *others = measured
    if rivals := others[len(evaluation.runs) - 1 :] or others:
        rival = max(rivals, key=lambda name: result["rankers"][name]["ndcg@10"])
        gain = measured[first]["ndcg@10"] - measured[rival]["ndcg@10"]
        result["prefixes"] = {"against": rival} | extremes(lists, catalog, gain)
    if old:
        gain = measured[first]["ndcg@10"] - measured[old]["ndcg@10"]
        result["gate"] = gate.verdict(first, old, gain, resampler)
        if old != first:  # The one planned test needs no correction, and its mark must agree.
            result["rankers"][old]["p"]["ndcg@10"] = result["gate"]["p"]
    return result
