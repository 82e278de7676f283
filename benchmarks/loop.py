"""What surrounds the default preset's step: the loop, its input, and the size of the item table."""

import argparse
import contextlib
import time

import jax
import numpy as np
import workload
from catalogs import add_catalog_option, plain_catalog
from etils import epath
from ours import Ours

from nis_jax.core.catalog import Catalog
from nis_jax.core.lists import Blocks
from nis_jax.dataset.batches import Batcher, batches
from nis_jax.dataset.schedule import Schedule
from nis_jax.features.vocabulary import ItemTable
from nis_jax.runtime import devices, storage
from nis_jax.runtime.monitor import Monitor
from nis_jax.training.checkpoints import Checkpoints, Validations
from nis_jax.training.config import DEFAULT, Config
from nis_jax.training.loop import Trainer

LARGE_BATCH = 4096


def loop_against_step(train: Blocks, validation: Blocks, table: ItemTable, until: int) -> None:
    """From the first validation on, with validations and checkpoints. At each, the clock stops
    and the bare step runs for a while, so that both meet the same machine."""
    fitted = DEFAULT.training.fitted(
        sum(train.sizes), workload.CANDIDATES, devices.is_accelerated()
    )
    config, size = Config(DEFAULT.model.reading(table.schema), fitted), fitted.batch_size
    schedule = Schedule(train.sizes, size, 0)
    batcher, sample = Batcher(table, fitted.candidates), schedule.sample(train)
    stream = batches(train, schedule, batcher, range(size), range(32))
    ours = Ours(config, table, batcher.batch(sample, 0, np.arange(len(sample)), len(sample)), size)
    bare, compiled, marks = ours.trainer(*stream), [], []
    jax.monitoring.register_event_duration_secs_listener(
        lambda event, *_, **__: compiled.append(event) if "compile" in event else None
    )

    def on_validation(history: Validations) -> None:
        bare()
        stopped = time.perf_counter()
        for _ in range(64):
            bare()
        marks.append((history.points[-1]["step"], stopped, time.perf_counter(), len(compiled)))
        if len(marks) == until:
            raise StopIteration

    with storage.scratch() as folder, contextlib.suppress(StopIteration):
        checkpoints = Checkpoints(epath.Path(folder))
        Trainer(config, train, validation, table, checkpoints, Monitor()).run(120, on_validation)
    step, stopped, resumed, compilations = np.array(marks).T
    real, alone = (stopped[1:] - resumed[:-1]).sum() / np.ptp(step), (resumed - stopped).mean() / 64
    print(
        f"The loop takes {1000 * real:.1f} ms a step of {size} lists of {fitted.candidates}: "
        f"{alone / real:.0%} of the bare step's rate. It compiled {np.ptp(compilations):.0f} times."
    )


def pipeline(train: Blocks, table: ItemTable) -> None:
    schedule = Schedule(train.sizes, LARGE_BATCH, 0)
    batcher = Batcher(table, workload.CANDIDATES, DEFAULT.training.item_dropout)
    steps, started = range(1000), time.perf_counter()
    made = batches(train, schedule, batcher, range(LARGE_BATCH), steps)
    pairs = sum(np.count_nonzero(batch.pair_weight) for batch in made)
    print(
        f"From disk, batches come at {pairs / (time.perf_counter() - started) / 1e6:.1f}M pairs/s."
    )


def table_size(catalog: Catalog) -> None:
    runners = {}
    size = LARGE_BATCH if devices.is_accelerated() else 128
    for rows in (50_000, 5_000_000):
        table = workload.item_table(catalog, DEFAULT.model, rows)
        sample, batch = (
            workload.batch_of(workload.random_lists(catalog, n), table) for n in (4000, size)
        )
        runners[str(rows)] = Ours(DEFAULT, table, sample, size).trainer(batch)
    small, large = workload.race(runners, 6).values()
    print(f"A step with 5M item rows takes {large / small:.2f}× one with 50,000.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dataset", help="Time the loop and its input on a prepared dataset.")
    parser.add_argument("--validations", type=int, default=5, help="Stop the loop after these.")
    parser.add_argument("--table", action="store_true", help="Compare two sizes of item table.")
    add_catalog_option(parser)
    given = parser.parse_args()
    devices.configure_process()
    if given.dataset:
        from nis_jax.dataset.store import open_dataset  # The other timings do not need TFDS.

        dataset = open_dataset(epath.Path(given.dataset))
        schema = DEFAULT.model.reading(dataset.statistics.schema).features
        items = ItemTable.of(dataset.catalog, dataset.vocabulary(min_clicks=100), schema)
        pipeline(dataset.training(), items)
        if given.validations:
            loop_against_step(
                dataset.training(again=True),
                dataset.splits["validation"],
                items,
                given.validations,
            )
    if given.table:
        table_size(plain_catalog(given.catalog))
