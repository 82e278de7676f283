"""What each release stored must open in this one. `scripts/make_fixtures.py` wrote the folders."""

import json
import shutil

import pytest
from etils import epath
from fastapi.testclient import TestClient
from helpers import ROOT, Notices, copy_released_run, nis
from served import ADMIN, KEY, ids

import nis_jax
from nis_jax.dataset.data import Data
from nis_jax.io.options import ReadOptions
from nis_jax.io.reader import read_log
from nis_jax.serving.access import Access
from nis_jax.serving.app import build_app
from nis_jax.serving.histories import Histories
from nis_jax.serving.live import Files, LiveEngine
from nis_jax.serving.state import State
from nis_jax.training.ancestry import Ancestry
from nis_jax.training.config import DEFAULT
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
    if personal := expected.get("personal"):
        hits = model.rank("t", list(personal["scores"]), **personal["given"]).hits
        assert {hit.item_id: hit.score for hit in hits} == pytest.approx(
            personal["scores"], abs=1e-5
        )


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


def test_the_state_gives_the_same_items_and_histories(stored, expected):
    if "state" not in expected:
        pytest.skip("That release had no state.")
    state, kept = State(stored / "state"), expected["state"]
    live = LiveEngine(Files(str(stored / "run")), Notices(), state)
    client = TestClient(build_app(live, None, Histories(state), Access(KEY)), headers=ADMIN)
    assert ids(client, kept["put"]) == {"put"}
    assert kept["deleted"] not in live.engine.model.catalog.index
    for user, played in kept["played"].items():
        assert ids(client, "", user_id=user) == set(played)


def test_an_ancestry_gives_the_same_sessions(stored, expected):
    if "ancestry" not in expected:
        pytest.skip("That release kept no ancestry.")
    sessions = Ancestry.read(epath.Path(stored / "ancestry")).sessions
    assert list(map(list, sessions.tolist())) == expected["ancestry"]


def test_a_released_run_resumes_with_its_preset_though_that_has_been_retuned(tmp_path):
    run = copy_released_run(tmp_path)
    shutil.rmtree(run / "model")
    changes = {
        "model": {"width": 8, "layers": 2, "heads": 2, "mlp_width": 8, "item_width": 4},
        "training": {"steps": 40, "validations": 1, "item_min_clicks": 2},
    }
    train(Data([str(run / "dataset")]), run, DEFAULT.updated(changes), said := Notices())
    assert "Resuming from step" in said.text
