"""What each hand-written gradient in `model/speed/products.py` saves, in CPU time.

It times the encoder's gradient as it is, and with each of them left to JAX in turn.
"""

import argparse
import time
from collections.abc import Callable
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np

from nis_jax.model import encoder
from nis_jax.model.config import ModelConfig
from nis_jax.model.speed.products import softmax
from nis_jax.model.tokens import Tokens
from nis_jax.runtime import devices
from nis_jax.training.config import PRESETS

SEQUENCES = {"default": 1152, "paper": 512}
TOKENS = {"default": 40, "paper": 28}
AUTOMATIC = {
    "matmul": {"matmul": jnp.matmul},
    "attend": {"attend": lambda q, k, v, real: softmax(q @ k.mT, real[:, None, None]) @ v},
}


def compiled_gradient(config: ModelConfig, shape: tuple[int, int]) -> Callable[[], object]:
    ids = np.random.default_rng(0).integers(0, 3, shape)
    tokens = jax.device_put(Tokens(ids, ids, ids, ids > 0, ids if config.match_marks else None))
    network = encoder.Encoder(config)
    shapes = jax.eval_shape(network.init, jax.random.key(0), [tokens])
    rng = np.random.default_rng(0)
    weights = jax.tree.map(lambda x: jnp.float32(rng.normal(0, 0.1, x.shape)), shapes)

    def loss(weights: dict, tokens: Tokens) -> jax.Array:
        return jnp.square(network.apply(weights, [tokens])).sum()

    gradient = jax.jit(jax.grad(loss)).lower(weights, tokens).compile()
    return lambda: jax.block_until_ready(gradient(weights, tokens))


def cpu_seconds(run: Callable[[], object]) -> float:
    started = time.process_time()
    run()
    return time.process_time() - started


def compare(preset: str, turns: int) -> None:
    config = PRESETS[preset].model
    shape = SEQUENCES[preset], TOKENS[preset]
    runners = [compiled_gradient(config, shape)]
    for replacements in AUTOMATIC.values():
        with mock.patch.multiple(encoder, **replacements):
            runners.append(compiled_gradient(config, shape))
    written, *others = np.array([list(map(cpu_seconds, runners)) for _ in range(turns)]).T
    print(f"{preset}, {shape[0]} sequences of {shape[1]}: {1000 * np.median(written):.1f} ms")
    for name, automatic in zip(AUTOMATIC, others, strict=True):
        low, median, high = np.percentile(automatic / written, [25, 50, 75])
        print(f"  JAX's gradient for {name}: {median:.2f}× (quartiles {low:.2f} to {high:.2f})")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=60)
    given = parser.parse_args()
    devices.configure_process(alone=False)
    for name in TOKENS:
        compare(name, given.turns)
