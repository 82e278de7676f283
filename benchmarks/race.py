"""The time to one validation NDCG, for nis-jax and for the tuned PyTorch peer.

Usage: python benchmarks/race.py DATASET [--width 128 --layers 4 --steps 300]

Both start from the same weights, with the same optimizer and schedule. The peer trains for --steps
on lists in random order, and its NDCG is the one to reach. nis-jax trains for as many steps, and if
it falls short, again for more. Compilation, and tokenizing for the peer, are left out.
"""

import argparse
import time

import jax
import numpy as np
import torch
from etils import epath
from torch_peers import Tuned, torch_batch
from workload import batch_of, timed, trained

from nis_jax.core.lists import Lists, read_range
from nis_jax.dataset.batches import Batcher
from nis_jax.dataset.store import open_dataset
from nis_jax.metrics.ranking import is_measurable, ranking_metrics
from nis_jax.model.initial import starting_from_clicks
from nis_jax.model.scorer import init_params
from nis_jax.model.speed.list_scorer import ListScorer
from nis_jax.runtime import devices
from nis_jax.training.config import PAPER, Config
from nis_jax.training.step import rate_schedule

LISTS, CANDIDATES, VALIDATION_LISTS = 128, 8, 5000
MORE_STEPS = (1, 1.25, 1.5, 2, 3)


class Race:
    def __init__(self, folder: str, config: Config) -> None:
        dataset = open_dataset(epath.Path(folder))
        self._config, self._train = config, dataset.splits["train"]
        self._table = dataset.item_table(dataset.vocabulary(), ())
        lists = read_range(dataset.splits["validation"], 0, VALIDATION_LISTS)
        self._validation = lists.take(np.flatnonzero(is_measurable(lists)))
        self._first = jax.device_get(init_params(jax.random.key(0), config.model, 1))
        clicks = dataset.statistics.clicks[0]
        self._first["item_table"] = starting_from_clicks(self._table, clicks, 1)
        self._scorer = ListScorer(config.model, self._table, devices.replicate(self._table.items))

    def untrained(self) -> float:
        return self._ndcg(self._scorer(devices.replicate(self._first), self._validation)[0])

    def peer(self) -> tuple[float, float, int]:
        """Its NDCG, its seconds, and the pairs that it trained on."""
        config, items = self._config, self._table.items
        lists = read_range(self._train, 0, sum(self._train.sizes))
        order = np.resize(
            np.random.default_rng(0).permutation(len(lists)), (config.training.steps, LISTS)
        )
        batcher = Batcher(self._table, CANDIDATES)
        batches = [batcher.batch(lists.take(each), 0, np.arange(LISTS), LISTS) for each in order]

        def trial(buckets: int) -> float:
            step = Tuned(self._first, config, compiled=False).trainer(
                torch_batch(batches[0], items, config, buckets)
            )
            return min(timed(step) for _ in range(4))

        buckets = min((3, 5, 10, 20), key=trial)
        ready = [torch_batch(batch, items, config, buckets) for batch in batches]
        shares = np.asarray(rate_schedule(config.training)(np.arange(len(ready)))).tolist()
        peer, started = Tuned(self._first, config, compiled=False), time.perf_counter()
        for batch, share in zip(ready, shares, strict=True):
            peer.set_rate(share)
            peer.trainer(batch)()
        seconds = time.perf_counter() - started
        parts = np.array_split(np.arange(len(self._validation)), 30)
        scores = [self._peer_scores(peer, self._validation.take(part)) for part in parts]
        pairs = sum(np.count_nonzero(batch.pair_weight) for batch in batches)
        return self._ndcg(np.concatenate(scores)), seconds, pairs

    def ours(self, steps: int) -> tuple[float, float, int]:
        config = self._config.updated({"training": {"steps": steps}})
        run = trained(config, self._train, self._table, self._first)
        scores = self._scorer(devices.replicate(run.params), self._validation)[0]
        return self._ndcg(scores), run.seconds, run.pairs

    def _peer_scores(self, peer: Tuned, lists: Lists) -> np.ndarray:
        batch = torch_batch(batch_of(lists, self._table), self._table.items, self._config, 10)
        return peer.scorer(batch)()[0].cpu().numpy()[lists.owner, lists.position]

    def _ndcg(self, scores: np.ndarray) -> float:
        return float(ranking_metrics(self._validation, scores)["ndcg@10"].mean())


def report(name: str, steps: int, ndcg: float, seconds: float, pairs: int) -> None:
    rate = f"{pairs / seconds:,.0f} pairs/s"
    print(f"{name}: NDCG@10 {ndcg:.4f} after {steps} steps, {seconds:.1f} s, {rate}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset")
    parser.add_argument("--width", type=int, default=64)
    parser.add_argument("--layers", type=int, default=2)
    parser.add_argument("--steps", type=int, default=500)
    given = parser.parse_args()
    devices.configure_process()  # Its malloc settings serve PyTorch too.
    size = {"width": given.width, "mlp_width": 2 * given.width, "layers": given.layers, "heads": 4}
    training = {"steps": given.steps, "batch_size": LISTS, "candidates": CANDIDATES}
    rate = {"learning_rate": 0.6 / (given.width * given.layers), "validations": 1}
    race = Race(given.dataset, PAPER.updated({"model": size, "training": training | rate}))
    print(f"JAX {jax.__version__}, PyTorch {torch.__version__}; untrained: {race.untrained():.4f}")
    target, theirs, pairs = race.peer()
    report("Tuned PyTorch", given.steps, target, theirs, pairs)
    for steps in (round(given.steps * more) for more in MORE_STEPS):
        ndcg, seconds, pairs = race.ours(steps)
        report("nis-jax", steps, ndcg, seconds, pairs)
        if ndcg >= target:
            print(f"nis-jax gets there in {seconds / theirs:.2f} of the peer's time.")
            break
