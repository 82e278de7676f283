import math
from dataclasses import dataclass, field

import jax
import numpy as np
import pytest
from helpers import fitted as fitted_to
from helpers import make_lists, whole

from nis_jax.core.catalog import Catalog, Item
from nis_jax.dataset.batches import Batcher, batches, sampled
from nis_jax.dataset.dataset import InMemory
from nis_jax.dataset.schedule import Schedule
from nis_jax.features.vocabulary import ItemTable, Vocabulary
from nis_jax.model.speed.bucket_sizes import fit_buckets
from nis_jax.training.config import DEFAULT


@dataclass
class Watched:
    blocks: InMemory
    read: list = field(default_factory=list)

    def block(self, index):
        self.read.append(index)
        return self.blocks.block(index)


def numbered(count, block_size):
    """List n shows item n first, as the relevant one."""
    lists = make_lists(
        [[1, 0, 0, 0]] * count, item=np.repeat(np.arange(count), 4) + np.tile(np.arange(4), count)
    )
    catalog = Catalog.of(Item(str(n), "") for n in range(count + 3))
    table = ItemTable.of(catalog, Vocabulary("a", catalog.item_id), ())
    return InMemory(lists, np.arange(count), block_size), Batcher(
        table, candidates=3, item_dropout=0.3
    )


def stacked(stream):
    return jax.tree.map(lambda *arrays: np.stack(arrays), *stream)


@pytest.mark.parametrize("seed", range(25))
def test_any_hosts_make_the_same_batches_and_see_each_list_once_an_epoch(seed):
    rng = np.random.default_rng(seed)
    count, batch_size, hosts = (
        int(rng.integers(1, 700)),
        int(rng.choice([1, 6, 32, 50, 128])),
        int(rng.integers(2, 6)),
    )
    blocks, batcher = numbered(count, int(rng.integers(5, 200)))
    schedule = Schedule(blocks.sizes, batch_size, seed)
    steps = range(2 * schedule.steps_per_epoch)
    alone = stacked(batches(blocks, schedule, batcher, range(batch_size), steps))
    for epoch in np.split(np.where(alone.weight > 0, alone.candidates[..., 0], -1), 2):
        assert sorted(epoch[epoch >= 0]) == list(range(count))

    each, resumed = math.ceil(batch_size / hosts), steps[rng.integers(len(steps)) :]
    shares = [
        stacked(batches(blocks, schedule, batcher, range(h * each, (h + 1) * each), resumed))
        for h in range(hosts)
    ]
    together = jax.tree.map(lambda *arrays: np.concatenate(arrays, axis=1), *shares)
    assert not together.weight[:, batch_size:].any()
    for theirs, ours in zip(together, alone, strict=True):
        np.testing.assert_array_equal(theirs[:, :batch_size], ours[resumed.start :])


def test_a_host_reads_its_share_a_few_blocks_at_a_time(monkeypatch):
    monkeypatch.setattr("nis_jax.dataset.batches.LISTS_AT_ONCE", 64)
    blocks, batcher = numbered(20_000, 50)
    schedule, watched = Schedule(blocks.sizes, 256, 0), Watched(blocks)
    stream = batches(watched, schedule, batcher, range(64, 128), range(schedule.steps_per_epoch))
    next(stream)
    assert len(watched.read) <= 32
    list(stream)
    assert len(set(watched.read)) <= 101  # A quarter of the 400.
    assert len(watched.read) <= 190  # Lanes take turns here, so a block may be read twice.


def test_sampling_keeps_the_weight_of_each_label():
    rng = np.random.default_rng(0)
    lists = make_lists([rng.random(rng.integers(1, 40)) < rng.random() for _ in range(500)])
    kept, weight = sampled(lists, 8, np.arange(500))
    np.testing.assert_array_equal(kept.length, np.minimum(lists.length, 8))
    np.testing.assert_allclose(
        np.bincount(kept.owner, weight * kept.label), lists.count(lists.label), rtol=1e-5
    )
    np.testing.assert_allclose(np.bincount(kept.owner, weight), lists.length, rtol=1e-5)


def test_sampling_favours_no_rank():
    kept, _ = sampled(make_lists([[1] + [0] * 9] * 5000), 4, np.arange(5000))
    assert np.bincount(kept.item) / 5000 == pytest.approx([1] + [1 / 3] * 9, abs=0.03)


def test_buckets_spend_little_on_padding():
    lengths = np.random.default_rng(0).lognormal(3.4, 0.4, (2000, 9)).clip(2, 128).astype(int)
    buckets = fit_buckets(lengths, 256, DEFAULT.model)
    assert lengths.mean() * 9 * 256 / sum(size * width for size, width in buckets) > 0.7


def test_buckets_never_have_more_room_than_a_batch_has_sequences():
    rng = np.random.default_rng(0)
    for _ in range(30):
        lengths = rng.integers(0, 129, (20, 1)) * (rng.random((20, 9)) < rng.random((20, 1)))
        lists = int(rng.integers(1, 9))
        buckets = fit_buckets(lengths, lists, DEFAULT.model)
        assert 0 < sum(size for size, _ in buckets) <= 9 * lists


@pytest.mark.parametrize("accelerated", [False, True])
@pytest.mark.parametrize("lists", [30, 300, 100_000, 6_000_000])
def test_automatic_settings_cover_the_data_in_a_sensible_number_of_steps(lists, accelerated):
    fitted = DEFAULT.training.fitted(lists, 20, accelerated)
    assert fitted.steps * fitted.batch_size >= lists
    assert 300 <= fitted.steps <= 50_000
    assert 32 <= fitted.batch_size <= 4096


def test_lists_with_one_prefix_share_their_pairs_and_every_run_is_equal_work(dataset):
    _, table = fitted_to(DEFAULT, dataset)
    blocks = dataset.splits["train"]

    def distinct_pairs(bundle):
        schedule = Schedule(blocks.sizes, 128, 0, bundle)
        steps = range(schedule.steps_per_epoch)
        every = stacked(batches(blocks, schedule, Batcher(table, 8), range(128), steps))
        assert every.pair_weight.sum() == pytest.approx(whole(blocks).length.sum(), rel=1e-4)
        runs = zip(
            every.prefix.reshape(-1, 64, 31), every.candidates.reshape(-1, 64, 8), strict=True
        )
        return np.array(
            [len({(p.tobytes(), i) for p, c in zip(*run, strict=True) for i in c}) for run in runs]
        )

    bundled, plain = distinct_pairs(16), distinct_pairs(1)
    assert bundled.sum() < 0.7 * plain.sum()
    assert np.quantile(bundled, 0.95) < 1.3 * bundled.mean()


def test_lists_with_nothing_relevant_keep_two_candidates_that_stand_for_all():
    blocks, batcher = numbered(1, 1)
    lists = make_lists([[0, 0, 0, 0], [0, 1, 0, 0]], prefix=["a", "b"], item=[0, 1, 2, 3] * 2)
    lists = Schedule(blocks.sizes, 32, 0).shuffled(lists, 0, 0)
    batch = batcher.batch(lists, 0, np.arange(2), 2)
    kept = dict(zip(lists.prefix, np.count_nonzero(batch.pair_weight, axis=1), strict=True))
    assert kept == {"a": 2, "b": 3}
    assert batch.pair_weight.sum(axis=1).tolist() == [4, 4]
