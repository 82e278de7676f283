"""Which lists are measured, and what is said of them. The runs are stand-ins, never trained."""

import json
import re
import shutil

import numpy as np
import pytest
from etils import epath
from helpers import ROOT, Notices, make_lists, nis, write_catalog, write_csv
from test_evaluation import Page

import nis_jax
from nis_jax import NisError
from nis_jax.core.catalog import Catalog, Item
from nis_jax.dataset.data import Data
from nis_jax.dataset.store import open_dataset
from nis_jax.evaluation import gate, verdict
from nis_jax.evaluation.baselines.ranker import Prediction
from nis_jax.evaluation.choosing import select
from nis_jax.evaluation.comparison import extremes
from nis_jax.evaluation.runs import open_runs
from nis_jax.evaluation.slices import by_value
from nis_jax.metrics.significance import Resampler
from nis_jax.simulation.sessions import simulate
from nis_jax.training.run_folder import RunFolder

RELEASED = ROOT / "tests/fixtures/0.1.0/run"
JUNE, HOUR = 1_748_736_000, 3600  # 1 June 2025, in seconds.
HEADER = ["session_id", "user_id", "search_id", "timestamp", "prefix", "rank", "title", "click"]
BEST, WORST = "a", "z"
SHOWN = [WORST, BEST]


@pytest.fixture(autouse=True)
def runs_rank_by_the_alphabet(monkeypatch):
    """So each gain is known: against the logged order, `BEST` wins and `WORST` loses."""

    def ranker_for(_, catalog, embeddings):
        place = np.unique(catalog.title, return_inverse=True)[1]
        return lambda lists: Prediction(-place[lists.item].astype(float))

    monkeypatch.setattr("nis_jax.evaluation.runs.model_ranker", ranker_for)


def write_log(path, searches, timed=True):
    """Each search is one list: (session, user, hour, prefix, titles shown, title clicked)."""
    rows = [
        [session, user, number, JUNE + int(hour * HOUR), prefix, rank, title, int(title == clicked)]
        for number, (session, user, hour, prefix, shown, clicked) in enumerate(searches)
        for rank, title in enumerate(shown)
    ]
    return write_csv(path, [row if timed else row[:3] + row[4:] for row in [HEADER, *rows]])


def hourly(name, hours):
    """A session for each hour, and each clicks the same item after one of ten queries."""
    return [(f"{name}{hour}", "", hour, f"q{hour % 10}", "xy", "x") for hour in hours]


def run_on(folder, logs, catalog=None, **record):
    shutil.copytree(RELEASED, folder, ignore=shutil.ignore_patterns("dataset", "checkpoints"))
    dataset = epath.Path(folder / "dataset")
    Data([str(logs)], catalog and str(catalog)).prepare_into(dataset, False, Notices())
    fingerprint = open_dataset(dataset).summary.fingerprint
    RunFolder(epath.Path(folder)).note(fingerprint=fingerprint, **record)
    return folder


@pytest.fixture(scope="module")
def weeks(tmp_path_factory):
    """w1 has hours 0 to 99 and w2 has 100 to 199, so their test splits start at 90 and 190."""
    folder = tmp_path_factory.mktemp("weeks")
    for name, hours in {"w1": range(100), "w2": range(100, 200)}.items():
        run_on(folder / name, write_log(folder / f"{name}.csv", hourly("s", hours)))
    return folder


def chosen(*runs, data=None):
    opened = open_runs(list(map(str, runs)))
    return opened, select(opened, data and Data([str(data)]), "test", None, None, Notices())


def hours_of(selection):
    return sorted((selection.lists.time // 1000 - JUNE) // HOUR)


def clicks_known(run, selection):
    """For each list in order of time, how many clicks the run's counts hold."""
    lists = run.counted(selection.lists, selection.catalog, "test", selection.people)
    logs = lists.request_features["all_clicks"].astype(float)
    return np.expm1(logs)[np.argsort(lists.time)].round().tolist()


def test_runs_of_two_weeks_are_compared_after_both_whichever_comes_first(weeks):
    (w1, w2), selection = chosen(weeks / "w1", weeks / "w2")
    assert hours_of(selection) == list(range(190, 200))
    assert "the lists of w2, which was trained on later logs than w1" in selection.notes[0]
    assert clicks_known(w1, selection) == [100] * 10
    assert clicks_known(w2, selection) == [90] * 10
    assert hours_of(chosen(weeks / "w2", weeks / "w1")[1]) == list(range(190, 200))


@pytest.mark.parametrize("data", ["w1.csv", "w1/dataset"])
def test_lists_from_before_a_runs_training_are_refused(weeks, data):
    with pytest.raises(NisError, match=r"No list is left.*w2 was trained on later clicks"):
        chosen(weeks / "w2", data=weeks / data)


def test_other_peoples_lists_get_only_counts_from_before_them(weeks, tmp_path):
    others = write_log(tmp_path / "others.csv", hourly("other", [50, 89, 95, 100, 150]))
    [w1], selection = chosen(weeks / "w1", data=others)
    assert hours_of(selection) == [95, 100, 150]
    assert clicks_known(w1, selection) == [90, 100, 100]
    assert "Left out 2 lists, up to 2025-06-04T17:00:00Z" in selection.notes[0]


def test_next_weeks_logs_count_even_if_session_ids_start_again(weeks, tmp_path):
    later = [(f"s{n}", "", 200 + n, f"q{n % 10}", "xy", "x") for n in range(100)]
    assert len(chosen(weeks / "w1", data=write_log(tmp_path / "a.csv", later))[1].lists) == 100


def test_runs_that_split_one_log_differently_share_what_neither_saw(weeks, tmp_path):
    untimed = write_log(tmp_path / "a.csv", hourly("s", range(95)), timed=False)
    _, selection = chosen(weeks / "w1", run_on(tmp_path / "untimed", untimed))
    assert set(range(95, 100)) <= set(hours_of(selection)) < set(range(90, 100))


def test_training_lasts_until_long_sessions_end(tmp_path):
    comes_back = [(f"s{n}", "", 500, "again", "xy", "y") for n in range(20)]
    run = run_on(
        tmp_path / "run", write_log(tmp_path / "a.csv", hourly("s", range(100)) + comes_back)
    )
    assert hours_of(chosen(run)[1]) == list(range(90, 100))
    others = write_log(tmp_path / "others.csv", hourly("other", [200, 600]))
    assert hours_of(chosen(run, data=others)[1]) == [600]


def test_without_times_shared_sessions_are_left_out_and_the_doubt_is_stated(weeks, tmp_path):
    untimed = write_log(tmp_path / "untimed.csv", hourly("s", range(80, 110)), timed=False)
    [w1], selection = chosen(weeks / "w1", data=untimed)
    assert sorted(clicks_known(w1, selection)) == [90] * 10 + [100] * 10
    assert "Without times" in selection.notes[-1]


def test_what_an_ancestor_was_trained_on_is_not_held_out(weeks, tmp_path):
    longer = write_log(tmp_path / "longer.csv", hourly("s", range(105)), timed=False)
    run_on(tmp_path / "parent", longer, refit=True)
    child = shutil.copytree(weeks / "w1", tmp_path / "child")
    RunFolder(epath.Path(child)).note(init_from=str(tmp_path / "parent"))
    assert hours_of(chosen(child, data=weeks / "w2.csv")[1]) == list(range(105, 200))

    RunFolder(epath.Path(child)).note(init_from=str(weeks / "w2"))
    with pytest.raises(NisError, match="child was trained on later clicks"):
        chosen(child)

    RunFolder(epath.Path(child)).note(init_from=str(tmp_path / "deleted"))
    assert "sessions are unknown" in chosen(child)[1].notes[-1]


def test_the_simulators_dates_do_not_rule_out_older_real_logs(tmp_path):
    old = write_log(tmp_path / "2022.csv", hourly("real", range(-30_000, -29_900)))
    _, selection = chosen(RELEASED, data=old)
    assert len(selection.lists) == 100
    assert selection.notes == ["run was trained on simulated logs."]
    assert len(chosen(run_on(tmp_path / "run", old, init_from=str(RELEASED)))[1].lists) == 10


@pytest.mark.parametrize("name", ["logs.csv", "logs.jsonl.gz", "logs.parquet"])
def test_simulated_logs_are_known_as_such_wherever_they_go(name, tmp_path):
    catalog = nis_jax.load(RELEASED).catalog
    simulate(catalog, tmp_path / name, sessions=100, seed=3)
    run = run_on(tmp_path / "run", tmp_path / name, write_catalog(tmp_path / "items.csv", catalog))
    for _, selection in (chosen(run), chosen(RELEASED, data=tmp_path / name)):
        assert selection.described()["data"]["simulated"]
        assert "These logs are simulated." in selection.notes


def gated(tmp_path, searches, *options):
    logs = write_log(tmp_path / "logs.csv", searches)
    done = nis("evaluate", RELEASED, "--data", logs, "--gate", "logged", "--json", *options)
    return done, json.loads(done.stdout)


@pytest.mark.parametrize("sessions", [1, 50, 2500])
def test_one_busy_person_does_not_turn_the_gate(sessions, tmp_path):
    ordinary = [(n, f"u{n}", n, "t", SHOWN, WORST) for n in range(400)]
    busy = [(f"b{n % sessions}", "busy", n / 10, "t", SHOWN, BEST) for n in range(2500)]
    done, result = gated(tmp_path, ordinary + busy)
    assert done.exit_code == 3
    assert result["gate"]["change"] == pytest.approx(1 / np.log2(3) - 1, abs=0.02)
    assert "Set aside 2," in result["notes"][0]


def test_a_flood_that_fills_the_lists_does_not_turn_the_gate(tmp_path):
    ordinary = [(n, "", n, f"query {n}", [f"z{n}", BEST], f"z{n}") for n in range(80)]
    flood = [(f"f{n}", "", 90, "t", SHOWN, BEST) for n in range(1000)]
    done, result = gated(tmp_path, ordinary + flood)
    assert (result["lists"], done.exit_code) == (80 + 20, 3)


def test_people_are_resampled_and_not_their_sessions(tmp_path):
    """Seven people lose and five gain, which is chance, however often each comes back."""
    searches = [(n, n % 12, n, "t", SHOWN, WORST if n % 12 < 7 else BEST) for n in range(600)]
    done, result = gated(tmp_path, searches)
    assert (result["people"], result["resampled"], done.exit_code) == (12, "people", 0)
    assert result["gate"]["p"] == pytest.approx(2 * 1586 / 4096, abs=0.02)
    assert "too little data to rule out a loss of up to" in done.stderr


def test_one_persons_log_can_fail_the_gate(tmp_path):
    done, result = gated(tmp_path, [(n, "me", n, "t", SHOWN, WORST) for n in range(30)])
    assert (result["resampled"], done.exit_code) == ("sessions", 3)
    assert "fewer than 10 people" in result["notes"][-1]


@pytest.mark.parametrize(
    ("gain", "words"),
    [
        ([-0.4] * 5, r"FAILED.*too little data to test that loss"),
        ([-0.4] * 6, r"FAILED.*\)\.$"),
        ([0.4] * 5, r"passed.*too little data to rule out a loss\.$"),
        ([0.4] * 6, r"passed.*\)\.$"),
        ([0.001, -0.0011] * 50, r"passed.*\)\.$"),
    ],
)
def test_the_gate_says_when_it_cannot_tell(gain, words):
    resampler = Resampler(np.arange(len(gain), dtype=np.uint64))
    found = gate.verdict("a", "b", np.array(gain), resampler) | {"metric": "ndcg@10"}
    assert re.search(words, gate.in_words(found))


def test_the_report_opens_with_the_verdict_and_the_data_and_marks_agree(tmp_path):
    """Seven losses give p = 1/64, which a correction for eight tests would hide."""
    searches = [(n, "", n, "t", SHOWN, WORST) for n in range(7)]
    done, result = gated(tmp_path, searches, "--report", tmp_path / "page.html")
    assert done.exit_code == 3
    text = [part.strip() for part in Page(tmp_path / "page.html").text if part.strip()]
    opening, standing, *_, data = text[text.index("Evaluation") + 1 : text.index("Ranking quality")]
    assert "significantly worse than logged (-0.3691)" in standing
    assert opening.startswith("Gate FAILED: run changes NDCG@10 by -0.3691 against logged")
    period = "2025-06-01T00:00:00Z to 2025-06-01T06:00:00Z"
    assert data == f"Measured on {tmp_path / 'logs.csv'}: logs from {period}."
    assert text[text.index("logged") + 1] == "1.0000↑"
    assert "-0.3691  worse" in text
    assert "Where run loses most against logged" in text
    assert result["data"]["source"] == str(tmp_path / "logs.csv")


def test_the_terminal_names_the_dataset_its_split_and_its_period(weeks):
    printed = "".join(nis("evaluate", weeks / "w1", "--split", "validation").stdout.split())
    said = (
        f"the validation split of {weeks / 'w1/dataset'} (from w1.csv): "
        "logs from 2025-06-04T08:00:00Z to 2025-06-04T17:00:00Z"
    )
    assert "".join(said.split()) in printed


def test_results_show_nothing_that_fewer_than_five_people_share(tmp_path):
    searches = [(n, f"person{n}", n, "t", SHOWN, WORST) for n in range(5)]
    searches += [(f"s{n}", f"person{n % 4}", n, "secret", SHOWN, WORST) for n in range(8)]
    report = tmp_path / "page.html"
    options = "--baselines", "logged", "--slice-by", "user_id", "--report", report
    done, result = gated(tmp_path, searches, *options)
    assert [(p["prefix"], p["wanted"]) for p in result["prefixes"]["losses"]] == [("t", WORST)]
    assert list(result["slices"]["user_id"]) == ["(others)"]
    for output in done.stdout, " ".join(Page(report).text):
        assert not re.search(r"secret|person\d", output)


def test_slices_name_the_twenty_commonest_values():
    values = np.array([f"v{n:02}" for n in range(25) for _ in range(30 - n)], object)
    slices = by_value(make_lists([[1]] * len(values)), values)
    assert list(slices) == [*(f"v{n:02}" for n in range(20)), "(others)"]
    assert slices["(others)"].sum() == 10 + 9 + 8 + 7 + 6


def test_a_common_prefix_does_not_name_what_one_person_wanted_or_how_they_wrote_it():
    catalog = Catalog.of(Item(title, title) for title in ["Hit", "Private playlist"])
    lists = make_lists([[0, 1]] + [[1, 0]] * 5, prefix=["PRÍ"] + ["pri"] * 5)
    gain = np.array([0.9, 0.1, 0.1, 0.1, 0.1, 0.1])
    [found] = extremes(lists, catalog, gain)["gains"]
    assert (found["prefix"], found["wanted"]) == ("pri", "Hit")
    [found] = extremes(lists.take(np.arange(5)), catalog, gain[:5])["gains"]
    assert found["wanted"] is None


def test_the_lstm_learns_which_title_is_wanted_and_is_kept(tmp_path):
    """By chance, one of eight titles has an NDCG@10 of 0.49. Untrained, it cannot know which."""
    titles = [letter * 3 for letter in "abcdefgh"]
    searches = [(n, "", n, f"q{n % 10}", titles, "eee") for n in range(100)]
    run = run_on(tmp_path / "run", write_log(tmp_path / "logs.csv", searches))
    command = "evaluate", run, "--baselines", "lstm", "--lstm-steps", 20, "--json"
    first, second = nis(*command), nis(*command)
    assert "Training LSTM-Char" in first.stderr
    assert not second.stderr
    assert first.stdout == second.stdout
    assert json.loads(first.stdout)["rankers"]["lstm"]["ndcg@10"] > 0.95


def test_the_verdict_names_the_slices_that_lose_though_the_whole_is_level(tmp_path):
    searches = [(n, "", n, "t", SHOWN, WORST) for n in range(20)]
    searches += [(n, "", n, "the t", SHOWN, BEST) for n in range(20, 40)]
    _, result = gated(tmp_path, searches)
    _, standing, *losses = verdict.in_words(result)
    assert "not significantly different from logged" in standing
    assert "worse than logged for prefix length “1-3” (-0.3691)" in losses[-1]
    assert "4-6" not in losses[-1]
