"""gs:// paths, on a stand-in that keeps its objects in memory."""

import json
import threading

import pytest
from helpers import nis
from quick import bucket, fit, home, killed_at_step

import nis_jax
from nis_jax import NisError
from nis_jax.runtime import locking


@pytest.mark.usefixtures("new_weights_are_kept")
def test_logs_datasets_and_runs(bucket, home):
    (bucket / "in/logs.csv").write_bytes((home / "logs/first.csv").read_bytes())
    nis("prepare", bucket / "in/*.csv", "--out", bucket / "d")
    run = bucket / "run"
    with killed_at_step(100):
        fit(bucket / "d", run)
    assert "Resuming from step 80" in fit(bucket / "d", run)
    ids = nis_jax.load(home / "run").catalog.item_id
    ranking = nis_jax.load(home / "run").rank("am", ids)
    assert nis_jax.load(str(run)).rank("am", ids) == ranking

    fit(bucket / "in", run, init_from=str(run), overwrite=True)
    assert nis_jax.load(str(run)).rank("am", ids) != ranking
    assert not (run / "replacement").exists()
    result = nis("evaluate", run, "--json", "--report", bucket / "report.html")
    assert json.loads(result.stdout)["rankers"]["run"]["ndcg@10"] > 0.7
    assert "Ranking quality" in (bucket / "report.html").read_text()


def test_a_lost_lease_is_not_renewed(bucket, monkeypatch):
    before = set(threading.enumerate())
    with locking.locked(bucket / "run"):
        [renewer] = set(threading.enumerate()) - before
        monkeypatch.setattr(locking, "holder", lambda _: "successor")
        renewer.join(30)
        assert not renewer.is_alive()


def test_a_live_lease_is_respected_and_a_dead_one_is_not(bucket):
    with (
        locking.locked(bucket / "run"),
        pytest.raises(NisError, match="Another process"),
        locking.locked(bucket / "run"),
    ):
        pass
    (bucket / "run" / ".nis-partial.lock").write_text("left by a killed trainer")
    with locking.locked(bucket / "run") as token:
        assert locking.holder(bucket / "run") == token
