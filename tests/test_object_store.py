"""gs:// paths, through gcsfs itself."""

import gzip
import json
import sys
import threading
import time

import pytest
from fake_gcs import bucket, store
from helpers import copy_released_run, nis
from quick import fit, home, killed_at_step

import nis_jax
from nis_jax import NisError
from nis_jax.cli.main import main
from nis_jax.io.finding import find_files
from nis_jax.io.items import read_catalog
from nis_jax.runtime import formats, locking, storage
from nis_jax.runtime.monitor import Monitor
from nis_jax.serving.live import Files, LiveEngine


@pytest.mark.usefixtures("new_weights_are_kept")
def test_logs_datasets_and_runs(bucket, store, home):
    for placeholder in ("in/", "d/", "run/"):
        store.put(placeholder, b"")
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


@pytest.mark.parametrize("was_held", [False, True])
def test_of_two_that_find_the_lease_free_only_one_gets_it(bucket, store, was_held):
    if was_held:
        store.put("run/.nis-partial.lock", b"")
    store.before_upload = lambda: store.put("run/.nis-partial.lock", b"quicker")
    with pytest.raises(NisError, match="Another process"), locking.locked(bucket / "run"):
        pass
    assert locking.holder(bucket / "run") == "quicker"


def test_a_successors_lease_survives_a_release_that_was_under_way(bucket, store, monkeypatch):
    monkeypatch.setattr(locking, "LEASE_SECONDS", 60)
    with locking.locked(bucket / "run"):
        store.before_upload = lambda: store.put("run/.nis-partial.lock", b"successor")
    assert locking.holder(bucket / "run") == "successor"


def test_the_lease_is_renewed_again_after_a_lasting_429(bucket, store):
    def wait_until(condition):
        for _ in range(3000):
            if condition():
                return
            time.sleep(0.01)
        pytest.fail("It never happened.")

    with locking.locked(bucket / "run") as token:
        store.refusal, asked = 429, store.requests
        wait_until(lambda: store.requests > asked + 30)  # Past all of gcsfs's own retries.
        before, store.refusal = store.generation, None
        wait_until(lambda: store.generation > before)
        assert locking.holder(bucket / "run") == token


@pytest.mark.parametrize("name", ["catalog.csv", "catalog.csv.gz"])
def test_an_object_stored_with_content_encoding_is_read_whole(bucket, store, name):
    text = "item_id,title\n" + "".join(f"{n},Song {n}\n" for n in range(5000))
    store.put(name, gzip.compress(text.encode()), contentEncoding="gzip")
    assert len(read_catalog(bucket / name)) == 5000


def test_a_model_that_was_uploaded_with_content_encoding_loads(bucket, store, tmp_path):
    folder = copy_released_run(tmp_path) / "model"
    for file in folder.iterdir():
        store.put(f"model/{file.name}", gzip.compress(file.read_bytes()), contentEncoding="gzip")
    assert nis_jax.load(bucket / "model").vocabulary == nis_jax.load(folder).vocabulary


@pytest.mark.parametrize("pattern", ["logs", "logs/", "logs/*", "logs/day=1/part-*.csv", "lo?s/**"])
def test_a_hundred_shards_are_found_in_a_few_requests(bucket, store, pattern):
    for name in ("logs/", "logs/day=1/", "logs/day=1/part-empty.csv", "logs/_SUCCESS"):
        store.put(name, b"")
    for name in ("logs-old/part-0.csv", "logs/day=1/.part-0.csv.crc"):
        store.put(name, b"x")
    for number in range(100):
        store.put(f"logs/day=1/part-{number}.csv", b"x")
    found = find_files([f"{bucket}/{pattern}"])
    assert found == [bucket / f"logs/day=1/part-{number}.csv" for number in range(100)]
    assert store.requests < 12


def test_a_server_asks_a_bucket_little_and_still_sees_a_change(bucket, store, tmp_path):
    formats.MODEL.copy(storage.absolute(copy_released_run(tmp_path) / "model"), bucket / "model")
    store.put("catalog.csv", b"item_id,title\n1,One\n")
    live = LiveEngine(Files(str(bucket / "model"), str(bucket / "catalog.csv")), Monitor())
    asked = store.requests
    live.look()
    assert (store.requests - asked) / live.seconds_between_looks < 0.5
    store.put("catalog.csv", b"item_id,title\n1,Two\n")
    live.look(), live.look()
    assert live.engine.search("two").hits[0].item_id == "1"


@pytest.mark.parametrize(
    ("status", "advice"),
    [(401, "gcloud auth"), (403, "gcloud auth"), (429, "again"), (400, "again")],
)
@pytest.mark.parametrize("command", ["prepare {0}/logs --out {0}/d", "search {0}/run a"])
def test_a_refusal_is_one_line(bucket, store, status, advice, command, monkeypatch, capsys):
    store.refusal = status
    monkeypatch.setattr(sys, "argv", ["nis", *command.format(bucket).split()])
    monkeypatch.setattr("signal.signal", lambda *_: None)
    with pytest.raises(SystemExit, match="1"):
        main()
    [line] = capsys.readouterr().err.splitlines()
    assert line.startswith("Error: The bucket could not be used")
    assert advice in line
