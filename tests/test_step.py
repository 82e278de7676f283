import functools
import re
from dataclasses import replace

import jax
import numpy as np
import pytest
from helpers import TINY, finish, fitted, random_like, start, whole

import nis_jax
from nis_jax.dataset.batches import Batcher
from nis_jax.model.config import Bucket
from nis_jax.model.scorer import jitted_score
from nis_jax.model.speed.buckets import distinct
from nis_jax.model.tokens import lay_out, rolled
from nis_jax.runtime import devices
from nis_jax.training.config import PAPER, PRESETS
from nis_jax.training.losses import summed_losses
from nis_jax.training.step import init_state, train_step

BUCKETS = Bucket(15, 40), Bucket(30, 24)  # Too small for the batch, so some of it overflows.


def with_a_batch(config, dataset):
    config, table = fitted(config, dataset)
    lists = whole(dataset.splits["train"]).take(np.arange(7))
    return config, table, Batcher(table, candidates=20).batch(lists, 0, np.arange(7), 8)


def step_and_arguments(config, table, batch, passes=2):
    config = replace(config, training=replace(config.training, steps=10))
    shapes = jax.eval_shape(lambda: init_state(config, table.vocabulary.item_rows))
    blank = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes)
    state = devices.replicate(blank._replace(params=random_like(shapes.params)))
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


def test_the_papers_step_in_passes_is_two_cross_entropies_and_touches_only_its_rows(dataset):
    paper, table, batch = with_a_batch(PAPER, dataset)
    tight = replace(paper, model=replace(paper.model, buckets=BUCKETS))
    step, arguments = step_and_arguments(tight, table, batch)
    params = devices.first_replica(arguments[0].params)
    state, outcome = devices.first_replica(step(*arguments))
    assert arguments[0].params["item_table"].is_deleted()

    def plain_loss(params):
        def cross_entropy(logit, label):
            p = jax.nn.sigmoid(logit).clip(1e-9)
            return -(label * jax.numpy.log(p) + (1 - label) * jax.numpy.log(1 - p))

        scores = nis_jax.score(params, batch.inputs(table.items), paper.model)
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
def test_the_bfloat16_step_and_scorer_lower_for_tpu_and_gpu(preset, dataset):
    config, table, batch = with_a_batch(PRESETS[preset], dataset)
    model = replace(config.model, dtype="bfloat16", buckets=BUCKETS)
    step, arguments = step_and_arguments(replace(config, model=model), table, batch)
    params = devices.first_replica(arguments[0].params)
    scorer = jitted_score.trace(params, batch.inputs(table.items), config=model)
    for traced in (jax.jit(step).trace(*arguments), scorer):
        for platform in ("tpu", "cuda"):
            assert "bf16" in traced.lower(lowering_platforms=(platform,)).as_text()


def test_no_operation_in_a_step_sweeps_the_item_table(dataset):
    config, table, batch = with_a_batch(TINY, dataset)
    config = replace(config, model=replace(config.model, buckets=BUCKETS))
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


def test_sharing_pairs_leaves_the_gradient_unchanged(dataset):
    config, table = fitted(TINY.updated({"model": {"layers": 2}}), dataset)
    lists = whole(dataset.splits["train"])
    lists = lists.take(np.concatenate([np.flatnonzero(lists.prefix == p)[:4] for p in "tsa"]))
    batch = Batcher(table, candidates=20).batch(lists, 0, np.arange(12), 12)
    inputs = batch.inputs(table.items)
    lengths = distinct(lay_out(inputs, config.model)).lengths
    assert np.count_nonzero(lengths) == 3 * 21 < np.count_nonzero(batch.pair_weight) / 3
    shapes = jax.eval_shape(lambda: init_state(config, table.vocabulary.item_rows))
    params = random_like(shapes.params)

    def gradient(buckets):
        def loss(params):
            scores = nis_jax.score(params, inputs, replace(config.model, buckets=buckets))
            return sum(summed_losses(scores, batch, config))

        return jax.tree.leaves(jax.jit(jax.grad(loss))(params))

    for shared, plain in zip(gradient(BUCKETS[:1]), gradient(()), strict=True):
        np.testing.assert_allclose(shared, plain, atol=2e-4 * np.abs(plain).max())


def test_a_step_for_a_tpu_sorts_nothing_global_and_gathers_no_single_characters(dataset):
    config, table, batch = with_a_batch(TINY, dataset)
    model = replace(config.model, dtype="bfloat16", buckets=BUCKETS)
    step, arguments = step_and_arguments(replace(config, model=model), table, batch)
    text = jax.jit(step).trace(*arguments).lower(lowering_platforms=("tpu",)).as_text()
    assert text.count('"stablehlo.sort"') == 1  # Of one pass's own sequences.
    gathered = re.findall(r'"stablehlo.gather".* -> tensor<(\w+)>', text)
    assert "45x96xui16" in gathered  # Whole names.
    assert not [shape for shape in gathered if shape.startswith(("15x40", "30x24"))]


def test_the_shift_for_accelerators_moves_each_row_by_its_own_amount():
    rows, shifts = np.random.default_rng(0).integers(1, 999, (64, 96)), np.arange(-31, 33)
    padded = np.pad(rows, ((0, 0), (0, 32)))
    expected = [np.roll(row, shift) for row, shift in zip(padded, shifts, strict=True)]
    np.testing.assert_array_equal(jax.jit(rolled)(rows, shifts[:, None]), expected)
