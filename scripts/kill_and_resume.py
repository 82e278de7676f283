"""Kills `nis train` at random moments, and checks that it still ends with the same weights.

The first kills fall while it prepares the logs and starts up. The rest fall in training, where a
checkpoint every other step makes a save a likely place for one.
"""

import argparse
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from nis_jax.simulation.invented import invented_catalog

NIS = (sys.executable, "-m", "nis_jax")
ITEMS, SESSIONS = 8850, 200


def training_data(logs: str | None, catalog: str | None, folder: Path) -> list[str]:
    """The arguments for `nis train`. What is not given is made up, in the folder."""
    if catalog is None:
        catalog = str(folder / "catalog.parquet")
        pq.write_table(invented_catalog(ITEMS), catalog)
    if logs is None:
        logs = str(folder / "logs.parquet")
        options = ["--catalog", catalog, "--sessions", str(SESSIONS), "--out", logs]
        subprocess.run([*NIS, "simulate", *options], check=True)
    return [logs, "--catalog", catalog]


def start(data: list[str], out: Path, checkpoint_seconds: int) -> subprocess.Popen[str]:
    command = [*NIS, "train", *data, "--out", str(out)]
    command += ["--checkpoint-seconds", str(checkpoint_seconds)]
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True)


def final_weights(data: list[str], run: Path) -> dict[str, np.ndarray]:
    process = start(data, run, checkpoint_seconds=120)
    _, messages = process.communicate()
    if process.returncode:
        sys.exit(messages)
    with np.load(run / "model" / "weights.npz") as file:
        return dict(file)


def main(kills: int, logs: str | None, catalog: str | None) -> None:
    rng = random.Random(0)
    with tempfile.TemporaryDirectory() as name:
        data = training_data(logs, catalog, Path(name))
        expected, run = final_weights(data, Path(name) / "straight"), Path(name) / "killed"
        for number in range(kills):
            process = start(data, run, checkpoint_seconds=0)
            assert process.stderr is not None
            early = number < kills // 4
            for line in process.stderr:
                if early or line.startswith("Step"):
                    break
            time.sleep(rng.uniform(0, 0.5))
            process.kill()
            _, messages = process.communicate()
            if process.returncode >= 0:
                sys.exit(f"It ended before it could be killed:\n{messages}")
            saved = sorted(int(path.name) for path in run.glob("checkpoints/*"))
            print(f"Kill {number + 1} left checkpoints {saved}", flush=True)
        np.testing.assert_equal(final_weights(data, run), expected)
        print("Finished with the same weights as an uninterrupted run.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kills", type=int, nargs="?", default=20)
    parser.add_argument("--logs", help="Default: simulated typing over the catalog.")
    parser.add_argument("--catalog", help="Default: an invented catalog.")
    given = parser.parse_args()
    if given.logs and not given.catalog:
        parser.error("--logs needs the --catalog of its items.")
    main(given.kills, given.logs, given.catalog)
