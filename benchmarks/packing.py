"""One full layer and its gradient, on length buckets and on rows packed under a block mask."""

import argparse
from collections.abc import Callable
from dataclasses import replace
from unittest import mock

import jax
import numpy as np
import workload
from catalogs import add_catalog_option, plain_catalog

from nis_jax.model.config import ModelConfig
from nis_jax.model.encoder import Layer
from nis_jax.model.speed import products
from nis_jax.model.speed.buckets import fit_buckets
from nis_jax.model.speed.list_scorer import lists_at_once
from nis_jax.model.tokens import lay_out
from nis_jax.runtime import devices
from nis_jax.training.config import PAPER


def runner(config: ModelConfig, masks: list[np.ndarray]) -> Callable[[], object]:
    layer, key = Layer(config), jax.random.key(0)
    states = [jax.random.normal(key, (*mask.shape, config.width), config.dtype) for mask in masks]
    weights, masks = layer.init(key, states[0], masks[0]), jax.device_put(masks)

    def loss(weights: dict, states: list[jax.Array], masks: list[jax.Array]) -> jax.Array:
        outputs = (layer.apply(weights, *pair) for pair in zip(states, masks, strict=True))
        return sum((output**2).sum() for output in outputs)

    gradient = jax.jit(jax.grad(loss, (0, 1))).lower(weights, states, masks).compile()
    return lambda: jax.block_until_ready(gradient(weights, states, masks))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    add_catalog_option(parser)
    given = parser.parse_args()
    devices.configure_process(alone=False)
    config = replace(PAPER.model, dtype=devices.compute_dtype())
    catalog = plain_catalog(given.catalog)
    table, lists = workload.item_table(catalog, config), lists_at_once(config)
    sample = workload.batch_of(workload.random_lists(catalog, 4000), table)
    lengths = np.asarray(lay_out(sample.inputs(table.items), config).lengths)

    # Both are favoured: no bucket overflows, and the packed rows have no gaps.
    buckets = [np.ones(bucket, bool) for bucket in fit_buckets(lengths, lists, config)]
    rows = round(lists * lengths.sum(axis=1).mean() / config.longest)
    owner = np.repeat(np.arange(lengths.size), lengths.ravel())[: rows * config.longest]
    runners, softmax = {"buckets": runner(config, buckets)}, products.softmax
    with mock.patch.object(products, "softmax", lambda x, owner: softmax(x, owner == owner.mT)):
        runners["packed"] = runner(config, [owner.reshape(rows, -1)])
    bucketed, packed = workload.race(runners, 6).values()
    print(
        f"Buckets are {len(owner) / sum(each.size for each in buckets):.0%} full. "
        f"Packing takes {packed / bucketed:.2f}× their time."
    )
