"""One table of what works on this machine's GPU or TPU, and how fast, within 8 minutes.

Usage: python benchmarks/accelerator.py [--small]

It needs only JAX, Flax, Optax, Orbax, jaxtyping, PyArrow and PyTorch, and runs from a checkout.
Each part has a process and a time limit of its own, so one that fails leaves the others' rows.
--small is a rehearsal that a CPU can finish.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
STAGES = (
    (170, ("scores", "training", "training_on_the_cpu")),
    (180, ("speed",)),
    (120, ("epoch",)),
)
"""Seconds, and the parts that run together in them. One that is timed runs alone."""
CLOSE_LOGITS, CLOSE_NDCG = 0.25, 0.01


def measure(small: bool) -> dict[str, dict]:
    """Each part's figures, or its `failure`."""
    results = {}
    for seconds, parts in STAGES:
        deadline = time.monotonic() + seconds
        with tempfile.TemporaryDirectory() as folder:
            processes = {part: start(part, small, Path(folder)) for part in parts}
            for part, process in processes.items():
                results[part] = finish(process, Path(folder) / part, deadline)
    return results


def start(part: str, small: bool, folder: Path) -> subprocess.Popen:
    print(f"Running: {part.replace('_', ' ')}", file=sys.stderr, flush=True)
    paths = [str(HERE.parent), *filter(None, [os.environ.get("PYTHONPATH")])]
    env = {"PYTHONPATH": os.pathsep.join(paths), "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    if part.endswith("cpu"):
        env["JAX_PLATFORMS"] = "cpu"
    command = [sys.executable, HERE / "accelerator_parts.py", part, folder / part, str(int(small))]
    with (folder / f"{part}.log").open("w") as log:
        return subprocess.Popen(command, env=os.environ | env, stdout=log, stderr=log)


def finish(process: subprocess.Popen, out: Path, deadline: float) -> dict:
    try:
        process.wait(max(deadline - time.monotonic(), 0))
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
    figures = json.loads(out.read_text()) if out.exists() else {}
    if process.returncode:
        said = out.with_suffix(".log").read_text().strip()
        print(said[-3000:], file=sys.stderr)
        last_line = said.rpartition("\n")[2][:120]
        figures["failure"] = "stopped at its time limit" if process.returncode == -9 else last_line
    return figures


def rows(results: dict[str, dict]) -> list[tuple[str, str, str, str]]:
    figures = {name: value for part in results.values() for name, value in part.items()}

    def row(check: str, parts: str, shown: str, goal: str, is_met) -> tuple[str, str, str, str]:
        try:
            return check, shown.format(**figures), goal, is_met and ("no", "yes")[is_met(figures)]
        except KeyError:
            failures = filter(None, (results[part].get("failure") for part in parts.split()))
            return check, f"Not measured: {next(failures, 'this device has none')}", goal, ""

    return [
        row("Device", "scores", "{device}", "", ""),
        row(
            "bfloat16 logits against the CPU's float32",
            "scores",
            "{logit_gap:.3f} apart at most",
            f"under {CLOSE_LOGITS}",
            lambda f: f["logit_gap"] < CLOSE_LOGITS,
        ),
        row(
            "NDCG@10 after training",
            "training training_on_the_cpu",
            "{ndcg:.4f}; the CPU's {cpu_ndcg:.4f}; untrained {first_ndcg:.4f}",
            f"within {CLOSE_NDCG}",
            lambda f: f["ndcg"] > max(f["cpu_ndcg"] - CLOSE_NDCG, f["first_ndcg"]),
        ),
        row(
            "The same, stopped half way and resumed",
            "training",
            "{resumed_ndcg:.4f}, from step {resumed_from}",
            f"within {CLOSE_NDCG}",
            lambda f: f["resumed_from"] > 0 and abs(f["resumed_ndcg"] - f["ndcg"]) < CLOSE_NDCG,
        ),
        row(
            "Training against stock PyTorch",
            "speed",
            "{stock:.2f}× ({pairs_a_second:,.0f} pairs/s; peers {forms})",
            "2×",
            lambda f: f["stock"] >= 2,
        ),
        row("Training against tuned PyTorch", "speed", "{tuned:.2f}×", "", ""),
        row(
            "An epoch of the default preset",
            "epoch",
            "{epoch_pairs:,} pairs in {epoch_seconds:.1f} s",
            "120M in 60 s",
            lambda f: f["epoch_pairs"] >= 120e6 and f["epoch_seconds"] <= 60,
        ),
        row("Peak memory in that epoch", "epoch", "{peak_gigabytes:.1f} GB", "", ""),
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="A rehearsal for a CPU.")
    measured = measure(parser.parse_args().small)
    print("| Check | Measured | Goal | Met |\n|---|---|---|---|")
    for cells in rows(measured):
        print("|", " | ".join(cells), "|")
    sys.exit(any("failure" in part for part in measured.values()))
