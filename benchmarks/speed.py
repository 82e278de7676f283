"""The paper preset's training step and scorer against two PyTorch peers, on this machine's device.

On a machine with several GPUs, choose one with CUDA_VISIBLE_DEVICES.
"""

import argparse
import os
from collections.abc import Callable, Sequence
from typing import Any

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # PyTorch needs the card too.

import jax
import numpy as np
import torch
import workload
from catalogs import add_catalog_option, plain_catalog
from ours import Ours
from torch_peers import DEVICE, Stock, Tuned, torch_batch

from nis_jax.core.catalog import Catalog
from nis_jax.dataset.batches import Batch
from nis_jax.features.counts import ClickCounts
from nis_jax.model import encoder
from nis_jax.model.model import Model
from nis_jax.model.scorer import init_params
from nis_jax.model.tokens import lay_out
from nis_jax.runtime import devices
from nis_jax.training.config import PAPER, Config

ON_GPU = DEVICE.type == "cuda"
BATCHES = (256, 4096) if ON_GPU else (32, 128)
PEER_BUCKETS = {1: (2, 5), 32: (5, 10), 128: (10, 20), 256: (2, 5), 4096: (5, 10)}
"""The peers try these numbers of length buckets, for a batch of that many lists."""
MODES = ("eager", "compiled")
TOLERANCE = 0.15 if ON_GPU else 1e-3
CARD_LIMITS = {"H100": (989e12, 3.35e12), "H200": (989e12, 4.8e12)}
"""NVIDIA's figures for the SXM cards: dense bfloat16 operations, and bytes, a second."""


def at_size(width: int, layers: int) -> Config:
    size = {"width": width, "mlp_width": 2 * width, "layers": layers, "heads": 4}
    return PAPER.updated({"model": size})


class Contest:
    def __init__(self, config: Config, catalog: Catalog, seconds: float) -> None:
        torch._dynamo.config.recompile_limit = 64
        self._config, self._seconds, self._catalog = config, seconds, catalog
        self._table = workload.item_table(self._catalog, config.model)
        rng = np.random.default_rng(0)
        fresh = init_params(jax.random.key(0), config.model, self._table.vocabulary.item_rows)
        self._params = jax.tree.map(lambda x: np.float32(x + rng.normal(0, 0.05, x.shape)), fresh)

    def scoring(self, lists: int) -> None:
        batch = self._batch(lists)
        given = workload.random_lists(self._catalog, lists)
        ours = self._ours(lists).scorer(given, self._params)
        peers = self._peers(batch, "scorer")
        times = self._race({"nis-jax": ours} | peers)
        self._agree(ours(), peers)
        self._report(f"Scoring {lists} lists", batch, times, passes=1)

    def training(self, lists: int) -> None:
        times = self.training_times(lists, MODES)
        self._report(f"Training on {lists} lists", self._batch(lists), times, passes=3)

    def training_times(self, lists: int, modes: Sequence[str]) -> dict[str, tuple[float, float]]:
        batch = self._batch(lists)
        ours = self._ours(lists).trainer(batch, params=self._params)
        return self._race({"nis-jax": ours} | self._peers(batch, "trainer", modes))

    def one_prefix(self) -> None:
        """As `rank` scores it, once its look-ups are done. The time is for 8 lists in turn."""
        model = Model(
            self._config.model,
            jax.device_put(self._params),
            self._table.vocabulary,
            self._catalog,
            ClickCounts(),
        )
        lists = workload.random_lists(self._catalog, 8, 50)
        batch = workload.batch_of(lists, self._table)
        batch = batch._replace(item_row=0 * batch.item_row)
        ids = np.array(self._catalog.item_id)[batch.candidates].tolist()
        inputs = list(map(model.encode, lists.prefix, ids))
        singly = [
            self._peers(Batch(*(array[[n]] for array in batch)), "scorer")
            for n in range(len(lists))
        ]
        runners = {"nis-jax": lambda: [model.score_encoded(each) for each in inputs]} | {
            name: lambda name=name: [peers[name]() for peers in singly] for name in singly[0]
        }
        times = self._race(runners)
        relevance, podcast = model.score_encoded(inputs[0])
        self._agree((relevance[:50], podcast), singly[0])
        self._report("Scoring one prefix against 50", batch, times, passes=1)

    def _batch(self, lists: int) -> Batch:
        return workload.batch_of(workload.random_lists(self._catalog, lists), self._table)

    def _ours(self, lists: int) -> Ours:
        return Ours(self._config, self._table, self._batch(4000), lists)

    def _peers(
        self, batch: Batch, role: str, modes: Sequence[str] = MODES
    ) -> dict[str, Callable[[], Any]]:
        runners = {}
        for buckets in PEER_BUCKETS[len(batch.weight)]:
            ready = torch_batch(batch, self._table.items, self._config, buckets)
            for kind in (Stock, Tuned):
                for mode in modes:
                    run = getattr(kind(self._params, self._config, mode == "compiled"), role)(ready)
                    runners[f"{kind.__name__.lower()}, {mode}, {buckets} buckets"] = _waiting(run)
        return runners

    def _race(self, runners: dict[str, Callable[[], Any]]) -> dict[str, tuple[float, float]]:
        """The slowest first call of each kind, and the median call of its fastest form."""
        first = {name: workload.timed(run) for name, run in runners.items()}
        heats, finalists = workload.race(runners, self._seconds / 2, turns=2), {}
        for kind in ("nis-jax", "stock", "tuned"):
            forms = [name for name in runners if name.startswith(kind)]
            finalists[min(forms, key=heats.__getitem__)] = max(map(first.__getitem__, forms))
        final = workload.race({name: runners[name] for name in finalists}, 2 * self._seconds, 5)
        return {name: (finalists[name], final[name]) for name in finalists}

    def _agree(self, ours: Any, peers: dict[str, Callable[[], Any]]) -> None:
        ours = list(ours)
        gap = max(
            np.abs(np.ravel(mine) - theirs.cpu().numpy().ravel()).max()
            for run in peers.values()
            for mine, theirs in zip(ours, run(), strict=True)
        )
        if not gap < TOLERANCE:
            raise SystemExit(f"The logits differ by {gap}, so the networks are not the same.")
        print(f"With the same weights, all logits agree to {gap:.1e}.")

    def _report(
        self, title: str, batch: Batch, times: dict[str, tuple[float, float]], passes: int
    ) -> None:
        first, ours = times.pop("nis-jax")
        pairs = batch.candidates.size
        print(f"{title}\n  nis-jax {pairs / ours:12,.0f} pairs/s; compiled in {first:.0f} s")
        for name, (slowest, theirs) in times.items():
            kind, _, form = name.partition(", ")
            print(
                f"  {kind}   {pairs / theirs:12,.0f} pairs/s; nis-jax is {theirs / ours:.2f}× "
                f"({form}; slowest first call {slowest:.0f} s)"
            )
        lengths = np.asarray(lay_out(batch.inputs(self._table.items), self._config.model).lengths)
        operations, moved = (passes * work / ours for work in _least_work(lengths, self._config))
        print(f"  nis-jax does {operations / 1e9:,.0f}G useful operations a second", flush=True)
        for card, (most_operations, most_bytes) in CARD_LIMITS.items():
            if card in jax.devices()[0].device_kind:
                shares = operations / most_operations, moved / most_bytes
                print(
                    "  That is {:.1%} of its arithmetic and {:.1%} of its bandwidth".format(*shares)
                )


def _least_work(lengths: np.ndarray, config: Config) -> tuple[float, float]:
    """The encoder's operations for the real tokens, and its bytes if each product's inputs and
    outputs crossed memory once, in bfloat16."""
    width, mlp, full = config.model.width, config.model.mlp_width, config.model.layers - 1
    tokens, dense = float(lengths.sum()), 8 * width**2 + 4 * width * mlp
    attention = 4 * width * (full * float((lengths**2).sum()) + config.model.heads * tokens)
    operations = dense * (full * tokens + lengths.size) + attention
    return operations, 2 * tokens * (full * (12 * width + 2 * mlp) + 2 * width)


def _waiting(run: Callable[[], Any]) -> Callable[[], Any]:
    def waited() -> Any:
        result = run()
        if ON_GPU:
            torch.cuda.synchronize()
        return result

    return waited


def _cudnn_attention(query: Any, key: Any, value: Any, real: Any) -> Any:
    lengths = real.sum(axis=1)
    return jax.nn.dot_product_attention(
        *(x.swapaxes(1, 2) for x in (query, key, value)),
        scale=1.0,
        query_seq_lengths=lengths,
        key_value_seq_lengths=lengths,
        implementation="cudnn" if query.dtype == "bfloat16" else "xla",
    ).swapaxes(1, 2)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--width", type=int, default=64)
    parser.add_argument("--layers", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=1.0, help="For each timing.")
    parser.add_argument("--cudnn", action="store_true", help="Try cuDNN's attention in nis-jax.")
    add_catalog_option(parser)
    given = parser.parse_args()
    if given.cudnn:
        encoder.attend = _cudnn_attention
    devices.configure_process()  # Its malloc settings serve PyTorch too.
    jax.config.update("jax_enable_compilation_cache", False)
    if devices.is_accelerated() != ON_GPU:
        raise SystemExit("JAX and PyTorch must see the same device.")
    print(f"{jax.devices()[0].device_kind}; JAX {jax.__version__}, PyTorch {torch.__version__}")
    config = at_size(given.width, given.layers)
    contest = Contest(config, plain_catalog(given.catalog), given.seconds)
    for count in BATCHES:
        contest.scoring(count)
        contest.training(count)
    contest.one_prefix()
