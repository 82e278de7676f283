import numpy as np
import pytest
import pytrec_eval
from helpers import make_lists

from nis_jax.metrics.classification import auc, calibration
from nis_jax.metrics.ranking import ranking_metrics
from nis_jax.metrics.significance import Resampler, holm, interval

TREC_NAMES = {"ndcg@10": "ndcg_cut_10", "rprec": "Rprec", "mrr": "recip_rank", "map": "map"}


def test_metrics_equal_trec_eval():
    rng = np.random.default_rng(0)
    labels = [[True, *(rng.random(rng.integers(1, 40)) < rng.random())] for _ in range(300)]
    lists = make_lists(labels, missed=rng.integers(0, 3, 300) * (rng.random(300) < 0.2))
    scores = rng.permutation(len(lists.item)).astype(float)
    qrels, run = {}, {}
    for index, each in enumerate(labels):
        qrels[str(index)] = {
            str(k): int(x) for k, x in enumerate([*each, *[1] * lists.missed[index]])
        }
        run[str(index)] = {str(k): scores[lists.start[index] + k] for k in range(len(each))}
    theirs = pytrec_eval.RelevanceEvaluator(qrels, set(TREC_NAMES.values())).evaluate(run)
    for name, values in ranking_metrics(lists, scores).items():
        np.testing.assert_allclose(values, [theirs[str(i)][TREC_NAMES[name]] for i in range(300)])


@pytest.mark.parametrize("place", [0, 2, 4])
def test_constant_scores_rank_at_chance(place):
    lists = make_lists([np.arange(5) == place] * 5000)
    chance = np.mean(1 / np.arange(1, 6))
    assert ranking_metrics(lists, np.zeros(25000))["mrr"].mean() == pytest.approx(chance, abs=0.015)


def test_lists_with_nothing_to_rank_are_left_out_and_misses_are_not():
    lists = make_lists([[0, 0], [1], [], [0, 1], [0, 0], []], missed=[0, 0, 0, 0, 1, 1])
    mrr = ranking_metrics(lists, np.array([0, 0, 0, 2, 1, 0, 0.0]))["mrr"]
    np.testing.assert_array_equal(mrr, [np.nan, np.nan, np.nan, 0.5, 0, 0])


def correlated_differences(rng, sessions):
    session = np.repeat(np.arange(sessions), rng.integers(1, 20, sessions))
    return session, rng.normal(size=sessions)[session] + 0.3 * rng.normal(size=len(session))


@pytest.mark.parametrize("sessions", [60, 1500])
def test_equal_rankers_are_told_apart_five_times_in_a_hundred(sessions):
    rng = np.random.default_rng(0)
    session, _ = correlated_differences(rng, sessions)
    resampler, rejected, naive, covered = Resampler(session.astype(np.uint64)), [], [], []
    for _ in range(500):
        gain = rng.normal(size=sessions)[session] + 0.3 * rng.normal(size=len(session))
        rejected.append(resampler.p_value(gain) < 0.05)
        naive.append(abs(gain.mean()) > 1.96 * gain.std() / len(gain) ** 0.5)
        low, high = interval(resampler.means(gain))
        covered.append(low < 0 < high)
    assert 0.025 < np.mean(rejected) < 0.08
    assert 0.9 < np.mean(covered) < 0.98
    assert np.mean(naive) > 0.4  # What treating prefixes as independent would give.


def test_a_real_difference_is_found_and_none_is_not():
    session, gain = correlated_differences(np.random.default_rng(0), 400)
    resampler = Resampler(session.astype(np.uint64))
    assert resampler.p_value(gain + 0.4) < 0.001
    assert resampler.p_value(0 * gain) == 1


def test_holm_by_hand():
    assert holm([0.04, 0.01, 0.03, 0.5]) == pytest.approx([0.09, 0.04, 0.09, 0.5])


def test_auc_by_hand():
    assert auc(np.array([1, 2, 2, 3]), np.array([0, 0, 1, 1], bool)) == 3.5 / 4
    assert auc(np.array([1, 2]), np.array([1, 1], bool)) is None


def test_calibration_by_hand():
    result = calibration(np.array([0, 0, 0, 0, np.log(9)]), np.array([1, 0, 0, 0, 1], bool))
    assert [band["observed"] for band in result["bands"]] == [0.25, 1]
    assert result["error"] == pytest.approx((1 + 0.1) / 5)
