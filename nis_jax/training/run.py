"""`nis train`: from a source to a saved model."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

import jax
from etils import epath

from nis_jax.core.catalog import UNKNOWN_INTENT
from nis_jax.core.errors import NisError
from nis_jax.core.lists import each_block
from nis_jax.dataset.data import Data
from nis_jax.dataset.dataset import Dataset
from nis_jax.dataset.store import open_dataset
from nis_jax.features.counts import ClickCounts
from nis_jax.features.taste import Taste
from nis_jax.features.vocabulary import ItemTable
from nis_jax.model import saved
from nis_jax.model.model import Model
from nis_jax.model.scorer import Params
from nis_jax.runtime import devices, formats, hosts, locking, storage
from nis_jax.runtime.monitor import Monitor
from nis_jax.training.checkpoints import Checkpoints
from nis_jax.training.config import Config
from nis_jax.training.curves import write_curves
from nis_jax.training.loop import Trainer
from nis_jax.training.meter import DivergedError
from nis_jax.training.replacing import promote
from nis_jax.training.run_folder import RunFolder
from nis_jax.training.starting import Command, begin
from nis_jax.training.warm_start import remapped

SHARED_FOLDER_SECONDS = 10


def train(
    source: Data,
    out: epath.PathLike,
    config: Config,
    monitor: Monitor,
    *,
    init_from: str | None = None,
    refit: bool = False,
    overwrite: bool = False,
    checkpoint_seconds: float = 120,
) -> None:
    """Trains, or resumes. On several hosts, each calls it with the same arguments."""
    run = RunFolder(epath.Path(out))
    with ExitStack() as stack:

        def claim() -> str:
            formats.RUN.check_ours_or_empty(run.path)
            return stack.enter_context(locking.locked(run.path))

        if hosts.differ([config.settings(), init_from, refit, overwrite]):
            raise hosts.SharedError("The hosts have different settings. Run one command on all.")
        token = hosts.on_leader(claim)
        hosts.together(lambda: _check_shared(run.path, token))
        command = Command(source, config, init_from, refit, overwrite)
        replaces = hosts.on_leader(lambda: begin(run, command, monitor) != run)
        target = run.replacement if replaces else run
        if not hosts.on_leader(target.is_finished):
            stack.callback(devices.release_programs)
            with _noting_divergence(target):
                _fit(target, monitor, checkpoint_seconds)
        elif not replaces:
            monitor.notice(f"{out} has already finished. Pass --overwrite to train it again.")
        hosts.on_leader(lambda: storage.remove(target.first_model))
        if replaces:
            hosts.on_leader(lambda: promote(run))
            monitor.notice(f"It has replaced the earlier run, and the model is now in {run.model}")


def _check_shared(folder: epath.Path, token: str) -> None:
    deadline = time.monotonic() + SHARED_FOLDER_SECONDS  # Network file systems show files late.
    while locking.holder(folder) != token:
        if time.monotonic() > deadline:
            raise NisError(
                f"{folder} is not shared with host 0. Put --out on gs:// or on a file system that "
                "every host mounts."
            )
        time.sleep(0.5)


@contextmanager
def _noting_divergence(run: RunFolder) -> Iterator[None]:
    try:
        yield
    except DivergedError:
        hosts.on_leader(lambda: run.note(diverged=True))
        raise


def _first_model(run: RunFolder) -> Model | None:
    """The model whose weights training starts from, if there is no checkpoint."""
    if formats.MODEL.is_whole(run.first_model):
        return saved.load(run.first_model)
    init_from = run.record()["init_from"]  # A run of version 1 kept no copy.
    if init_from and not Checkpoints(run.checkpoints).has_intact():
        return saved.load(init_from)
    return None


def _fit(run: RunFolder, monitor: Monitor, checkpoint_seconds: float) -> None:
    def load() -> tuple[Config, Dataset, bool, ItemTable, Params | None]:
        record, config, dataset = run.record(), run.config(), open_dataset(run.dataset())
        vocabulary = dataset.vocabulary(
            config.training.item_min_shown, config.training.item_min_clicks, record["refit"]
        )
        config = replace(config, model=config.model.reading(dataset.statistics.schema))
        first = _first_model(run)
        if first:
            rate = config.training.learning_rate * config.training.warm_start_rate
            config = replace(config, training=replace(config.training, learning_rate=rate))
        params = remapped(first, config.model, vocabulary) if first else None
        table = dataset.item_table(vocabulary, config.model.features)
        return config, dataset, record["refit"], table, params

    config, dataset, refit, table, first_params = hosts.together(load)
    training, lists = config.training, dataset.training(refit, config.training.engine_lists)
    validation = None if refit else dataset.splits["validation"]
    checkpoints = Checkpoints(run.checkpoints)
    clicks = dataset.statistics.clicks[: None if refit else 1].sum(axis=0)
    trainer = Trainer(config, lists, validation, table, checkpoints, monitor, first_params, clicks)
    epochs = training.steps * training.batch_size / sum(lists.sizes)
    monitor.notice(
        f"Backend {jax.default_backend()}: {jax.device_count()} × "
        f"{jax.local_devices()[0].device_kind} "
        f"on {jax.process_count()} host(s), computing in {trainer.config.model.dtype}.\n"
        f"Global batch: {training.batch_size:,} lists of up to {training.candidates} candidates. "
        f"Up to {training.steps:,} steps ({epochs:.1f} epochs)."
    )
    if trainer.step:
        monitor.notice(f"Resuming from step {trainer.step}.")
    trainer.run(
        checkpoint_seconds,
        lambda history: hosts.on_leader(lambda: write_curves(history, run.curves)),
    )

    keeps_first = first_params is not None and not trainer.has_improved_on(first_params)

    def finish() -> None:
        counts = dataset.counts("everything") if config.model.reads_counts else ClickCounts()
        model = Model(
            config.model,
            first_params if first_params and keeps_first else trainer.best_params,
            table.vocabulary,
            dataset.served,
            counts.only(dataset.served.index),
            saw_intents=any((block.intent != UNKNOWN_INTENT).any() for block in each_block(lists)),
            reading=dataset.summary.reading,
            taste=dataset.embeddings.tastes[0] if config.model.history else Taste(),
        )
        run.note(history=trainer.history.points)
        saved.save(model, run.model)

    hosts.on_leader(finish)
    best = trainer.history.best
    if trainer.step < training.steps:
        monitor.notice(f"Stopped early at step {trainer.step}: validation had stopped improving.")
    if keeps_first:
        monitor.notice(
            "These logs are too few to show that training improved on the weights that it started "
            f"from. Saved those weights, with the logs' click counts, in {run.model}"
        )
        return
    ndcg = best.get("validation/ndcg@10")
    quality = "" if ndcg is None else f", with validation NDCG@10 {ndcg:.4f},"
    monitor.notice(f"Saved the weights of step {best['step']}{quality} in {run.model}")


def require_accelerator() -> None:
    """Refuses to train on the CPU by accident."""
    message = devices.unused_accelerator()

    def check() -> None:
        if message:
            raise NisError(message)

    hosts.together(check)
