"""Lists of a catalog's titles for the speed benchmarks. It needs neither DuckDB nor TFDS."""

import string
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from etils import epath

from nis_jax.core import bundles
from nis_jax.core.catalog import Catalog
from nis_jax.core.lists import Blocks, Lists
from nis_jax.dataset.batches import Batch, Batcher
from nis_jax.dataset.dataset import InMemory
from nis_jax.features.built_in import built_in_schema
from nis_jax.features.schema import Kind, Level
from nis_jax.features.vocabulary import ItemTable, Vocabulary
from nis_jax.model.config import ModelConfig
from nis_jax.model.scorer import Params
from nis_jax.runtime import storage
from nis_jax.runtime.monitor import Monitor, Status
from nis_jax.training.checkpoints import Checkpoints
from nis_jax.training.config import Config
from nis_jax.training.loop import Trainer

CANDIDATES = 20
LONGEST_PREFIX = 12


def item_table(catalog: Catalog, model: ModelConfig, embedded: int = 50_000) -> ItemTable:
    """The catalog's items are scattered over an embedding table of that many rows."""
    schema = model.reading(built_in_schema()).features
    scales = {feature.name: [0.0, 50.0] for feature in schema if feature.kind == Kind.NUMBER}
    vocabulary = Vocabulary(string.ascii_lowercase + string.digits + " ", [""] * embedded, scales)
    rows = np.random.default_rng(0).integers(1, 1 + embedded, len(catalog), np.int32)
    return replace(ItemTable.of(catalog, vocabulary, schema), rows=rows)


def random_lists(catalog: Catalog, count: int, candidates: int = CANDIDATES) -> Lists:
    """Each prefix begins the title of its list's first item, which is the relevant one."""
    rng = np.random.default_rng(count)
    item = rng.integers(0, len(catalog), (count, candidates))
    typed = rng.integers(1, 1 + LONGEST_PREFIX, count)
    label = np.arange(item.size) % candidates == 0

    def counts(level: Level, rows: int) -> dict[str, np.ndarray]:
        names = (f.name for f in built_in_schema() if (f.level, f.kind) == (level, Kind.COUNT))
        return {name: rng.random(rows).astype(np.float16) for name in names}

    return Lists.of(
        counts(Level.REQUEST, count),
        counts(Level.PAIR, item.size),
        prefix=[catalog.title[i][:n] for i, n in zip(item[:, 0], typed, strict=True)],
        session=np.arange(count),
        intent=catalog.intent[item[:, 0]],
        length=np.full(count, candidates),
        item=item.ravel(),
        clicked=label,
        label=label,
    )


def typed_lists(catalog: Catalog, searches: int, seed: int = 0) -> Lists:
    """Titles typed key by key. A list has the first items with a word that starts so."""
    matches: dict[str, list[int]] = defaultdict(list)
    for item, title in enumerate(catalog.title):
        words = title.lower().split()
        for prefix in {word[:end] for word in words for end in range(1, len(word) + 1)}:
            matches[prefix].append(item)
    rng, rows = np.random.default_rng(seed), []
    for search, wanted in enumerate(rng.integers(0, len(catalog), searches).tolist()):
        word = catalog.title[wanted].lower().split()[0]
        for end in range(1, len(word) + 1):
            rows.append((word[:end], search, end, wanted, matches[word[:end]][:CANDIDATES]))
    prefix, session, turn, wanted, shown = zip(*rows, strict=True)
    length, item = list(map(len, shown)), np.concatenate(shown)
    label, intent = item == np.repeat(wanted, length), catalog.intent[list(wanted)]
    columns = {"prefix": prefix, "session": session, "turn": turn, "intent": intent}
    return Lists.of(**columns, length=length, item=item, clicked=label, label=label)


def bundled(lists: Lists) -> Blocks:
    return InMemory(lists, bundles.in_random_order(lists, np.arange(len(lists))))


class Trained(NamedTuple):
    params: Params
    seconds: float
    """Without compilation."""
    pairs: int


def trained(
    config: Config, train: Blocks, table: ItemTable, first: Params | None = None
) -> Trained:
    """By the real loop, with its batching and checkpoints."""
    statuses: list[tuple[float, Status]] = []
    monitor = Monitor()
    monitor.status = lambda status: statuses.append((time.perf_counter(), status))
    with storage.scratch() as folder:
        checkpoints = Checkpoints(epath.Path(folder))
        trainer = Trainer(config, train, None, table, checkpoints, monitor, first)
        trainer.run(120, lambda history: None)
    (started, opening), (ended, closing) = statuses[0], statuses[-1]
    seconds = (ended - started) * closing.step / (closing.step - opening.step)
    return Trained(trainer.best_params, seconds, round(closing.pairs_per_second * seconds))


def batch_of(lists: Lists, table: ItemTable) -> Batch:
    return Batcher(table, int(lists.length.max())).batch(
        lists, 0, np.arange(len(lists)), len(lists)
    )


def race(
    runners: Mapping[str, Callable[[], object]], seconds: float, turns: int = 7
) -> dict[str, float]:
    """Each runner's median call, in seconds. A call must wait for its device.

    They take turns, so that a slow spell of the machine falls on all of them.
    """
    times: dict[str, list[float]] = {name: [] for name in runners}
    for _ in range(turns):
        for name, run in runners.items():
            time.sleep(0.05)  # The last runner's threads spin for a while before they sleep.
            until = time.perf_counter() + seconds / turns
            times[name].append(timed(run))
            while time.perf_counter() < until:
                times[name].append(timed(run))
    return {name: float(np.median(times[name])) for name in runners}


def timed(run: Callable[[], object]) -> float:
    started = time.perf_counter()
    run()
    return time.perf_counter() - started
