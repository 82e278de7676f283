import importlib.util
import random
import shutil
from dataclasses import replace

import numpy as np
import pytest
import tensorflow_datasets as tfds
from etils import epath
from helpers import count, make_lists, nis, small_catalog, whole, write_csv
from quick import write_log

from nis_jax import NisError
from nis_jax.core.catalog import Catalog, Item
from nis_jax.dataset.counting import Timeline, with_counts
from nis_jax.dataset.dataset import SPLITS
from nis_jax.dataset.prepare import COUNTED_PERIODS, prepare
from nis_jax.dataset.store import open_dataset
from nis_jax.features.built_in import COUNTS
from nis_jax.features.compute import featurized
from nis_jax.io.options import ReadOptions
from nis_jax.io.reader import read_log
from nis_jax.metrics.ranking import ranking_metrics
from nis_jax.runtime import storage
from nis_jax.simulation.sessions import simulate

CATALOG = Catalog.of(Item(str(n), str(n)) for n in range(400))


def prepared(path, catalog=None):
    return prepare(read_log([path], catalog, ReadOptions()))


def counted(lists, split, timed):
    timeline = Timeline(lists, split, CATALOG, timed)
    periods = timeline.periods(COUNTED_PERIODS)
    return with_counts(lists, CATALOG, ((each.lists, timeline.counts(each)) for each in periods))


def test_tfds_opens_it_without_tensorflow(world, dataset):
    assert importlib.util.find_spec("tensorflow") is None
    source = tfds.builder_from_directory(world / "dataset").as_data_source(split="test")
    np.testing.assert_array_equal(source[0]["item"], dataset.splits["test"].block(0).item)


def test_what_is_stored_is_what_was_prepared(world, tmp_path):
    simulate(small_catalog(), logs := tmp_path / "logs.parquet", sessions=150)
    nis("prepare", logs, "--catalog", world / "catalog.csv", "--out", tmp_path / "dataset")
    dataset = open_dataset(epath.Path(tmp_path / "dataset"))
    fresh = prepared(logs, world / "catalog.csv")
    assert fresh.catalog == dataset.catalog
    for split in SPLITS:
        np.testing.assert_equal(
            whole(dataset.splits[split]).columns(), whole(fresh.splits[split]).columns()
        )


@pytest.mark.parametrize("timed", [True, False])
def test_no_session_is_in_two_splits(dataset, timed, tmp_path):
    if not timed:
        rows = [
            [session, prefix, title, int(title == "ab")]
            for session in range(100)
            for prefix in ("a", "ab")
            for title in ("ab", "ac")
        ]
        header = ["session_id", "prefix", "title", "click"]
        dataset = prepared(write_csv(tmp_path / "logs.csv", [header, *rows]))
    parts = [whole(dataset.splits[split]) for split in SPLITS]
    sessions = [set(part.session) for part in parts]
    assert sum(map(len, sessions)) == len(set.union(*sessions))
    assert np.array(list(map(len, sessions))) / sum(map(len, sessions)) == pytest.approx(
        [0.8, 0.1, 0.1], abs=0.01
    )
    if timed:
        train, validation, test = (
            [part.time[part.session == s].min() for s in set(part.session)] for part in parts
        )
        assert max(train) <= min(validation)
        assert max(validation) <= min(test)


def test_the_vocabulary_comes_from_training_alone(tmp_path):
    rows = [
        [n, n, "a" if n < 16 else "ж", title, int(title == "b")]
        for n in range(20)
        for title in ("b", "c" if n < 16 else "я")
    ]
    dataset = prepared(
        write_csv(
            tmp_path / "logs.csv", [["session_id", "timestamp", "prefix", "title", "click"], *rows]
        )
    )
    vocabulary = dataset.vocabulary()
    assert (set(vocabulary.alphabet), vocabulary.item_ids) == (set("abc"), ["b", "c"])


def random_clicks(timed, sessions=4000):
    """Three lists to a session, with the same 8 items, one of which is wanted at random."""
    rng = np.random.default_rng(0)
    items = np.repeat(
        [rng.choice(len(CATALOG), 8, replace=False) for _ in range(sessions)], 3, axis=0
    )
    labels = np.repeat(np.eye(8, dtype=bool)[rng.integers(8, size=sessions)], 3, axis=0)
    session, turn = np.divmod(np.arange(3 * sessions), 3)
    return make_lists(
        labels,
        item=items.ravel(),
        clicked=(labels & (turn == 2)[:, None]).ravel(),
        session=session,
        turn=turn,
        prefix=["abc"[: t + 1] for t in turn],
        time=(1 + 10 * session + 40 * turn) * timed,
    )


@pytest.mark.parametrize("timed", [True, False])
def test_with_random_clicks_every_count_ranks_at_chance(timed):
    lists = counted(random_clicks(timed), np.zeros(12000, int), timed)
    assert count(lists, "pair_relevant").mean() > 1
    for name in COUNTS:
        mrr = ranking_metrics(lists, count(lists, name))["mrr"].mean()
        assert mrr == pytest.approx(np.mean(1 / np.arange(1, 9)), abs=0.015), name


def test_counts_hold_nothing_from_the_future():
    lists = random_clicks(timed=True)
    released = (lists.session >= 2000)[lists.owner]
    lists = replace(
        lists, item=np.where(lists.item == 0, ~released * 399, lists.item).astype(np.int32)
    )
    lists = counted(lists, np.digitize(lists.session, [3200, 3600]), timed=True)
    new = np.flatnonzero(lists.item == 0)
    assert not any(count(lists, name)[new[0]] for name in COUNTS if "item" in COUNTS[name].by)
    click_times = lists.time[lists.owner[new[lists.clicked[new]]]]
    session_start = 1 + 10 * lists.session[lists.owner[new]].astype(int)
    assert (
        count(lists, "item_clicks")[new].round() <= np.searchsorted(click_times, session_start)
    ).all()
    assert count(lists, "item_clicks")[new[-1]] > 0


def test_stored_test_counts_equal_a_look_up_by_name(dataset):
    lists = whole(dataset.splits["test"])
    again = featurized(lists, dataset.catalog, dataset.counts("before_test"))
    np.testing.assert_equal(again.columns(), lists.columns())
    before = sum(len(choosers(dataset.splits[split])) for split in SPLITS[:2])
    assert 0.9 * before <= dataset.counts("before_test")["item_clicks"].sums.sum() <= before


def choosers(blocks):
    lists = whole(blocks)
    return set(
        zip(lists.person[lists.owner][lists.clicked], lists.item[lists.clicked], strict=True)
    )


def test_a_prefix_is_stored_only_if_five_people_typed_it():
    typed = {
        "five users": range(1, 6),
        "one keen user": [7] * 50,
        "four users": [1, 2, 3, 4] * 5,
        "five sessions": [0] * 5,
        "four sessions": [0] * 4,
    }
    prefix, user = zip(
        *((text, user) for text, users in typed.items() for user in users), strict=True
    )
    lists = make_lists([[1, 0]] * len(user), prefix=prefix, user=user)
    counts = Timeline(lists, np.zeros(len(user), int), CATALOG, has_time=False).counts()
    assert counts.prefixes == ["five sessions", "five users"]
    assert b"keen" not in counts.to_bytes()


@pytest.mark.parametrize("copied", [0, 3, 8])
def test_a_half_written_dataset_is_refused_and_then_redone(copied, tmp_path, monkeypatch):
    logs = write_log(tmp_path / "logs.csv")
    command = "prepare", logs, "--out", tmp_path / "d"
    left, copy = iter(range(copied)), storage.copy
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(
            storage, "copy", lambda *a, **k: 1 / 0 if next(left, None) is None else copy(*a, **k)
        )
        nis(*command)
    with pytest.raises(NisError, match="half-written"):
        open_dataset(epath.Path(tmp_path / "d"))
    nis(*command)
    assert open_dataset(epath.Path(tmp_path / "d")).summary == prepared(logs).summary


def test_a_missing_or_damaged_shard_is_named(world, tmp_path):
    folder = shutil.copytree(world / "dataset", tmp_path / "d")
    next(folder.glob("*-test.*")).unlink()
    next(folder.glob("*-validation.*")).write_bytes(random.Random(0).randbytes(100))
    for split, message in (("test", "is missing"), ("validation", "is damaged")):
        with pytest.raises(NisError, match=f"{split}.* {message}"):
            open_dataset(epath.Path(folder)).splits[split].block(0)


def test_prepare_replaces_nothing_unasked(world, tmp_path):
    command = "prepare", world / "logs.parquet", "--catalog", world / "catalog.csv", "--out"
    with pytest.raises(NisError, match="already holds a dataset"):
        nis(*command, world / "dataset")
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(NisError, match="is not a nis-jax dataset"):
        nis(*command, tmp_path, "--overwrite")
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]
