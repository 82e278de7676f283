import copy
import html.parser
import json
import re
import shutil
import sys
from dataclasses import replace

import duckdb
import numpy as np
import pytest
import pytrec_eval
from etils import epath
from helpers import make_lists, nis, write_csv
from quick import write_log
from test_metrics import TREC_NAMES

from nis_jax import NisError
from nis_jax.core.catalog import Catalog, Item
from nis_jax.evaluation.baselines.pmip import Pmip
from nis_jax.evaluation.baselines.ranker import logged_order
from nis_jax.model import saved


def evaluate(*arguments):
    return json.loads(nis("evaluate", *arguments, "--json").stdout)


def export(world, path, query):
    duckdb.sql(f"COPY (WITH logs AS (FROM '{world}/logs.parquet') {query}) TO '{path}'")
    return path


def assert_trec_eval_agrees(result, folder):
    with (folder / "qrels.txt").open() as file:
        evaluator = pytrec_eval.RelevanceEvaluator(
            pytrec_eval.parse_qrel(file), set(TREC_NAMES.values())
        )
    for name, ours in result["rankers"].items():
        with (folder / f"{name}.run").open() as file:
            theirs = evaluator.evaluate(pytrec_eval.parse_run(file))
        assert len(theirs) == result["lists"]
        for metric, trec_name in TREC_NAMES.items():
            assert ours[metric] == pytest.approx(
                np.mean([each[trec_name] for each in theirs.values()])
            )


@pytest.fixture(scope="module")
def outputs(tmp_path_factory):
    return tmp_path_factory.mktemp("outputs")


@pytest.fixture(scope="module")
def result(world, run, outputs):
    """One evaluation with every output, which most tests share."""
    query = "SELECT DISTINCT prefix, item_id, -rank AS score FROM logs"
    scores = "--scores", f"mine={export(world, outputs / 'mine.csv', query)}"
    files = "--trec", outputs / "trec", "--report", outputs / "page.html"
    return evaluate(run, *scores, *files, "--slice-by", "Rank")


@pytest.fixture
def unscored(monkeypatch):
    """For tests that do not look at the run's own scores."""
    monkeypatch.setattr("nis_jax.evaluation.runs.model_ranker", lambda *_: logged_order)


def test_the_model_beats_the_logged_order_and_is_calibrated(result, dataset):
    ours, logged = result["rankers"]["run"], result["rankers"]["logged"]
    assert ours["ndcg@10"] > logged["ndcg@10"]
    assert ours["interval"]["ndcg@10"][0] < ours["ndcg@10"] < ours["interval"]["ndcg@10"][1]
    assert ours["calibration"]["error"] < 0.05  # The test split has only 120 sessions.
    assert result["lists"] + result["left_out"] == sum(dataset.splits["test"].sizes)
    assert result["raw_clicks"]["rankers"]["logged"]["mrr"] > logged["mrr"]


def test_each_group_of_slices_adds_up_to_the_whole(result):
    for name, group in (result["slices"] | {"length": result["by_length"]}).items():
        assert sum(part["lists"] for part in group.values()) == result["lists"], name
        total = sum(part["lists"] * part["rankers"]["pmip"]["ndcg@10"] for part in group.values())
        assert total / result["lists"] == pytest.approx(result["rankers"]["pmip"]["ndcg@10"])


def test_pmip_orders_by_match_then_clicks_then_popularity():
    names = [
        ("Dairy", "", 1, 0),
        ("Daisies", "", 0, 90),
        ("Daily", "", 0, 10),
        ("The Daily", "", 50, 0),
        ("Song", "Dai", 70, 0),
        ("Tadaima", "", 99, 99),
    ]
    counts = {"item_clicks": np.log1p([clicks for _, _, clicks, _ in names]).astype(np.float16)}
    catalog = Catalog.of(
        Item(title, title, creator, "", popularity) for title, creator, _, popularity in names
    )
    lists = make_lists([[0] * 6], prefix=["Dai"], pair_features=counts)
    assert (np.diff(Pmip(catalog)(lists).relevance) < 0).all()


def test_trec_eval_gives_our_numbers(result, outputs):
    assert_trec_eval_agrees(result, outputs / "trec")


@pytest.mark.usefixtures("unscored")
def test_trec_eval_gives_our_numbers_with_retrievals_misses_too(
    world, run, result, outputs, tmp_path
):
    shutil.copytree(outputs / "trec", tmp_path / "trec")  # An earlier export is replaced whole.
    query = """
        SELECT 'new' || session_id AS session_id, item_id, click,
            CASE WHEN rank = 2 THEN 'qqqqq' ELSE prefix END AS prefix
        FROM logs WHERE click = 1
    """
    result = evaluate(
        run, "--data", export(world, tmp_path / "clicks.csv", query), "--trec", tmp_path / "trec"
    )
    assert "retrieval" in result["notes"][0]
    assert "!missed" in (tmp_path / "trec" / "qrels.txt").read_text()
    assert not (tmp_path / "trec" / "logged.run").exists()
    assert_trec_eval_agrees(result, tmp_path / "trec")


def test_given_its_own_logs_a_run_is_measured_on_its_test_split(world, run, result):
    again = evaluate(run, "--data", world / "logs.parquet")
    assert again["lists"] == result["lists"]
    for name, own in again["rankers"].items():
        assert result["rankers"][name]["ndcg@10"] == pytest.approx(own["ndcg@10"], abs=1e-3)


def test_the_gate_compares_runs(run, model, tmp_path):
    twin = shutil.copytree(run, tmp_path / "twin")
    bad = shutil.copytree(run, tmp_path / "bad", ignore=shutil.ignore_patterns("model"))
    params = copy.deepcopy(model.params)
    params["network"]["ranking_output"]["kernel"] = -params["network"]["ranking_output"]["kernel"]
    saved.save(replace(model, params=params), epath.Path(bad / "model"))
    for new, old, status in [(bad, run, 3), (run, bad, 0), (run, twin, 0)]:
        assert nis("evaluate", new, "--gate", old, "--baselines", "none").exit_code == status


@pytest.mark.usefixtures("unscored")
def test_a_teams_own_scores(world, run, result, tmp_path):
    rankers = result["rankers"]
    assert rankers["mine"]["ndcg@10"] == pytest.approx(rankers["logged"]["ndcg@10"])
    export(
        world,
        tmp_path / "some.csv",
        "SELECT session_id, prefix, item_id, 1 AS score FROM logs WHERE rank > 1",
    )
    with pytest.raises(NisError, match="has no score for"):
        evaluate(run, "--scores", f"mine={tmp_path / 'some.csv'}")


def test_slice_by_a_column_of_the_logs(run, result):
    assert {k: part["lists"] for k, part in result["slices"]["Rank"].items()} == {
        "1": result["lists"]
    }
    with pytest.raises(NisError, match='no column "country"'):
        evaluate(run, "--slice-by", "country")


class Page(html.parser.HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text, self.sources = set(), [], []
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text.append(data)


@pytest.mark.usefixtures("unscored")
@pytest.mark.parametrize("name", ["<script>alert(1)</script>", "=1+1", "[/bold] $\\x{ \x1b[2J"])
def test_a_name_stays_text_in_every_output(name, run, tmp_path):
    rows = [
        [n, name, rank, title, int(rank == 2), name]
        for n in range(12)
        for rank, title in enumerate(["z", "y", name])
    ]
    logs = write_csv(
        tmp_path / "logs.csv", [["session_id", "prefix", "rank", "title", "click", "action"], *rows]
    )
    evaluation = (
        "evaluate",
        run,
        "--data",
        logs,
        "--slice-by",
        "action",
        "--baselines",
        "logged",
        "--trec",
        tmp_path / "trec",
    )
    for command in (evaluation, ("analyze", logs)):
        printed = nis(*command, "--report", tmp_path / "page.html").stdout
        shown = name if command is evaluation else name[-5:].lower().replace("[", "").split(";")[0]
        assert "\x1b" not in printed
        page = Page(tmp_path / "page.html")
        assert "script" not in page.tags
        assert all(source.startswith("data:") for source in page.sources)
        if command is evaluation or "\x1b" not in name:
            assert shown.replace("\x1b", " ") in printed
            assert any(shown in text for text in page.text)
    assert name in evaluate(*evaluation[1:])["slices"]["action"]
    fields = [line.split() for line in (tmp_path / "trec" / "run.run").read_text().splitlines()]
    assert {len(line) for line in fields} == {6}
    assert not any(line[2].startswith(("=", "<")) for line in fields)


@pytest.mark.usefixtures("result")
def test_the_report_has_its_parts_and_replaces_only_a_report(run, outputs, tmp_path):
    page = Page(outputs / "page.html")
    assert len(page.sources) == 3
    assert {
        "On raw clicks",
        "MAP by slice",
        "Intent of run",
        "Where run gains most against pmip",
    } <= set(page.text)
    opening = [text for text in page.text if text.strip()][3]
    assert re.match(
        r"run has an NDCG@10 of 0\.\d+\. .*significantly better than logged \(\+", opening
    )
    (tmp_path / "mine.html").write_text("<p>mine")
    with pytest.raises(NisError, match="is not a nis-jax report"):
        nis("evaluate", run, "--report", tmp_path / "mine.html")


@pytest.mark.usefixtures("unscored")
@pytest.mark.parametrize(
    ("name", "needs", "options"),
    [
        ("lambdamart", "lightgbm", []),
        (
            "bert",
            "transformers",
            [
                "--bert-model",
                "cross-encoder/ms-marco-MiniLM-L6-v2",
                "--bert-steps",
                2,
                "--sample",
                60,
            ],
        ),
    ],
)
def test_a_baseline_trains_once_and_is_kept(name, needs, options, run, tmp_path):
    pytest.importorskip(needs)
    command = (
        "evaluate",
        shutil.copytree(run, tmp_path / "run"),
        "--baselines",
        name,
        "--json",
        *options,
    )
    first, second = nis(*command), nis(*command)
    assert first.stderr
    assert not second.stderr
    assert first.stdout == second.stdout
    assert json.loads(first.stdout)["rankers"][name]["ndcg@10"] > 0.55  # Chance is below 0.5.


@pytest.mark.parametrize(("name", "module"), [("lambdamart", "lightgbm"), ("bert", "torch")])
def test_a_missing_extra_gets_its_install_command(name, module, run, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(NisError, match=rf'pip install ".\[{name}\]"'):
        nis("evaluate", run, "--baselines", name)


@pytest.mark.usefixtures("one_bucket")
def test_ablate_trains_each_variant(tmp_path):
    (tmp_path / "small.toml").write_text(
        "[model]\nlayers = 1\nwidth = 8\n[training]\nvalidations = 1"
    )
    command = (
        "ablate",
        write_log(tmp_path / "logs.csv"),
        "--out",
        tmp_path / "a",
        "--seeds",
        1,
        "--steps",
        2,
        "--config",
        tmp_path / "small.toml",
    )
    rankers = json.loads(nis(*command, "--json").stdout)["rankers"]
    assert list(rankers) == ["full", "no-intent", "no-item-embedding", "neither"]
    assert len({own["ndcg@10"] for own in rankers.values()}) > 1
    config = json.loads((tmp_path / "a/no-intent-0/model/model.json").read_text())["config"]
    assert (config["intent"], config["item_embedding"], config["match_marks"]) == (
        False,
        True,
        False,
    )
