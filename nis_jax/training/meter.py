"""Reads each step's outcome after the next is dispatched, so the device never waits for Python."""

import time

import numpy as np

from nis_jax.runtime import devices
from nis_jax.runtime.hosts import SharedError
from nis_jax.runtime.monitor import Status
from nis_jax.training.checkpoints import Validations
from nis_jax.training.step import Outcome

SMOOTHED_STEPS = 50


class DivergedError(SharedError):
    def __init__(self, step: int) -> None:
        super().__init__(
            f"The loss or the weights stopped being finite at step {step}. No checkpoint holds "
            "them. Lower learning_rate in a --config file, and train to a new --out or --overwrite."
        )


class Meter:
    def __init__(self, step: int, steps: int) -> None:
        self._first_step, self._step, self._steps = step, step, steps
        self._pending: Outcome | None = None
        self._unreported: list[tuple[float, float]] = []
        self._loss, self._pairs, self._started = 0.0, 0, 0.0

    def add(self, outcome: Outcome) -> Outcome | None:
        """Returns the outcome of the step before, if it was still unread."""
        before = self.settle()
        self._pending = outcome
        return before

    def settle(self) -> Outcome | None:
        if self._pending is None:
            return None
        outcome, self._pending = devices.first_replica(self._pending), None
        self._step += 1
        ranking, intent = map(float, outcome.losses)
        if not np.isfinite([ranking, intent, float(outcome.gradient_norm)]).all():
            raise DivergedError(self._step)
        self._unreported.append((ranking, intent))
        done = self._step - self._first_step
        self._loss += (ranking + intent - self._loss) / min(done, SMOOTHED_STEPS)
        if done == 1:  # The first step is mostly compilation.
            self._started = time.monotonic()
        else:
            self._pairs += int(outcome.pairs)
        return outcome

    def flush(self) -> dict[str, float]:
        """Mean losses since the last call."""
        self.settle()
        ranking, intent = np.mean(self._unreported, axis=0).tolist()
        self._unreported.clear()
        return {"loss/total": ranking + intent, "loss/ranking": ranking, "loss/intent": intent}

    def status(self, history: Validations) -> Status | None:
        timed = self._step - self._first_step - 1
        if timed < 1:
            return None
        seconds = time.monotonic() - self._started
        return Status(
            self._step,
            self._steps,
            self._loss,
            history.points[-1].get("validation/ndcg@10") if history.points else None,
            pairs_per_second=self._pairs / seconds,
            seconds_left=seconds / timed * (self._steps - self._step),
        )
