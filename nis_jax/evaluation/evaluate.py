"""`nis evaluate`: runs and baselines on one set of lists."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from nis_jax.core.errors import NisError
from nis_jax.core.lists import Lists
from nis_jax.dataset.counting import MIN_PEOPLE
from nis_jax.dataset.data import Data
from nis_jax.dataset.dataset import SPLITS
from nis_jax.evaluation import slices
from nis_jax.evaluation.baselines.ranker import Prediction, Ranker
from nis_jax.evaluation.baselines.registry import Baselines, parse_names
from nis_jax.evaluation.choosing import select
from nis_jax.evaluation.comparison import compare, intent_quality
from nis_jax.evaluation.decision import add_decision
from nis_jax.evaluation.runs import Run, open_runs
from nis_jax.evaluation.selection import Selection
from nis_jax.evaluation.worth import with_signal_shuffled
from nis_jax.features.schema import Feature
from nis_jax.io.finding import PathOrFrame
from nis_jax.io.options import ReadOptions
from nis_jax.io.scores import read_scores
from nis_jax.metrics.classification import calibration
from nis_jax.metrics.ranking import is_measurable, ranked_order, ranking_metrics
from nis_jax.metrics.significance import Resampler, interval
from nis_jax.runtime import devices, hosts
from nis_jax.runtime.monitor import Monitor

RUNS_BETWEEN_RELEASES = 2
"""Runs of one shape share their compiled programs, but a process can hold only so many."""


@dataclass(frozen=True)
class Options:
    """The options of `nis evaluate`."""

    runs: Sequence[str]
    data: Data | None = None
    engine: bool = False
    split: str = "test"
    sample: int | None = None
    baselines: Sequence[str] | None = None
    scores: Mapping[str, PathOrFrame] = field(default_factory=dict)
    reading: ReadOptions = field(default_factory=ReadOptions)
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
    without_signals: dict[Feature, Prediction] = field(default_factory=dict)
    """The first run's, with each of the user's own signals shuffled in turn."""

    def ranked(self) -> dict[str, Lists]:
        """Each ranker's order of the lists that are measured."""
        lists = self.selection.lists
        measured = np.flatnonzero(is_measurable(lists))
        return {
            name: lists.reordered(ranked_order(lists, prediction.relevance)).take(measured)
            for name, prediction in self.predictions.items()
        }


def choose(options: Options, monitor: Monitor) -> tuple[list[Run], Selection, Baselines, list[str]]:
    """The runs, the lists, and the baselines with the names of those wanted."""
    if options.split not in SPLITS[1:]:
        raise NisError(f'The split is "{options.split}"; expected test or validation.')

    def on_this_host() -> tuple[list[Run], Selection, list[str]]:
        names = parse_names(["pmip"] if options.baselines is None else options.baselines)
        runs = open_runs(options.runs)
        which = options.data, options.split, options.sample, options.slice_by
        selection = select(runs, *which, monitor, options.engine)
        if "logged" in names and not selection.has_logged_order:
            raise NisError("There is no logged order: the logs lack a rank column or candidates.")
        names += ["logged"] * (options.baselines is None and selection.has_logged_order)
        every = [*(run.name for run in runs), *names, *options.scores]
        for name in {name for name in every if every.count(name) > 1}:
            raise NisError(f'Two rankers are called "{name}". Rename the folder or the --scores.')
        return runs, selection, names

    runs, selection, names = hosts.together(on_this_host)
    budgets = options.bert_model, options.bert_steps, options.lstm_steps
    for_the_engine = options.engine or runs[0].dataset.summary.retrieved
    baselines = Baselines(runs[0].folder, runs[0].dataset, monitor, *budgets, for_the_engine)
    return runs, selection, baselines, names


def predict(options: Options, monitor: Monitor) -> Evaluation:
    """On several hosts, each calls it and scores its share of the lists."""
    runs, selection, baselines, names = choose(options, monitor)
    catalog, split, people = selection.catalog, selection.split, selection.people
    lists = hosts.together(lambda: runs[0].counted(selection.lists, catalog, split, people))
    given = hosts.together(
        lambda: {
            name: Prediction(read_scores(path, lists, catalog, options.reading))
            for name, path in options.scores.items()
        }
    )
    without_signals = {}
    for feature in runs[0].model.config.features:
        if feature.is_own and (shuffled := with_signal_shuffled(feature, lists, catalog)):
            without_signals[feature] = sharded(runs[0].ranker(shuffled[1]), shuffled[0])
    predictions = {}
    for run in each_in_turn(runs):
        own = lists if run is runs[0] else run.counted(lists, catalog, split, people)
        predictions[run.name] = sharded(run.ranker(catalog), own)
    for name in names:
        predictions[name] = sharded(baselines.ranker(name, catalog), lists)
    return Evaluation(runs, replace(selection, lists=lists), predictions | given, without_signals)


def each_in_turn(runs: Sequence[Run]) -> Iterator[Run]:
    for done, run in enumerate(runs):
        if done and done % RUNS_BETWEEN_RELEASES == 0:
            devices.release_programs()
        yield run


def sharded(ranker: Ranker, lists: Lists) -> Prediction:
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
    if evaluation.without_signals:
        first = measured[evaluation.runs[0].name]
        result["signals"] = _worth(evaluation, first["ndcg@10"], resampler)
    add_decision(result, measured, selection, resampler, len(evaluation.runs), old)
    return result


def _worth(evaluation: Evaluation, ndcg: np.ndarray, resampler: Resampler) -> dict[str, Any]:
    """The NDCG@10 that the first run loses when each signal is shuffled."""
    worth = {}
    for feature, prediction in evaluation.without_signals.items():
        gain = ndcg - ranking_metrics(evaluation.selection.lists, prediction.relevance)["ndcg@10"]
        worth[feature.name] = {
            "level": feature.level.value,
            "kind": feature.kind.value,
            "ndcg@10": float(np.nanmean(gain)),
            "interval": interval(resampler.means(gain)),
            "p": resampler.p_value(gain),
        }
    return worth
