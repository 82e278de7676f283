"""Position bias: what is learned of it from a log, and what the correction changes."""

import random

import numpy as np
import pyarrow as pa
import pytest
from helpers import count, optimized, whole, write_csv
from quick import QUICK

import nis_jax
from nis_jax.core.lists import WEIGHT
from nis_jax.dataset.position import corrected, rank_decay
from nis_jax.dataset.prepare import labelled_lists, prepare
from nis_jax.io.options import ReadOptions
from nis_jax.io.reader import read_log

QUERIES = ["amber", "blue", "cold", "dark", "echo", "fern", "gold", "haze", "iron", "jade"]
APPEAL = [0.41, 0.1, 0.1, 0.1, 0.92, 0.1, 0.05, 0.05]
"""How often each is clicked at rank 1, in the usual order. The best is usually fifth."""


def biased_rows(sessions, shuffled=0.2, decay=1.0, fans=0.0, propensity=False, seed=0):
    """A fan is shown their own favourite first, and clicks it wherever it is."""
    rng, rows = random.Random(seed), []
    for session in range(sessions):
        query, order, favourite = rng.choice(QUERIES), list(range(len(APPEAL))), None
        if rng.random() < shuffled:
            rng.shuffle(order)
        if rng.random() < fans:
            order.insert(0, favourite := order.pop(rng.randrange(1, len(order))))
        for rank, n in enumerate(order, 1):
            click = n == favourite if favourite else rng.random() < APPEAL[n] * rank**-decay
            row = {"session_id": session, "prefix": query, "rank": rank, "click": int(click)}
            row |= {"item_id": f"{query}-{n}", "title": f"{query} song"}
            rows.append(row | {"propensity": rank**-decay} if propensity else row)
    return rows


def lists_of(rows, **options):
    log = read_log([pa.Table.from_pylist(rows)], None, ReadOptions(**options))
    return labelled_lists(log, carry_clicks=True)


@pytest.mark.parametrize("decay", [0.6, 1.0, 1.5])
@pytest.mark.parametrize("seed", range(3))
def test_the_effect_of_rank_is_learned_from_shuffled_lists(decay, seed):
    lists = lists_of(biased_rows(6000, decay=decay, seed=seed))
    assert rank_decay(lists) == pytest.approx(decay, abs=0.3)


@pytest.mark.parametrize(
    "world",
    [{"shuffled": 0}, {"decay": 0}, {"shuffled": 0, "decay": 0, "fans": 0.4}],
    ids=["one order", "rank does not matter", "a ranker that knows its people"],
)
def test_without_evidence_of_bias_clicks_stay_as_they_are(world):
    lists, said = corrected(lists_of(biased_rows(4000, **world)), has_rank=True)
    assert (said, lists.request_features, lists.pair_features) == ("", {}, {})


@pytest.mark.parametrize("world", [{}, {"shuffled": 0, "propensity": True}], ids=str)
def test_counts_are_in_the_ratio_of_the_items_appeal(world):
    dataset = prepare(
        read_log([pa.Table.from_pylist(biased_rows(6000, **world))], None, ReadOptions())
    )
    assert "Clicks are corrected for their rank" in "\n".join(dataset.summary.report)
    lists = whole(dataset.splits["test"])
    number = np.array([int(item_id[-1]) for item_id in dataset.catalog.item_id])[lists.item]
    clicks = count(lists, "pair_clicks")
    assert clicks[number == 4].mean() / clicks[number == 0].mean() == pytest.approx(2.24, rel=0.25)


@optimized()
def test_the_better_item_wins_though_it_was_usually_shown_fifth(tmp_path):
    log, changes = pa.Table.from_pylist(biased_rows(3000)), QUICK.settings()
    wins = {}
    for name, on in (("corrected", True), ("plain", False)):
        config = changes | {"log": {"position_bias": on}}
        model = nis_jax.train(log, out=tmp_path / name, config=config, quiet=True)
        firsts = [model.rank(q, [f"{q}-{n}" for n in range(8)]).hits[0].position for q in QUERIES]
        wins[name] = firsts.count(4)
    assert wins["corrected"] == 10
    assert wins["plain"] <= 3

    runs = [tmp_path / "corrected", tmp_path / "plain"]
    result = nis_jax.evaluate(runs[0], gate=runs[1], quiet=True)
    assert result["rankers"]["corrected"]["ndcg@10"] < result["rankers"]["plain"]["ndcg@10"]
    assert result["gate"]["passed"]
    assert result["gate"]["change"] > 0


def test_a_label_that_is_carried_back_has_its_clicks_propensity(tmp_path):
    rows = [["session_id", "prefix", "item_id", "title", "click", "Propensity"]]
    rows += [[1, "a", "x", "x", 0, "0,9"], [1, "ab", "x", "x", 1, "25%"], [2, "a", "x", "x", 1, 1]]
    rows += [[3, "a", "x", "x", 1, 1e-6]]
    log = read_log([write_csv(tmp_path / "log.csv", rows)], None, ReadOptions())
    lists, _ = corrected(labelled_lists(log, carry_clicks=True), has_rank=False)
    weight = np.sort(lists.request_features[WEIGHT])
    assert weight / weight[0] == pytest.approx([1, 4, 4, 10])


def test_a_propensity_that_is_no_chance_is_refused_unless_it_is_not_used():
    rows = [row | {"propensity": 3} for row in biased_rows(20)]
    with pytest.raises(nis_jax.NisError, match=r'propensity is "3"; expected the chance'):
        lists_of(rows)
    assert not lists_of(rows, position_bias=False).pair_features


def test_small_logs_in_which_rank_does_not_matter_are_not_corrected():
    decays = [rank_decay(lists_of(biased_rows(150, 0.5, decay=0, seed=n))) for n in range(20)]
    assert decays == [0] * 20
