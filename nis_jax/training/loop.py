"""The training loop. It takes plain arrays: neither TFDS nor DuckDB need be installed."""

import math
import signal
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TypeVar

import jax
import numpy as np
from jaxtyping import Int

from nis_jax.core.lists import Blocks, Lists, read_range
from nis_jax.dataset.batches import Batch, Batcher, batches
from nis_jax.dataset.schedule import Schedule
from nis_jax.features.vocabulary import ItemTable
from nis_jax.metrics.classification import intent_correct
from nis_jax.metrics.ranking import is_measurable, rank_corrected, ranking_metrics
from nis_jax.metrics.significance import LEVEL, Resampler
from nis_jax.model.initial import starting_from_clicks
from nis_jax.model.scorer import Params
from nis_jax.model.speed.list_scorer import ListScorer
from nis_jax.runtime import devices, hosts
from nis_jax.runtime.monitor import Monitor
from nis_jax.runtime.signals import deferred_signals
from nis_jax.training.checkpoints import NOISE, Checkpoint, Checkpoints, Validations
from nis_jax.training.config import Config
from nis_jax.training.meter import DivergedError, Meter
from nis_jax.training.sized_step import SizedStep
from nis_jax.training.step import Outcome, init_state

T = TypeVar("T")

SESSIONS_TO_TRUST = 100
VALIDATION_LISTS = (3000, 100_000)


class Interrupted(hosts.SharedError):
    def __init__(self, step: int, signal_number: int) -> None:
        super().__init__(f"Stopped and saved at step {step}. Run the same command to resume.")
        self.exit_code = 128 + signal_number


class Trainer:
    """`config` has no automatic settings left. Every host makes the same calls."""

    def __init__(
        self,
        config: Config,
        train: Blocks,
        validation: Blocks | None,
        table: ItemTable,
        checkpoints: Checkpoints,
        monitor: Monitor,
        first_params: Params | None = None,
        clicks: Int[np.ndarray, " items"] | None = None,
    ) -> None:
        training = config.training
        self._train, self._checkpoints, self._monitor = train, checkpoints, monitor
        self._schedule = Schedule(train.sizes, training.batch_size, training.seed, training.bundle)
        self._batcher = Batcher(table, training.candidates, training.item_dropout, training.seed)
        self._items = devices.replicate(table.items)
        model = replace(config.model, dtype=devices.compute_dtype())
        self.config, self._scorer = (
            replace(config, model=model),
            ListScorer(model, table, self._items),
        )

        self._interval = math.ceil(training.steps / training.validations)
        # Enough to choose between weights, in a fraction of the time that training takes.
        first = self._schedule.sample(train)  # The same on every host, as their shapes must be.
        pairs = self._interval * training.batch_size * training.candidates
        size = int(np.clip(pairs // 8 // first.length.mean(), *VALIDATION_LISTS))
        self._validation: Lists | None = None
        if validation is not None:
            share = hosts.share(min(size, sum(validation.sizes)))
            lists = read_range(validation, share.start, share.stop)
            self._validation = lists.take(np.flatnonzero(is_measurable(lists)))

        fresh = jax.device_get(init_state(config, table.vocabulary.item_rows))
        if config.model.item_at_logit and clicks is not None:
            fresh.params["item_table"] = starting_from_clicks(table, clicks, model.item_width)
        fresh = fresh._replace(params=first_params or fresh.params)
        start = checkpoints.restore(Checkpoint(fresh, fresh.params, Validations()), monitor.notice)
        self.step, self._state = int(start.state.step), devices.replicate(start.state)
        self.best_params: Params = start.best_params
        self.history = start.history

        sample = self._batcher.batch(first, 0, np.arange(len(first)), len(first))
        self._step = SizedStep(self.config, sample, table.items, self._state, self._items)

    def run(self, checkpoint_seconds: float, on_validation: Callable[[Validations], None]) -> None:
        """Trains to the last step, or until validation stops improving."""
        training = self.config.training
        meter, stream = Meter(self.step, training.steps), self._batches()
        saved_at = time.monotonic()
        with deferred_signals() as signals:
            while self.step < training.steps and self.history.since_best < training.patience:
                due = hosts.is_leader() and time.monotonic() - saved_at > checkpoint_seconds
                before = meter.add(self._advance(next(stream), [bool(signals), due]))
                stop, save = (False, False) if before is None else before.requests > 0
                if self.step % self._interval == 0 or self.step == training.steps:
                    self._validate(meter.flush())
                    on_validation(self.history)
                    save = True
                if save or stop:
                    meter.settle()
                    self._save()
                    saved_at = time.monotonic()
                if stop:
                    raise Interrupted(self.step, signals[0] if signals else signal.SIGTERM)
                if status := meter.status(self.history):
                    self._monitor.status(status)

    def has_improved_on(self, first_params: Params) -> bool:
        """Whether validation supports the best weights against those that training started from.

        A small log must show a significant gain, since its validation cannot show what was lost.
        """
        if (lists := self._validation) is None:
            return True
        after, before = (
            ranking_metrics(lists, self._scorer(devices.replicate(params), lists)[0])["ndcg@10"]
            for params in (self.best_params, first_params)
        )
        columns = after - before, lists.weight, lists.session
        gain, weight, session = (np.concatenate(hosts.gather(x)) for x in columns)
        gain = rank_corrected(gain, weight)
        session, gain = session[~np.isnan(gain)], gain[~np.isnan(gain)]
        is_significant = Resampler(session).p_value(gain) < 2 * LEVEL
        if len(np.unique(session)) >= SESSIONS_TO_TRUST:
            return bool(gain.mean() >= -NOISE or not is_significant)
        return bool(gain.sum() > 0 and is_significant)

    def _batches(self) -> Iterator[Batch]:
        slots = hosts.share(self._step.lists_per_device * jax.device_count())
        steps = range(self.step, self.config.training.steps)
        return batches(self._train, self._schedule, self._batcher, slots, steps)

    def _advance(self, batch: Batch, requests: list[bool]) -> Outcome:
        self._state, outcome = self._step(self._state, batch, requests)
        self.step += 1
        return outcome

    def _validate(self, losses: dict[str, float]) -> None:
        point = {"step": self.step, "time": time.time(), **losses}
        if (lists := self._validation) is not None:
            relevance, podcast = self._scorer(self._state.params, lists)
            measured = ranking_metrics(lists, relevance)
            if self.config.model.intent:
                measured["intent_accuracy"] = intent_correct(lists, podcast)
            columns = np.concatenate(hosts.gather(np.stack(list(measured.values()), axis=1))).T
            weight = np.concatenate(hosts.gather(lists.weight))
            for name, values in zip(measured, columns, strict=True):
                if not np.isnan(values).all():
                    point[f"validation/{name}"] = float(np.nanmean(rank_corrected(values, weight)))
        self.history.points.append(point)
        if self.history.since_best == 0:
            self.best_params = self._finite(self._state.params)

    def _save(self) -> None:
        self._checkpoints.save(
            Checkpoint(self._finite(self._state), self.best_params, self.history)
        )

    def _finite(self, replicated: T) -> T:
        tree = devices.first_replica(replicated)
        if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(tree)):
            raise DivergedError(self.step)
        return tree
