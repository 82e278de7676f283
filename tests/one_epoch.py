"""Saves the weights after one epoch of plain gradient steps, on however many devices there are."""

import sys
from dataclasses import replace

import numpy as np
import optax
from etils import epath
from flax import traverse_util
from helpers import TINY, fitted, whole

from nis_jax.dataset.dataset import InMemory
from nis_jax.dataset.store import open_dataset
from nis_jax.model.speed import bucket_sizes
from nis_jax.runtime import devices
from nis_jax.runtime.monitor import Monitor
from nis_jax.training import step
from nis_jax.training.checkpoints import Checkpoints
from nis_jax.training.loop import Trainer

if __name__ == "__main__":
    devices.configure_process()
    bucket_sizes.BUCKETS = 1
    step._optimizer = lambda config: optax.sgd(0.1)  # Adam would hide a gradient of the wrong size.
    dataset, out = open_dataset(epath.Path(sys.argv[1])), epath.Path(sys.argv[2])
    # Batches of 28, 28 and 3 lists: uneven over 8 devices, and the last leaves some with none.
    training = replace(
        TINY.training,
        steps=3,
        batch_size=28,
        candidates=6,
        validations=1,
        clip_norm=1e3,
        item_min_shown=1,
    )
    lists = InMemory(whole(dataset.splits["train"]), np.arange(59))
    config, table = fitted(replace(TINY, training=training), dataset)
    trainer = Trainer(config, lists, None, table, Checkpoints(out), Monitor())
    before = traverse_util.flatten_dict(trainer.best_params, sep="/")
    trainer.run(1e9, lambda history: None)
    after = traverse_util.flatten_dict(trainer.best_params, sep="/")
    np.savez(out / "update.npz", **{name: after[name] - before[name] for name in after})
