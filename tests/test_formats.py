"""What each release stored must open in this one. `scripts/make_fixtures.py` wrote the folders."""

import json
import shutil

import pytest
from etils import epath
from helpers import ROOT, Notices, nis

import nis_jax
from nis_jax.dataset.data import Data
from nis_jax.io.options import ReadOptions
from nis_jax.io.reader import read_log
from nis_jax.training.run import train
from nis_jax.training.run_folder import RunFolder


@pytest.fixture(params=sorted((ROOT / "tests/fixtures").iterdir()), ids=lambda path: path.name)
def stored(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "stored")


@pytest.fixture
def expected(stored):
    return json.loads((stored / "expected.json").read_text())


def check_scores(run, expected):
    model = nis_jax.load(run)
    for prefix, scores in expected["scores"].items():
        ranking = model.rank(prefix, list(scores))
        assert {hit.item_id: hit.score for hit in ranking.hits} == pytest.approx(scores, abs=1e-5)
        assert ranking.podcast_probability == pytest.approx(expected["podcast"][prefix], abs=1e-5)


def test_the_saved_model_gives_the_same_scores(stored, expected):
    check_scores(stored / "run/model", expected)


def test_the_checkpoint_resumes_to_the_same_scores(stored, expected):
    run = stored / "run"
    shutil.rmtree(run / "model")
    train(Data([str(run / "dataset")]), run, RunFolder(epath.Path(run)).config(), said := Notices())
    assert "Resuming from step" in said.text
    check_scores(run, expected)


def test_the_dataset_gives_the_same_metric(stored, expected):
    result = json.loads(nis("evaluate", stored / "run", "--json").stdout)
    assert result["rankers"]["run"]["ndcg@10"] == pytest.approx(expected["ndcg@10"], abs=1e-3)


def test_the_event_log_gives_the_same_lists(stored, expected):
    log = read_log([stored / "events"], None, ReadOptions())
    [lists] = log.parts
    clicked = [log.catalog.item_id[item] for item in lists.item[lists.clicked]]
    assert {"prefixes": list(lists.prefix), "clicked": clicked} == expected["events"]
