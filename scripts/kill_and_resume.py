"""Kills `nis train` at random moments, and checks that it still ends with the same weights.

Usage: python scripts/kill_and_resume.py [KILLS]

The moments fall anywhere: in preparing the logs, in compiling, in a step or in a save.
"""

import itertools
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

DATA = Path(__file__).parent.parent / "data"


def train(out: Path, seconds: float | None = None) -> bool:
    """Whether it finished before it was killed."""
    command = [sys.executable, "-m", "nis_jax", "train", str(DATA / "cpcd-logs.csv")]
    command += ["--catalog", str(DATA / "cpcd-catalog.csv"), "--out", str(out)]
    command += ["--steps", "32", "--checkpoint-seconds", "0"]
    try:
        result = subprocess.run(command, timeout=seconds, capture_output=True, text=True)
    except subprocess.TimeoutExpired:  # It was sent SIGKILL.
        return False
    if result.returncode:
        sys.exit(result.stderr)
    return True


def weights(run: Path) -> dict[str, np.ndarray]:
    with np.load(run / "model" / "weights.npz") as file:
        return dict(file)


def main(kills: int) -> None:
    rng = random.Random(0)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        train(folder / "straight")
        started = time.monotonic()
        train(folder / "timed")  # With the compilation cache warm.
        lifetime = time.monotonic() - started
        for attempt in itertools.count():
            run = folder / str(attempt)
            while not train(run, moment := rng.uniform(0.15, 0.85) * lifetime if kills else None):
                saved = sorted(int(path.name) for path in run.glob("checkpoints/*"))
                print(f"Killed after {moment:.1f} s, with checkpoints {saved}", flush=True)
                kills -= 1
            np.testing.assert_equal(weights(run), weights(folder / "straight"))
            print("Finished with the same weights as an uninterrupted run.", flush=True)
            if not kills:
                return


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 20)
