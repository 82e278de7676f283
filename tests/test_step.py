import functools
from dataclasses import replace

import jax
import numpy as np
import pytest
from helpers import TINY, finish, start, whole

import nis_jax
from nis_jax.dataset.batches import Batcher
from nis_jax.features.vocabulary import ItemTable
from nis_jax.model.config import Bucket
from nis_jax.model.scorer import jitted_score
from nis_jax.model.speed.buckets import with_buckets
from nis_jax.runtime import devices
from nis_jax.training.config import PAPER, PRESETS
from nis_jax.training.step import init_state, train_step


@pytest.fixture(scope="module")
def table(dataset):
    return ItemTable.of(dataset.catalog, dataset.vocabulary(1))


@pytest.fixture(scope="module")
def batch(dataset, table):
    lists = whole(dataset.splits["train"]).take(np.arange(7))
    return Batcher(table, candidates=20).batch(lists, 0, np.arange(7), 8)


def step_and_arguments(config, table, batch, passes=2):
    config = replace(config, training=replace(config.training, steps=10))
    state = devices.replicate(init_state(config, table.vocabulary.item_rows))
    step = devices.on_all_devices(functools.partial(train_step, config=config, passes=passes))
    return step, (
        state,
        devices.replicate(table.items),
        devices.shard(batch),
        np.zeros((1, 2), np.int32),
    )


def test_one_and_eight_devices_give_the_same_update(world, tmp_path):
    processes = [
        start("tests/one_epoch.py", world / "dataset", tmp_path / str(n), devices=n) for n in (1, 8)
    ]
    for process in processes:
        finish(process)
    one, eight = (np.load(tmp_path / n / "update.npz") for n in "18")
    for name, update in one.items():
        assert np.abs(update).max() > 0, name
        np.testing.assert_allclose(
            eight[name], update, atol=2e-3 * np.abs(update).max() + 1e-7, err_msg=name
        )


def test_the_papers_step_in_passes_is_two_cross_entropies_and_touches_only_its_rows(table, batch):
    tight = replace(PAPER, model=replace(PAPER.model, buckets=(Bucket(15, 40), Bucket(30, 24))))
    step, arguments = step_and_arguments(tight, table, batch)
    params = devices.first_replica(arguments[0].params)
    state, outcome = devices.first_replica(step(*arguments))
    assert arguments[0].params["item_table"].is_deleted()

    def plain_loss(params):
        def cross_entropy(logit, label):
            p = jax.nn.sigmoid(logit).clip(1e-9)
            return -(label * jax.numpy.log(p) + (1 - label) * jax.numpy.log(1 - p))

        scores = nis_jax.score(params, batch.inputs(table.items), PAPER.model)
        ranking = (
            cross_entropy(scores.relevance, batch.label * 1.0) * (batch.candidates >= 0)
        ).sum()
        return (ranking + cross_entropy(scores.podcast, batch.intent)[:7].sum()) / 7

    loss, gradient = jax.jit(jax.value_and_grad(plain_loss))(params)
    assert sum(outcome.losses) == pytest.approx(float(loss), rel=1e-4)
    norm = np.sqrt(sum(np.square(leaf).sum() for leaf in jax.tree.leaves(gradient)))
    assert outcome.gradient_norm == pytest.approx(norm, rel=1e-3)
    change = state.params["item_table"] - params["item_table"]
    assert set(np.flatnonzero(change.any(axis=1))) == set(batch.item_row[batch.candidates >= 0])
    clear = np.abs(gradient["item_table"]) > 1e-6
    np.testing.assert_array_equal(np.sign(change)[clear], -np.sign(gradient["item_table"])[clear])


@pytest.mark.parametrize("preset", ["default", "paper"])
@pytest.mark.parametrize("platform", ["tpu", "cuda"])
def test_the_bfloat16_step_and_scorer_lower(platform, preset, table, batch):
    inputs = batch.inputs(table.items)
    model = with_buckets(replace(PRESETS[preset].model, dtype="bfloat16"), inputs, 8)
    step, arguments = step_and_arguments(replace(PRESETS[preset], model=model), table, batch)
    lowered = jax.jit(step).trace(*arguments).lower(lowering_platforms=(platform,)).as_text()
    assert "bf16" in lowered
    params = devices.first_replica(arguments[0].params)
    assert (
        "bf16"
        in jitted_score.trace(params, inputs, config=model)
        .lower(lowering_platforms=(platform,))
        .as_text()
    )


def test_no_operation_in_a_step_sweeps_the_item_table(table, batch):
    config = replace(TINY, model=with_buckets(TINY.model, batch.inputs(table.items), 8))
    table = replace(table, vocabulary=replace(table.vocabulary, item_ids=[""] * 99_990))
    step, arguments = step_and_arguments(config, table, batch)
    lines = [
        line for line in jax.jit(step).lower(*arguments).as_text().splitlines() if "99991x" in line
    ]
    operations = {
        word.strip('"').split('"')[0]
        for line in lines
        for word in line.split()
        if "stablehlo." in word and "#" not in word
    }
    assert "stablehlo.gather" in operations
    assert operations <= {
        "stablehlo.gather",
        "stablehlo.scatter",
        "stablehlo.reshape",
        "stablehlo.broadcast_in_dim",
    }
