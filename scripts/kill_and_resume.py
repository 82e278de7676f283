"""Kills `nis train` at random moments, and checks that it still ends with the same weights.

Usage: python scripts/kill_and_resume.py [KILLS]

The first kills fall while it prepares the logs and starts up. The rest fall in training, where a
checkpoint every other step makes a save a likely place for one.
"""

import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

DATA = Path(__file__).parent.parent / "data"


def start(out: Path, checkpoint_seconds: int) -> subprocess.Popen[str]:
    command = [sys.executable, "-m", "nis_jax", "train", str(DATA / "cpcd-logs.csv")]
    command += ["--catalog", str(DATA / "cpcd-catalog.csv"), "--out", str(out)]
    command += ["--checkpoint-seconds", str(checkpoint_seconds)]
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True)


def final_weights(run: Path) -> dict[str, np.ndarray]:
    process = start(run, checkpoint_seconds=120)
    _, messages = process.communicate()
    if process.returncode:
        sys.exit(messages)
    with np.load(run / "model" / "weights.npz") as file:
        return dict(file)


def main(kills: int) -> None:
    rng = random.Random(0)
    with tempfile.TemporaryDirectory() as name:
        expected, run = final_weights(Path(name) / "straight"), Path(name) / "killed"
        for number in range(kills):
            process = start(run, checkpoint_seconds=0)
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
        np.testing.assert_equal(final_weights(run), expected)
        print("Finished with the same weights as an uninterrupted run.")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 20)
