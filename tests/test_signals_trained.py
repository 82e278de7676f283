"""One small run with the user's own signals, through every interface."""

import collections
import datetime
import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import pytrec_eval
from etils import epath
from fastapi.testclient import TestClient
from helpers import click_on, copy_released_run, logged_rows, nis, whole
from signal_world import FEATURES, NOW, TODAY, items, prepared, rows, saved, table, trained_folder

import nis_jax
from nis_jax import NisError
from nis_jax.dataset.data import Data
from nis_jax.evaluation.evaluate import Options, predict
from nis_jax.evaluation.worth import with_signal_shuffled
from nis_jax.features.inputs import sigmoid
from nis_jax.io.events import EventLog
from nis_jax.model.saved import save
from nis_jax.runtime.monitor import Monitor
from nis_jax.serving.app import build_app
from nis_jax.serving.live import Files, LiveEngine
from nis_jax.training.warm_start import remapped

ITEMS = items()
LATER = NOW + 86_400


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return trained_folder(tmp_path_factory)


@pytest.fixture(scope="module")
def live(folder):
    files = Files(*(str(folder / name) for name in ("run", "catalog.csv", "config.toml")))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(nis_jax.Model, "compile", lambda _: None)  # No list here is long.
        return LiveEngine(files, Monitor())


@pytest.fixture(scope="module")
def trained(live):
    return live.engine.model


@pytest.fixture(scope="module")
def outputs(tmp_path_factory):
    return tmp_path_factory.mktemp("outputs")


@pytest.fixture(scope="module")
def result(folder, outputs):
    options = "--config", folder / "config.toml", "--report", outputs / "report.html", "--json"
    return json.loads(
        nis("evaluate", folder / "run", "--data", folder / "dataset", *options).stdout
    )


def scores(model, documents, **arguments):
    """Of items that are alike in all else, and that training never saw."""
    alike = {"title": "amber", "type": "song", "language": "de", "release_date": TODAY}
    arguments = {"time": NOW} | arguments
    hits = model.rank("am", [alike | each for each in documents], **arguments).hits
    return [hit.score for hit in sorted(hits, key=lambda hit: hit.position)]


@pytest.mark.parametrize(("country", "best"), [("DE", 0), ("no", 1), ("NA", 2)])
def test_it_learns_a_country_with_a_language(trained, country, best):
    documents = [{"language": each, "type": "episode"} for each in ("de", "no", "en")]
    first = np.array(scores(trained, documents, context={"country": country}))
    assert first[best] > 2 * np.delete(first, best).max()


def test_it_learns_an_age_with_a_type(trained):
    dates = [{"release_date": TODAY - datetime.timedelta(days)} for days in (1, 400)]
    new, old = scores(trained, [each | {"type": "episode"} for each in dates])
    assert new > 2 * old
    new, old = scores(trained, [each | {"type": "track"} for each in dates])
    assert old > 2 * new


def test_an_age_is_taken_at_the_requests_time(trained):
    year = datetime.timedelta(365)
    now = scores(trained, [{"release_date": TODAY - year}])
    assert scores(trained, [{}], time=TODAY + year) == pytest.approx(now)
    assert scores(trained, [{}]) != pytest.approx(now, rel=0.1)


def test_missing_and_unseen_values_leave_the_other_signals_working(trained):
    nothing = {"language": None, "release_date": "", "genres": [], "duration": float("nan")}
    unseen = {"language": "xx", "genres": ["polka", "pop", "zydeco"], "duration": 1e12}
    for odd, context in [(nothing, None), (unseen, {"country": "ZZ", "planet": "Mars"})]:
        low, high = scores(trained, [odd | {"bm25": -2}, odd | {"bm25": 2}], context=context)
        assert 0 < low < high < 1


def test_evaluation_and_rank_give_the_same_scores(folder, trained):
    later = later_log(bm25=True)
    data = Data([table(later)])
    evaluation = predict(Options([str(folder / "run")], data, baselines=[]), Monitor())
    lists, measured = evaluation.selection.lists, sigmoid(evaluation.predictions["run"].relevance)
    assert len(lists) == len(later) // 6
    for number, time in enumerate(lists.time // 1000):
        shown = [row for row in later if row["timestamp"] == time]
        hits = trained.rank(shown[0]["prefix"], shown, time=time, context=shown[0]).hits
        ranked = [hit.score for hit in sorted(hits, key=lambda hit: hit.position)]
        np.testing.assert_allclose(measured[lists.owner == number], ranked, rtol=1e-4)


def test_the_worth_table_tells_signals_from_noise(outputs, result):
    worth = result["signals"]
    for name in ("country", "language", "release_date"):
        assert worth[name]["interval"][0] > 0.03
    for name in ("platform", "genres", "duration"):
        assert abs(worth[name]["ndcg@10"]) < 0.03
    assert "category of the request" in (outputs / "report.html").read_text()


def test_lambdamart_gets_the_same_signals():
    lambdamart = pytest.importorskip("nis_jax.evaluation.baselines.lambdamart")
    dataset = prepared(rows(60, 60), items(60))
    lists = dataset.splits["train"].block(0)
    usual = lambdamart.Features(dataset, dataset.catalog)(lists)
    own = [feature for feature in dataset.statistics.schema if feature.is_own]
    assert len(own) == 7
    for feature in own:
        shuffled, catalog = with_signal_shuffled(feature, lists, dataset.catalog)
        columns = lambdamart.Features(dataset, catalog)(shuffled)
        assert not np.array_equal(columns, usual, equal_nan=True), feature.name


def test_a_hit_is_explained(live):
    [hit] = live.engine.search("zebra", 1, context={"Country": "DE"}, explain=True).hits
    item, features = ITEMS[int(hit.item_id[1:])], hit.explanation["features"]
    assert {"names", "exact"} <= set(hit.explanation["sources"])
    assert (features["match"], features["country"], features["bm25"]) == ("exact|alias", "DE", None)
    assert features["release_date"] == str(item["release_date"])

    [hit] = live.engine.model.rank("a", [{"item_id": "i0", "bm25": 2}], explain=True).hits
    features = hit.explanation["features"]
    assert (features["language"], features["bm25"]) == (ITEMS[0]["language"], 2)


def test_the_server_reranks_with_a_context(live):
    documents = [{"title": "amber", "language": language} for language in ("de", "no")]
    client = TestClient(build_app(live))
    for country, best in [("DE", 0), ("NO", 1)]:
        body = {"query": "am", "documents": documents, "context": {"country": country}}
        assert client.post("/rerank", json=body).json()["results"][0]["index"] == best
    refusal = client.post("/rerank", json=body | {"documents": [{"title": "a", "bm25": "high"}]})
    assert (refusal.status_code, refusal.json()["detail"][:14]) == (422, "bm25 is 'high'")


def test_retraining_sees_the_context_and_the_filter_that_were_served(live, tmp_path):
    client = TestClient(build_app(live, EventLog(str(tmp_path), Monitor())))
    for number in range(20):
        context = {["country", "Country"][number % 2]: "NO", "email": "ann@example.com"}
        body = {"q": "am", "session_id": f"s{number}", "type": "podcast", "context": context}
        found = client.post("/search", json=body).json()
        assert client.post("/click", json=click_on(found, "am")).status_code == 204
    assert "ann@" not in json.dumps(logged_rows(tmp_path))

    dataset = prepared(str(tmp_path), ITEMS, {"log": {"features": ["country"]}})
    lists = whole(dataset.training(all_splits=True))
    [norway] = dataset.statistics.scales["country"]
    assert lists.request_features["country"].tolist() == [[norway]] * 20
    assert set(lists.filter) == {"type:podcast"}
    assert dataset.counts("everything").prefixes == []


def test_a_newer_catalog_with_a_bad_value_is_refused_before_any_search(folder):
    with pytest.raises(NisError, match="release_date is 'soon'"):
        nis_jax.load(folder / "run", table([ITEMS[0] | {"release_date": "soon"}]))


def test_a_new_set_of_features_starts_with_the_same_scores(trained, tmp_path):
    more = [row | {"plan": "free", "country": row["country"].replace("NA", "SE")} for row in rows()]
    config = FEATURES | {"log": {"features": ["plan", "bm25", "platform", "country"]}}
    dataset = prepared(more, ITEMS, config)
    context = {"country": "DE", "platform": "web", "plan": "free"}

    for earlier in (trained, nis_jax.load(copy_released_run(tmp_path))):
        config = earlier.config.reading(dataset.statistics.schema)
        scales = earlier.vocabulary.scales
        numbers = {
            name: scales[name] for name in scales.keys() & {"popularity", "duration", "bm25"}
        }
        vocabulary = replace(earlier.vocabulary, scales=dataset.statistics.scales | numbers)
        params = remapped(earlier, config, vocabulary)
        started = replace(earlier, config=config, params=params, vocabulary=vocabulary)
        for country in ("DE", "SE"):
            given = [{"bm25": 1}, {"language": "no", "genres": ["pop"]}]
            before, after = (
                scores(model, given, context=context | {"country": country})
                for model in (earlier, started)
            )
            assert after == pytest.approx(before, rel=1e-4)


def test_python_gives_what_the_commands_give(folder, trained, replayed):
    pandas = pytest.importorskip("pandas")
    model = nis_jax.train(folder / "dataset", config=folder / "config.toml", out=folder / "run")
    assert scores(model, [{}]) == scores(trained, [{}])
    on_a_frame = nis_jax.evaluate(folder / "run", data=pandas.DataFrame(later_log()), engine=True)
    assert on_a_frame["rankers"]["run"] == replayed["rankers"]["run"]


def later_log(bm25=False):
    """Thirty sessions from after the run's own, some with an alias, a filter, or no hits."""
    later = []
    for row in rows(30):
        number = int(row["session_id"][1:])
        row = row | {"session_id": f"later{number}", "timestamp": LATER + number, "filter": None}
        if not bm25:
            row.pop("bm25")
            row["prefix"] = {0: "zeb", 1: "qqq", 2: "ambre"}.get(number % 10, row["prefix"])
            row["filter"] = "type:podcast" if number % 4 == 0 else None
        later.append(row)
    return later


def searched(engine, click, limit=50):
    kind = (click["filter"] or "").removeprefix("type:")
    found = engine.search(click["prefix"], limit, kind, time=click["timestamp"], context=click)
    return [hit.item_id for hit in found.hits]


@pytest.fixture(scope="module")
def replayed(folder, outputs):
    log = saved(outputs / "later.csv", later_log())
    options = "--data", log, "--trec", outputs / "trec", "--gate", "pmip", "--json"
    return json.loads(nis("evaluate", folder / "run", "--engine", *options).stdout)


@pytest.fixture(scope="module")
def clicks():
    return [row for row in later_log() if row["click"]]


def test_the_server_the_engine_and_evaluation_give_one_ranking(outputs, live, replayed, clicks):
    client, served = TestClient(build_app(live)), []
    for click in clicks:
        body = {"q": click["prefix"], "limit": 50, "time": click["timestamp"]}
        body["type"] = (click["filter"] or "").removeprefix("type:")
        body["context"] = {name: click[name] for name in ("country", "platform")}
        served.append([hit["item_id"] for hit in client.post("/search", json=body).json()["hits"]])
    assert served == [searched(live.engine, click) for click in clicks]

    evaluated = collections.defaultdict(list)
    for query, _, item_id, *_ in map(
        str.split, (outputs / "trec/run.run").read_text().splitlines()
    ):
        evaluated[query] += [item_id] * (item_id != "!nothing")
    assert sorted(evaluated.values()) == sorted(served)


def test_the_engines_figures_are_those_of_a_loop_over_search(live, replayed, clicks):
    reciprocal_ranks, found = [], []
    for click in clicks:
        hits, wanted = searched(live.engine, click), click["item_id"]
        reciprocal_ranks.append(1 / (1 + hits.index(wanted)) if wanted in hits[:10] else 0)
        found.append(wanted in hits)
    assert 0 < np.mean(reciprocal_ranks) < np.mean(found) < 1
    assert replayed["rankers"]["run"]["mrr@10"] == pytest.approx(np.mean(reciprocal_ranks))
    assert replayed["rankers"]["run"]["recall"] == pytest.approx(np.mean(found))


def test_trec_eval_agrees_with_the_engines_figures(outputs, replayed):
    with open(outputs / "trec/qrels.txt") as qrels, open(outputs / "trec/run.run") as run:
        names = {"ndcg_cut_10": "ndcg@10", "recall_100": "recall"}
        evaluator = pytrec_eval.RelevanceEvaluator(pytrec_eval.parse_qrel(qrels), set(names))
        by_query = evaluator.evaluate(pytrec_eval.parse_run(run)).values()
    for theirs, ours in names.items():
        mean = np.mean([query[theirs] for query in by_query])
        assert replayed["rankers"]["run"][ours] == pytest.approx(mean, abs=1e-6)


def test_the_gate_holds_an_engine_to_the_old_one(folder, replayed, tmp_path):
    assert replayed["gate"]["passed"]
    worse = shutil.copytree(folder / "run", tmp_path / "worse")
    model = nis_jax.load(worse)
    output = model.params["network"]["ranking_output"]
    output["kernel"] = -output["kernel"]
    save(model, epath.Path(worse / "model"))
    options = "--engine", "--sample", 40, "--baselines", "none", "--json"
    failed = nis("evaluate", worse, "--gate", folder / "run", *options)
    assert (failed.exit_code, json.loads(failed.stdout)["gate"]["metric"]) == (3, "mrr@10")


def test_a_log_of_clicks_gets_the_candidates_that_are_served(live):
    clicks = [row for row in rows() if row["click"]]
    typed = [row | {"prefix": ["zeb", "jadde 9"][n % 2]} for n, row in enumerate(clicks)]
    dataset = prepared([row | {"item_id": "i0"} for row in typed], ITEMS, None)
    lists = whole(dataset.splits["train"])
    for prefix in ("zeb", "jadde 9"):
        is_asked = lists.prefix == prefix
        earliest = is_asked & (lists.time == lists.time[is_asked].min())
        candidates = {dataset.catalog.item_id[item] for item in lists.item[earliest[lists.owner]]}
        assert candidates
        assert candidates == {hit.item_id for hit in live.engine.search(prefix, 50).hits}
