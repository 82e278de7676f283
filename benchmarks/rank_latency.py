"""Times `model.rank` on 50 candidates drawn at random from the model's catalog.

Usage: python benchmarks/rank_latency.py RUN
"""

import random
import sys
import time

import numpy as np

import nis_jax

if __name__ == "__main__":
    model, rng, times = nis_jax.load(sys.argv[1]), random.Random(0), []
    for _ in range(2000):
        prefix = rng.choice(model.catalog.title)[: rng.randint(1, 12)]
        candidates = rng.sample(model.catalog.item_id, 50)
        started = time.perf_counter()
        model.rank(prefix, candidates)
        times.append(time.perf_counter() - started)
    median, p99 = 1000 * np.percentile(times[1:], [50, 99])
    print(f"First call {times[0]:.1f} s; then median {median:.2f} ms, p99 {p99:.2f} ms")
