"""`nis ablate`: the paper's model and its three ablations, over several seeds."""

from typing import Any

import numpy as np
from etils import epath

from nis_jax.dataset.data import Data
from nis_jax.evaluation import slices
from nis_jax.evaluation.comparison import compare
from nis_jax.evaluation.evaluate import Evaluation, Options, predict
from nis_jax.metrics.ranking import METRICS, ranking_metrics
from nis_jax.metrics.significance import Resampler
from nis_jax.runtime import formats, hosts
from nis_jax.runtime.monitor import Monitor
from nis_jax.training.config import Config
from nis_jax.training.run import train
from nis_jax.training.run_folder import RunFolder

VARIANTS = {
    "full": {},
    "no-intent": {"intent": False},
    "no-item-embedding": {"item_embedding": False},
    "neither": {"intent": False, "item_embedding": False},
}


def ablate(
    source: Data, out: epath.Path, config: Config, seeds: int, monitor: Monitor
) -> dict[str, Any]:
    """Each run has a folder under `out`. Finished ones are kept, so this resumes too."""

    def claim() -> None:
        formats.ABLATION.check_ours_or_empty(out)
        formats.ABLATION.write(out, {})

    hosts.on_leader(claim)
    names = {variant: [f"{variant}-{seed}" for seed in range(seeds)] for variant in VARIANTS}
    for seed in range(seeds):
        for variant, changes in VARIANTS.items():
            folder = RunFolder(out / names[variant][seed])
            monitor.notice(f"\n{folder.path}")
            changed = config.updated({"model": changes, "training": {"seed": seed}})
            train(source, folder.path, changed, monitor)
            source = Data([str(folder.dataset())])  # The first run prepares the logs for all.

    runs = [str(out / name) for variant in names.values() for name in variant]
    return over_seeds(predict(Options(runs, baselines=[]), monitor), names)


def over_seeds(evaluation: Evaluation, names: dict[str, list[str]]) -> dict[str, Any]:
    """Compares groups of rankers, each by its mean on every list. The first group is tested."""
    lists = evaluation.selection.lists
    by_run = {
        name: ranking_metrics(lists, p.relevance) for name, p in evaluation.predictions.items()
    }
    means = {
        group: {metric: np.mean([by_run[n][metric] for n in own], axis=0) for metric in METRICS}
        for group, own in names.items()
    }
    everything = {"all": np.ones(len(lists), bool)}
    resampler = Resampler(evaluation.selection.resampled)
    result: dict[str, Any] = compare(means, everything, resampler)["all"]
    for group, own in names.items():
        result["rankers"][group]["seeds"] = [float(np.nanmean(by_run[n]["ndcg@10"])) for n in own]
    result["slices"] = {
        name: compare(means, group, resampler) for name, group in slices.of_requests(lists).items()
    }
    return evaluation.selection.described() | result
