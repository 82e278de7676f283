"""The parts of `accelerator.py`. Each yields its figures as it gets them."""

import json
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
import workload
from catalogs import invented_in_ascii
from etils import epath

import nis_jax
from nis_jax.dataset.dataset import InMemory
from nis_jax.metrics.ranking import ranking_metrics
from nis_jax.model.scorer import Params, jitted_score
from nis_jax.model.speed.list_scorer import ListScorer
from nis_jax.runtime import devices, storage
from nis_jax.runtime.monitor import Monitor
from nis_jax.training.checkpoints import Checkpoints
from nis_jax.training.config import DEFAULT, PAPER, Config
from nis_jax.training.loop import Trainer

PAPER_LISTS = 6_000_000


class Stop(Exception):
    pass


def scores(small: bool) -> Iterator[dict]:
    yield {
        "device": f"{jax.device_count()} × {jax.devices()[0].device_kind}, JAX {jax.__version__}"
    }
    catalog = invented_in_ascii(3000)
    model, lists = replace(nis_jax.load(), catalog=catalog), workload.typed_lists(catalog, 20)
    ids = np.split(np.array(catalog.item_id)[lists.item], lists.start[1:])
    inputs = model.encode_batch(lists.prefix[:64].tolist(), [each.tolist() for each in ids[:64]])
    ours = jitted_score(model.params, inputs, config=replace(model.config, dtype="bfloat16"))
    on_the_cpu = jax.device_put(jax.device_get((model.params, inputs)), jax.devices("cpu")[0])
    exact = jitted_score(*on_the_cpu, config=model.config)
    yield {"logit_gap": float(np.abs(np.array(ours.relevance) - np.array(exact.relevance)).max())}


class _Lesson:
    """The paper preset, on a task that it can learn only by matching characters."""

    def __init__(self, small: bool) -> None:
        catalog = invented_in_ascii(5000)
        training = {"steps": 60 if small else 400, "batch_size": 128, "candidates": 8}
        self._config = PAPER.updated({"training": training | {"validations": 2}})
        self._table = workload.item_table(catalog, self._config.model, len(catalog))
        self._train = workload.bundled(workload.typed_lists(catalog, 8000))
        self._validation = workload.typed_lists(catalog, 200 if small else 1500, seed=1)
        items = devices.replicate(self._table.items)
        self._scorer = ListScorer(self._config.model, self._table, items)

    def trainer(self, folder: Path) -> Trainer:
        checkpoints = Checkpoints(epath.Path(folder))
        return Trainer(self._config, self._train, None, self._table, checkpoints, Monitor())

    def ndcg(self, params: Params) -> float:
        relevance, _ = self._scorer(devices.replicate(params), self._validation)
        return float(np.nanmean(ranking_metrics(self._validation, relevance)["ndcg@10"]))

    def finished(self, trainer: Trainer) -> float:
        trainer.run(3600, lambda history: None)
        return self.ndcg(trainer.best_params)


def training_on_the_cpu(small: bool) -> Iterator[dict]:
    lesson = _Lesson(small)
    with storage.scratch() as folder:
        yield {"cpu_ndcg": lesson.finished(lesson.trainer(folder))}


def training(small: bool) -> Iterator[dict]:
    def stop_after_the_first_checkpoint(history) -> None:
        if len(history.points) > 1:
            raise Stop

    devices.compute_dtype = lambda: "bfloat16"  # In a rehearsal too.
    lesson = _Lesson(small)
    with storage.scratch() as folder:
        trainer = lesson.trainer(folder)
        first = lesson.ndcg(trainer.best_params)
        with suppress(Stop):
            trainer.run(3600, stop_after_the_first_checkpoint)
        yield {"first_ndcg": first, "ndcg": lesson.ndcg(trainer.best_params)}
        resumed = lesson.trainer(folder)
        yield {"resumed_from": resumed.step, "resumed_ndcg": lesson.finished(resumed)}


def speed(small: bool) -> Iterator[dict]:
    """On pairs that are all distinct, so sharing them gives nis-jax nothing."""
    from speed import Contest, at_size

    contest = Contest(at_size(64, 2), invented_in_ascii(20_000), seconds=1.0)
    lists = 32 if small else 4096
    # PyTorch's compiler may outlast the time limit, so the eager figures are given first.
    for modes in (["eager"], ["eager", "compiled"])[: 1 if small else 2]:
        times = contest.training_times(lists, modes)
        ours = times.pop("nis-jax")[1]
        ratios = {name.partition(",")[0]: theirs / ours for name, (_, theirs) in times.items()}
        rate = lists * workload.CANDIDATES / ours
        yield ratios | {"pairs_a_second": rate, "forms": " or ".join(modes)}


def epoch(small: bool) -> Iterator[dict]:
    """Every list is full and has a relevant item, and no two share a pair."""
    catalog, size = invented_in_ascii(20_000), 256 if small else 4096
    made = workload.random_lists(catalog, 16 * size)
    steps = 8 if small else -(-PAPER_LISTS // size)
    train = InMemory(made, np.resize(np.arange(len(made)), steps * size))
    table = workload.item_table(catalog, DEFAULT.model)
    settings = {"steps": steps, "batch_size": size, "candidates": workload.CANDIDATES}
    config = Config(DEFAULT.model.reading(table.schema), replace(DEFAULT.training, **settings))
    run = workload.trained(config, train, table)
    yield {"epoch_pairs": steps * size * workload.CANDIDATES, "epoch_seconds": run.seconds}
    if peak := (jax.local_devices()[0].memory_stats() or {}).get("peak_bytes_in_use"):
        yield {"peak_gigabytes": peak / 1e9}


if __name__ == "__main__":
    part, out, is_small = sys.argv[1:]
    devices.configure_process()
    if problem := devices.unused_accelerator():
        sys.exit(problem)
    figures: dict = {}
    for more in globals()[part](bool(int(is_small))):
        figures |= more
        Path(out).write_text(json.dumps(figures))
