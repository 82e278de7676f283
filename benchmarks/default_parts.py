"""Trains the default model without each of its parts in turn, and compares on validation data.

Usage: python benchmarks/default_parts.py DATASET OUT [PART...]

Finished runs in OUT are kept. Naming parts trains only those, so the work can be spread out.
"""

import sys

from nis_jax.cli.console import print_tables
from nis_jax.dataset.data import Data
from nis_jax.evaluation.evaluate import Options, predict, summarize
from nis_jax.evaluation.tables import main_table
from nis_jax.runtime import devices
from nis_jax.runtime.monitor import Monitor
from nis_jax.training.config import ADDITIONS, DEFAULT
from nis_jax.training.run import train

SHORT = DEFAULT.updated(
    {"training": {"steps": 1000, "batch_size": 128, "candidates": 8, "validations": 1}}
).updated({"training": {"engine_lists": False}})
WITHOUT = {
    "nothing": {},
    **{name: {"model": {name: False}} for name in ADDITIONS},
    "listwise": {"training": {"listwise": 0}},
    "item_limits": {"training": {"item_min_clicks": 0, "item_dropout": 0}},
    "item_embedding": {"model": {"item_embedding": False}},
    "transformer": {"model": {"encoder": "none", "intent": False}},
}


def main(dataset: str, out: str, *parts: str) -> None:
    devices.configure_process()
    for name in parts or WITHOUT:
        train(Data([dataset]), f"{out}/{name}", SHORT.updated(WITHOUT[name]), Monitor())
    if not parts:
        options = Options([f"{out}/{name}" for name in WITHOUT], split="validation", baselines=[])
        print_tables(main_table(summarize(predict(options, Monitor()))))


if __name__ == "__main__":
    main(*sys.argv[1:])
